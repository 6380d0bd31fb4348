"""The gate, fuzzing and replay, for Python kernels, built-in backends and plug-ins."""

import dataclasses
import json
import numbers
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, Unpack

from . import _native, _weights
from ._calls import Calls, IsolatedCalls
from ._case import Case, Path, as_case, as_text
from ._errors import Error
from ._kernel import Declarations, Kernel, KernelFunction, as_list
from ._models import RECURRENT, WIRING
from ._paths import PROGRAM
from ._report import Interrupted, Report, groups_in, key_of
from ._waivers import spread_waivers
from ._weights import Weights, is_torch_module
from ._worker import TIMEOUT

#: A function, a Kernel, a PyTorch module or its class, a built-in backend's name or a plug-in's path.
Subject: TypeAlias = KernelFunction | Path | type
Layers: TypeAlias = str | Sequence[str] | None

NOT_CHECKED = "Not checked in a Python kernel: accumulation, alignment, access out of bounds"


class Options(Declarations, total=False):
    """What check, fuzz and replay all take, besides what a Kernel declares."""

    #: Warnings count as failures.
    strict: bool
    #: A file of known failures.
    waivers: Path | None
    #: A folder for the small failing cases.
    output: Path | None
    #: For every call, in place of a drawn number.
    threads: int | None
    #: Seconds for one call of a plug-in or an isolated kernel.
    timeout: float


def as_kernel(subject: Any, layer: Layers, declarations: dict[str, Any]) -> Kernel | str:
    unknown = declarations.keys() - Declarations.__optional_keys__
    if unknown:
        raise TypeError(f"unknown keyword {min(unknown)!r}; known: {', '.join(Options.__annotations__)}")
    if isinstance(subject, str | os.PathLike):
        if declarations:
            raise Error(f"{min(declarations)} is for Python kernels; {subject} declares its own")
        return str(os.fspath(subject))
    if is_torch_module(subject):
        from . import pytorch

        subject = pytorch.kernel(subject)
    if not callable(subject):
        raise Error(f"a kernel must be a function, a name or a path, but is {type(subject).__name__}")
    kernel = subject if isinstance(subject, Kernel) else Kernel(subject)
    limits: dict[str, object] = {}
    for given in (kernel.limits, declarations.pop("limits", {})):
        if not isinstance(given, Mapping):
            raise Error(f'limits must be a dict, such as {{"reverse": "any"}}, but is {given!r}')
        limits.update(given)
    without = as_list(kernel.without) + as_list(declarations.pop("without", ()))
    takes = as_list(kernel.takes) + as_list(declarations.pop("takes", ()))
    return dataclasses.replace(
        kernel, layer=layer or kernel.layer, limits=limits, without=without, takes=takes, **declarations
    )


def takes_networks(limits: Mapping[str, object]) -> bool:
    return "num_layers" in limits or "bidirectional" in limits


def weights_by_name(
    weights: Weights, layers: list[str], limits: Mapping[str, object]
) -> Mapping[str, Case | None]:
    if weights is None or isinstance(weights, Case):
        return {"": weights}
    asked = [name for name in layers if name in RECURRENT] if "rnn" in layers else None
    takes_one_layer = not {"1", "any"}.isdisjoint(as_text(limits.get("num_layers", 1)).split(","))
    parts = dict(_weights.load(weights, asked))
    if list(parts) == [""]:
        return parts
    if takes_networks(limits):
        parts = (parts if takes_one_layer else {}) | dict(_weights.load(weights, asked, whole=True))
    chosen = {name: case for name, case in parts.items() if not layers or case.layer in layers}
    if not chosen:
        raise Error(f"the weights have no {' or '.join(layers) or 'recurrent'} layer")
    return chosen


def whole_number(name: str, value: int, least: int, limit: int = 2**31) -> int:
    if not (hasattr(value, "__index__") and least <= value < limit):
        raise Error(f"{name} must be a whole number from {least} to {limit - 1}, but is {value!r}")
    return int(value)


def positive(name: str, value: float) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) <= 1e6):
        raise Error(f"{name} must be a number above 0, up to a million, but is {value!r}")
    return float(value)


