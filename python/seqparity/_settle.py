"""Brings a Python kernel's part of a JSON report in line with what was really put to the test."""

from typing import Any

from ._kernel import Kernel, as_list

# Nothing can break these when a kernel has no buffers, no worker process and no separate backward call.
_UNTESTED = ("no_crash", "no_hang", "stays_in_bounds", "backward_twice")
_NOT_OFFERED = ("does not accumulate gradients", "takes only aligned tensors")
_NOTE = "Not checked in a Python kernel: accumulation, alignment, access out of bounds, crashes and hangs."


def _judged(summary: dict[str, Any] | None) -> bool:
    return summary is not None and any(summary["verdicts"].values())


def settle(report: dict[str, Any], backend: dict[str, Any], kernel: Kernel) -> None:
    """Takes out the properties and limits that no Python kernel has, and says so once."""
    untested = _UNTESTED if kernel.threaded else (*_UNTESTED, "same_bits_at_any_thread_count")
    report["notes"] += [*as_list(kernel.notes), _NOTE]
    for row in backend["rows"]:
        row["skipped"] = {reason: n for reason, n in row["skipped"].items() if reason not in _NOT_OFFERED}
        row["properties"] = {
            name: counts
            for name, counts in row["properties"].items()
            if counts["broken"] or name not in untested
        }
        row["evidence"]["limits"] = [
            limit for limit in row["evidence"]["limits"] if limit not in _NOT_OFFERED
        ]


def lacks_anchor(backend: dict[str, Any]) -> bool:
    """Whether it is undecided, and never returned a tensor from which the others are judged step by step."""
    return backend["status"] == "undecided" and any(
        name in row["tensors"] and not _judged(row["tensors"][name]) and _judged(row[direction])
        for row in backend["rows"]
        for name, direction in (("hidden", "forward"), ("grad_input", "backward"))
    )
