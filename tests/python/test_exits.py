"""A kernel cannot end its caller as a success."""

import asyncio
import os
import subprocess
import sys

import pytest

import seqparity

CASE = seqparity.Case("outer_product", {"left": [[2.0]], "right": [[3.0]]})


def raising(error):
    def kernel(*arguments, **keywords):
        raise error

    return kernel


def lazy_array(error):
    return lambda case: {"output": type("Lazy", (), {"__array__": raising(error)})()}


@pytest.mark.parametrize("make", [raising, lazy_array])
@pytest.mark.parametrize(
    "error",
    [
        SystemExit(0),
        pytest.skip.Exception("no device"),
        pytest.xfail.Exception("known"),
        GeneratorExit(),
        asyncio.CancelledError(),
        BaseExceptionGroup("tasks", [SystemExit()]),
        type("Unprintable", (Exception,), {"__str__": raising(SystemExit())})(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_exception_is_a_finding(make, error):
    try:
        report = seqparity.replay(make(error), CASE)
    except BaseException as escaped:
        raise AssertionError(f"{type(escaped).__name__} escaped") from None
    assert report.status == "fails"
    assert report.findings[0].explanation == f"raises:{type(error).__name__}"


@pytest.mark.parametrize("error", [KeyboardInterrupt(), BaseExceptionGroup("tasks", [KeyboardInterrupt()])])
def test_an_interruption_is_no_finding(error):
    with pytest.raises(seqparity.Interrupted):
        seqparity.replay(raising(error), CASE)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("sys.exit()", "raised SystemExit"),
        ("os._exit(0)", "raised SystemExit"),
        ("ctypes.CDLL(None).exit(0)", "exit() was called"),
    ],
)
def test_a_script_does_not_succeed(call, words):
    script = f"""if True:
        import ctypes, os, sys, seqparity
        seqparity.assert_conforms(lambda case: {call}, "outer_product", quick=True)
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 1 and words in ended.stderr


@pytest.mark.parametrize("call", ["sys.exit", "os._exit", "ctypes.CDLL(None).exit"])
def test_a_child_of_the_kernel_may_exit(call):
    script = f"""if True:
        import ctypes, os, sys, seqparity
        def kernel(case):
            assert os.waitpid(os.fork() or {call}(0), 0)[1] == 0
            return {{"output": [[6.0]]}}
        case = seqparity.Case("outer_product", {{"left": [[2.0]], "right": [[3.0]]}})
        print(seqparity.replay(kernel, case).status)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "conforms\n"


def test_os_exit_is_put_back():
    before = os._exit
    seqparity.replay(raising(SystemExit()), CASE)
    assert os._exit is before