def lacks_anchor(backend: dict[str, Any]) -> bool:
    """Whether it is undecided, and never returned a tensor from which the others are judged step by step."""

    def judged(summary: dict[str, Any]) -> bool:
        return any(summary["verdicts"].values())

    return backend["status"] == "undecided" and any(
        name in row["tensors"] and not judged(row["tensors"][name]) and judged(row[direction])
        for row in backend["rows"]
        for name, direction in (("hidden", "forward"), ("grad_input", "backward"))
    )


class Examination:
    """One report, to which each part of a model adds a backend."""

    def __init__(self, command: str, seed: int | None, options: dict[str, Any]) -> None:
        """Takes its own options out of `options`."""
        seed = seed if seed is None else whole_number("seed", seed, 0, 2**64)
        strict, waivers = bool(options.pop("strict", False)), os.fspath(options.pop("waivers", None) or "")
        self.data = json.loads(_native.new_report(command, seed, strict, waivers))
        self.output = os.fspath(options.pop("output", None) or "")
        self.cases: dict[tuple[str, ...], Case] = {}
        threads = options.pop("threads", None)
        threads = 0 if threads is None else whole_number("threads", threads, 1)
        self.timeout = positive("timeout", options.pop("timeout", TIMEOUT))
        self.settings = {
            "seed": seed or 0,
            "quick": False,
            "threads": threads,
            "timeout": self.timeout,
            "program": str(PROGRAM),
        }

    def report(self) -> Report:
        self.data["notes"] = list(dict.fromkeys(self.data["notes"]))
        return Report(json.dumps(self.data), self.cases)

    def add(self, kernel: Kernel | str, settings: dict[str, Any], part: str = "") -> None:
        try:
            if isinstance(kernel, str):
                self.run(kernel, settings, part)
            else:
                self.run_in_python(kernel, settings, part)
        except KeyboardInterrupt:
            self.data["undecided"] = list(dict.fromkeys([*self.data["undecided"], "interrupted"]))
            raise Interrupted(self.report()) from None

    def run_in_python(self, kernel: Kernel, settings: dict[str, Any], part: str) -> None:
        before = json.dumps(self.data)
        name = f"{kernel._name} {part}" if part else kernel._name
        gather_waivers = spread_waivers(self.data, kernel._name, [name] if part else [])
        calls = IsolatedCalls(kernel, self.timeout) if kernel.isolate else Calls(kernel)
        declared = kernel._declared(calls.new_session, settings.get("case") or settings["weights"])
        self.data["notes"] += [
            *as_list(kernel.notes),
            NOT_CHECKED + ("." if kernel.isolate else ", crashes and hangs."),
        ]
        try:
            with calls:
                self.run(declared | {"name": name}, settings)
        finally:
            gather_waivers(self.data)
            self.data["undecided"] += [f"{name}: {reason}" for reason in calls.undecided]
        if not kernel.recomputes_forward and lacks_anchor(self.data["backends"][-1]):
            self.data = json.loads(before)
            self.data["notes"].append(
                "Without all of hidden and grad_input, only stable cases can be judged."
            )
            self.run_in_python(dataclasses.replace(kernel, recomputes_forward=True), settings, part)

    def run(self, target: dict[str, Any] | str, settings: dict[str, Any], part: str = "") -> None:
        """After an interruption, the report holds what was found."""
        with tempfile.TemporaryDirectory() as scratch:
            options = self.settings | {"output": self.output or scratch} | settings
            text, interruption = _native.examine(json.dumps(self.data), target, options)
            self.data = json.loads(text)
            backend = self.data["backends"][-1]
            backend["name"] += f" {part}" if part else ""
            self.load_cases(backend, isinstance(target, dict))
        if interruption is not None:
            raise interruption

    def load_cases(self, backend: dict[str, Any], in_python: bool) -> None:
        for row in backend["rows"]:
            examples = (group["example"] for group in groups_in(row["findings"]))
            for example in (example for example in examples if example["case_file"]):
                self.cases[key_of(backend, row, example)] = Case.load(example["case_file"])
                if not self.output:
                    example["case_file"] = ""
                    example["replay"] = "seqparity.replay(kernel, finding.case); output=DIR saves it"
                elif in_python:
                    example["replay"] = f"seqparity.replay(kernel, {example['case_file']!r})"


