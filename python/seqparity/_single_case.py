"""Running and judging one case."""

import contextlib
import copy
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from . import _native
from ._arrays import Array, ArrayLike, from_plain, to_plain
from ._case import Case, Path, as_case
from ._errors import Error, Unsupported
from ._paths import PROGRAM
from ._report import Report


def run(case: Case | Path, backend: Path = "cpu", *, threads: int | None = None) -> dict[str, Array]:
    """The wanted tensors, from a built-in backend, a plug-in's path, or "oracle" for the 50-digit truth.

    Raises Unsupported if the backend does not take the case, and Error if it gives no result otherwise.
    """
    case = copy.copy(as_case(case))
    if threads is not None:
        case.threads = threads
    tensors, text = _native.run(case._plain(), os.fspath(backend), str(PROGRAM))
    if tensors is not None:
        return from_plain(tensors)
    report = Report(text)
    if report.skipped:
        raise Unsupported(f"{backend} {next(iter(report.skipped))}")
    reasons = [finding.message for finding in report.findings] or report.to_dict()["reasons"]
    raise Error(f"{backend} gave no result: {reasons[0]}")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    """Shows a percentage on a terminal, once the work has taken a while. Ctrl-C is noticed there too."""
    shown_after, shown = time.monotonic() + 2, False

    def show(percent: int) -> None:
        nonlocal shown
        if time.monotonic() > shown_after and sys.stderr is not None and sys.stderr.isatty():
            shown = True
            print(f"\r\x1b[Kjudging: {percent}%", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def judge(
    case: Case | Path, result: Mapping[str, ArrayLike], *, contract: str = "", forward_only: bool = False
) -> Report:
    """Judges every tensor of a result. If gradients are wanted and there are none, it is undecided.

    With `forward_only`, gradients are neither needed nor judged. Raises Error on an unknown name or a wrong
    shape.
    """
    metadata, tensors = as_case(case)._plain()
    if contract:
        metadata["contract"] = contract
    report = _native.new_report("judge", None, False, "")
    with _progress() as show:
        return Report(
            _native.judge(report, (metadata, tensors), to_plain(result), forward_only, "result", show)
        )
