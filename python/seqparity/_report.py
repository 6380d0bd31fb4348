"""What a run found."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._case import Case, Path
from ._errors import one_of

_FORMATS = {".json": "json", ".html": "html", ".xml": "junit", ".md": "markdown"}


def format_of(path: Path) -> str:
    return _FORMATS[one_of("a report's suffix", os.path.splitext(path)[1].lower(), _FORMATS)]


def rows_of(data: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    return (row for backend in data["backends"] for row in backend["rows"])


def groups_in(groups: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each group of findings in a JSON report, followed by its symptoms."""
    for group in groups:
        yield group
        yield from groups_in(group.get("symptoms") or ())


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A property that did not hold, in `count` cases with the same explanation. Only a Report makes one."""

    __module__ = "seqparity"

    backend: str
    layer: str
    dtype: str
    property: str
    severity: Literal["failure", "warning"]
    waived: bool
    count: int
    tensor: str
    message: str
    #: The id of the known cause that fits, such as "attribute:origin_mode"; or empty.
    explanation: str
    diagnosis: str
    #: A small case that shows it, if one was made. It is in our own convention, whatever the kernel's.
    case: Case | None
    #: The tensor or the equation at fault, such as "reset"; or empty.
    site: str = ""
    #: Further findings with the same cause.
    symptoms: tuple["Finding", ...] = ()


class Report:
    """Printing it explains the verdict. It is true only if it passed. Its constructor is internal."""

    __module__ = "seqparity"

    def __init__(self, text: str, cases: Mapping[tuple[str, ...], Case] | None = None) -> None:
        self._json = _native.render(text, "json")
        self._data = json.loads(self._json)
        self._cases = dict(cases or {})

    @property
    def status(self) -> Literal["conforms", "fails", "undecided"]:
        return self._data["status"]  # type: ignore[no-any-return]

    @property
    def passed(self) -> bool:
        """False for an undecided report too."""
        return self.status == "conforms"

    @property
    def exit_code(self) -> int:
        """What the command would give: 0, 1 or 3."""
        return int(self._data["exit_code"])

    @property
    def cases(self) -> int:
        """How many were run, not counting those skipped."""
        return sum(row["cases"] for row in rows_of(self._data))

    @property
    def skipped(self) -> dict[str, int]:
        """The number of cases for each reason."""
        return dict(sum((Counter(row["skipped"]) for row in rows_of(self._data)), Counter[str]()))

    @property
    def not_judged(self) -> list[str]:
        """The tensors that were wanted in some case, but not returned, by our own names in any convention."""
        tensors = (item for row in rows_of(self._data) for item in row["tensors"].items())
        return sorted({name for name, summary in tensors if summary["not_judged"]})

    @property
    def findings(self) -> list[Finding]:
        """Failures first. Other symptoms of the same cause are listed in each."""
        findings = [
            self._finding(backend, row, group)
            for backend in self._data["backends"]
            for row in backend["rows"]
            for group in row["findings"]
        ]
        return sorted(findings, key=lambda f: (f.waived, f.severity, not f.explanation, f.case is None))

    def _finding(
        self, backend: Mapping[str, Any], row: Mapping[str, Any], group: Mapping[str, Any]
    ) -> Finding:
        shown = ("property", "severity", "tensor", "message", "explanation", "diagnosis")
        example = group["example"]
        return Finding(
            backend=backend["name"],
            layer=row["layer"],
            dtype=row["dtype"],
            waived=group["waiver"] is not None,
            count=group["count"],
            case=self._cases.get(key_of(backend, row, example)),
            site=example.get("site") or "",
            symptoms=tuple(self._finding(backend, row, other) for other in group.get("symptoms") or ()),
            **{field: example[field] for field in shown},
        )

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        return dict(json.loads(self._json))

    def save(self, path: Path) -> None:
        """As JSON, HTML, JUnit or Markdown, for a name that ends in .json, .html, .xml or .md."""
        _native.write_text(os.fspath(path), _native.render(self._json, format_of(path)))

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return _native.render(self._json, "terminal").rstrip()

    __repr__ = __str__


def key_of(backend: Mapping[str, Any], row: Mapping[str, Any], example: Mapping[str, Any]) -> tuple[str, ...]:
    return backend["name"], row["layer"], row["dtype"], example["property"], example["message"]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a check or a campaign. `report` holds what had been found by then."""

    __module__ = "seqparity"

    def __init__(self, report: Report) -> None:
        super().__init__(f"\n{report}")
        self.report = report