def examine(
    command: str,
    subject: Subject,
    layer: Layers,
    seed: int,
    weights: Weights,
    options: dict[str, Any],
    settings: dict[str, Any],
) -> Report:
    examination = Examination(command, seed, options)
    kernel = as_kernel(subject, layer, options)
    layers = [name.lower() for name in as_list(kernel.layer if isinstance(kernel, Kernel) else layer)]
    parts = weights_by_name(weights, layers, kernel.limits if isinstance(kernel, Kernel) else {})
    if callable(kernel) and not layers and any(case and case.layer == "rnn" for case in parts.values()):
        raise Error('the weights have a plain RNN, which a Python kernel gets only with layer="rnn"')
    if len(parts) > 1 and not any(case and takes_networks(case.attributes) for case in parts.values()):
        examination.data["notes"].append(WIRING)
    if "seconds" in settings:
        settings["seconds"] /= len(parts)
    for part, case in parts.items():
        own = (
            dataclasses.replace(kernel, layer=case.layer)
            if case and not layers and callable(kernel)
            else kernel
        )
        examination.add(own, settings | {"layers": layers, "weights": case and case._plain()}, part)
    return examination.report()


def check(
    kernel: Subject,
    layer: Layers = None,
    *,
    seed: int = 1,
    quick: bool = False,
    weights: Weights = None,
    **options: Unpack[Options],
) -> Report:
    """Runs the gate.

    A function gets a Case, and returns those of `case.wanted` that it can as a dict of arrays, or raises
    Unsupported. Any other exception is a finding. `quick` keeps every class of case, with fewer repeats.
    With `weights`, cases have a model's own parameters in place of drawn ones.
    """
    command = "check --quick" if quick else "check"
    return examine(command, kernel, layer, seed, weights, dict(options), {"quick": bool(quick)})


def assert_conforms(
    kernel: Subject,
    layer: Layers = None,
    *,
    seed: int = 1,
    quick: bool = False,
    weights: Weights = None,
    **options: Unpack[Options],
) -> Report:
    """As check, but raises AssertionError, with the whole report, if it fails or is undecided."""
    __tracebackhide__ = True
    report = check(kernel, layer, seed=seed, quick=quick, weights=weights, **options)
    if not report.passed:
        raise AssertionError(str(report))
    return report


def fuzz(
    kernel: Subject,
    layer: Layers = None,
    *,
    seconds: float | None = None,
    cases: int | None = None,
    seed: int = 1,
    shard: tuple[int, int] = (1, 1),
    weights: Weights = None,
    **options: Unpack[Options],
) -> Report:
    """Draws cases until either limit is reached, or for a minute. Shard (i, n), from 1, takes every nth."""
    if seconds is not None and not seconds > 0:
        raise Error(f"seconds must be more than 0, but is {seconds!r}")
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise Error(f"shard must be a pair, such as (1, 2), but is {shard!r}")
    shards = whole_number("the number of shards", shard[1], 1)
    settings = {
        "seconds": float(seconds or (60 if cases is None else 0)),
        "cases": 0 if cases is None else whole_number("cases", cases, 1, 2**62),
        "shard": whole_number("the shard", shard[0], 1, shards + 1),
        "shards": shards,
    }
    return examine("fuzz", kernel, layer, seed, weights, dict(options), settings)


def replay(kernel: Subject, case: Case | Path, **options: Unpack[Options]) -> Report:
    """Runs one case with its experiment, as the gate did when it found it, and judges it."""
    case = as_case(case)
    rest = dict(options)
    examination = Examination("replay", None, rest)
    own = as_kernel(kernel, case.layer, rest)
    if isinstance(own, Kernel) and own.dtype is None and not own.contract:
        own = dataclasses.replace(own, dtype=case.dtype)
    examination.add(own, {"layers": [], "weights": None, "case": case._plain()})
    return examination.report()
