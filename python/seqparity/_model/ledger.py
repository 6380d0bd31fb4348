"""A model's report, as it is filled in. Each node is a backend there."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._arrays import Array, to_plain
from .._case import Case
from .._gate import Examination
from .._models import RECURRENT
from .._onnx_nodes import Node
from .._report import Report, groups_in, key_of
from .._waivers import spread_waivers

#: From best to worst.
VERDICTS = ("pass", "inconclusive", "suspect", "fail")


class Fault(NamedTuple):
    """What is wrong with a model, other than a result outside its bound."""

    explanation: str
    diagnosis: str
    #: Where it shows.
    message: str
    site: str = ""
    property: str = "matches_source"


class Ledger:
    def __init__(self, examination: Examination, runtime: str, contract: str) -> None:
        self._examination, self._runtime = examination, runtime
        self.stated_contract = contract and _native.contract_name(contract)
        self._data = examination.data
        self._gatherers: dict[str, Any] = {}
        #: Why each part is undecided, if it is.
        self.open: dict[str, list[str]] = {}
        #: For each node that was seen to work in chunks: their steps.
        self.chunks: dict[str, int] = {}

    def contract(self, node: Node) -> str:
        """ONNX Runtime quantises data to all 8 bits, and a node's weights are quantised already."""
        if self.stated_contract and node.layer in RECURRENT:
            return re.sub(r":chunk=\d+", "", self.stated_contract)
        own = "int8-dynamic:bits=8:weights=exact" if node.is_quantised else node.dtype.name
        return self.stated_contract or own + (
            f":chunk={self.chunks[node.name]}" if node.name in self.chunks else ""
        )

    def note(self, words: str) -> None:
        self._data["notes"].append(words)

    def leave_open(self, part: str, reason: str) -> None:
        self.open.setdefault(part, []).append(reason)

    def judge(self, part: str, case: Case, result: Mapping[str, Array], *, needed: bool) -> str:
        """Gives the verdict. Unless it is `needed`, an inconclusive case is left out of the report."""
        name, before = self._backend_name(part), self._verdicts(self._data, part)
        text = _native.judge(
            json.dumps(self._data), case._plain(), to_plain(result), False, name, lambda _: None
        )
        later = json.loads(text)
        verdict = next(iter(self._verdicts(later, part) - before), "inconclusive")
        if needed or verdict != "inconclusive":
            self._data = later
        return verdict

    def mark(self) -> Callable[[], None]:
        """Gives a function that takes back what is judged from now on."""
        earlier = self._data
        return lambda: setattr(self, "_data", earlier)

    def fail(self, node: Node, fault: Fault) -> None:
        row = {"layer": node.layer, "dtype": node.dtype.name, "contract": self.contract(node)}
        fields = fault._asdict() | row | {"backend": self._backend_name(node.name)}
        self._data = json.loads(_native.add_finding(json.dumps(self._data), fields))

    def attach(self, part: str, probe: str, case: Case, file: str, replay: str) -> None:
        """Gives a reproducer to those of a part's failures at run time that lack one."""
        for row in self.rows(part):
            for example in (group["example"] for group in groups_in(row["findings"])):
                is_failure = example["severity"] == "failure" or example["property"] == "likely_bound"
                if is_failure and not example["replay"] and example["property"] != "matches_source":
                    example |= {
                        "case_file": file,
                        "replay": replay,
                        "message": f"with {probe}: {example['message']}",
                    }
                    self._examination.cases[key_of({"name": self._backend_name(part)}, row, example)] = case

    def groups(self, part: str) -> list[dict[str, Any]]:
        return [group for row in self.rows(part) for group in groups_in(row["findings"])]

    def findings(self, part: str) -> list[dict[str, Any]]:
        """Its groups of failures, waived ones included."""
        return [g for g in self.groups(part) if g["example"]["severity"] == "failure" or self._data["strict"]]

    def is_clean(self) -> bool:
        """Whether nothing has failed so far, even with a waiver, and nothing is open."""
        parts = [name.removeprefix(f"{self._runtime} ") for name in self._gatherers]
        return not self.open and not any(map(self.findings, parts))

    def has_failed(self, part: str, *, at_run_time: bool) -> bool:
        return any(
            group["waiver"] is None and (group["example"]["property"] != "matches_source") == at_run_time
            for group in self.findings(part)
        )

    def rows(self, part: str, data: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        for backend in (data or self._data)["backends"]:
            if backend["name"] == f"{self._runtime} {part}":
                yield from backend["rows"]

    def report(self, summary: list[str]) -> Report:
        for gather in reversed(self._gatherers.values()):
            gather(self._data)
        reasons = [
            f"{part}: {reason}" if part else reason for part, each in self.open.items() for reason in each
        ]
        self._data["undecided"] += list(dict.fromkeys(reasons))
        self._examination.data = self._data | {"summary": summary}
        return self._examination.report()

    def _backend_name(self, part: str) -> str:
        name = f"{self._runtime} {part}"
        if name not in self._gatherers:
            self._gatherers[name] = spread_waivers(self._data, self._runtime, [name])
        return name

    def _verdicts(self, data: Mapping[str, Any], part: str) -> Counter[str]:
        return sum((Counter(row["forward"]["verdicts"]) for row in self.rows(part, data)), Counter[str]())
