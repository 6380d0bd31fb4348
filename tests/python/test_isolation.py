"""A Python kernel in a worker."""

import ctypes
import os
import signal
import time

import pytest

import seqparity


def on_empty_batches(misbehave):
    def kernel(case):
        if len(case.tensors["left"]) == 0:
            misbehave()
        return seqparity.run(case)

    return kernel


def leaves_a_child_and_ends():
    if os.fork() == 0:
        time.sleep(60)
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("misbehave", "broken", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "no_crash", "signal 15"),
        (lambda: ctypes.CDLL(None)._exit(0), "no_crash", "status 0"),
        (leaves_a_child_and_ends, "no_crash", "signal 9"),
        (lambda: time.sleep(60), "no_hang", "did not return"),
        (lambda: 1 / 0, "no_refusal", "ZeroDivisionError"),
    ],
)
def test_the_end_of_a_call_is_a_finding(misbehave, broken, words):
    kernel = seqparity.Kernel(on_empty_batches(misbehave), "outer_product", dtype="float32", isolate=True)
    case = seqparity.Case("outer_product", {"left": [[1, 2]], "right": [[3]]}, dtype="float32")
    assert seqparity.replay(kernel, case).passed
    case.tensors = {name: array[:0] for name, array in case.tensors.items()}
    (finding,) = seqparity.replay(kernel, case, timeout=1 if broken == "no_hang" else 30).findings
    assert finding.property == broken and words in finding.message


def test_the_run_goes_on_after_a_crash():
    kernel = on_empty_batches(lambda: os.kill(os.getpid(), signal.SIGKILL))
    report = seqparity.check(kernel, "outer_product", dtype="float32", quick=True, isolate=True)
    (finding,) = report.findings
    assert finding.property == "no_crash" and len(finding.case.tensors["left"]) == 0
    assert report.cases > 10 * finding.count


def test_a_cache_keyed_on_an_array_still_shows():
    seen = {}

    def stale(case):
        case.tensors["right"] = seen.setdefault(
            id(case.tensors["right"]), (case.tensors["right"], case.tensors["right"].copy())
        )[1]
        return seqparity.run(case)

    report = seqparity.check(stale, "outer_product", dtype="float32", quick=True, isolate=True)
    assert "weights_in_place" in {finding.property for finding in report.findings}
    assert not seen
