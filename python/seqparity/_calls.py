"""Calling a Python kernel, in this process or in a worker."""

import contextlib
import copy
import functools
import itertools
import os
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _torch_compile
from ._arrays import ArrayLike, Plain, to_plain
from ._case import Case, DescribedCase
from ._errors import Error, FellBack, Unsupported, one_line
from ._kernel import CONTRACT, Kernel
from ._worker import CallEnded, Worker


class Reply(NamedTuple):
    """Tensors, with the inputs that were changed; or a reason to skip; or an error with its cause."""

    tensors: Mapping[str, Plain] = {}
    changed: Sequence[str] = ()
    declined: str = ""
    error: str = ""
    explanation: str = ""
    diagnosis: str = ""
    property: str = "no_refusal"


def is_interruption(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_interruption, error.exceptions))
    return isinstance(error, KeyboardInterrupt)


@contextlib.contextmanager
def exit_raises() -> Iterator[None]:
    """Makes os._exit(0) raise SystemExit. Any other status cannot pass for success, and watchdogs need it."""
    real_exit, process = os._exit, os.getpid()

    def guarded_exit(status: int) -> NoReturn:
        if status % 256 == 0 and os.getpid() == process:
            raise SystemExit(f"os._exit({status})")
        real_exit(status)

    os._exit = guarded_exit
    try:
        yield
    finally:
        os._exit = real_exit


def reply_to_exception(error: BaseException) -> Reply:
    kind = type(error).__name__
    ours = (__file__, _torch_compile.__file__)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename not in ours]
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames
    where = "".join(f" at {os.path.basename(f.filename)}:{f.lineno}, in {f.name}" for f in own[-1:])
    return Reply(
        error=f"the kernel raised {kind}: {one_line(error)}",
        explanation=f"raises:{kind}",
        diagnosis=f"it raises {kind}{where}; for a case that it does not take, "
        "raise seqparity.Unsupported, or declare a limit such as empty_sequences=False",
    )


def requests_for(case: Case) -> Iterator[list[str]]:
    """What is wanted, and then less and less of it. The first name is the layer's main output."""
    usual = [name for name in case.wanted if not name.startswith("batch_")]
    outputs = [name for name in usual if not name.startswith("grad_")]
    seen = []
    for wanted in (case.wanted, usual, outputs, outputs[:1]):
        if wanted and wanted not in seen:
            seen.append(wanted)
            yield list(wanted)


class Calls:
    """What the calls of a kernel in one run have in common. It is a context manager around that run."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        #: Why the code under test was not what ran, at least once.
        self.undecided: list[str] = []
        self.watch = _torch_compile.CompileWatch()

    def new_session(self) -> Callable[[DescribedCase], Reply]:
        return Session(self.kernel, self)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        closing = self.watch.close()
        self.undecided = list(dict.fromkeys(self.undecided)) or closing


class Session:
    """Calls a kernel on one case, and perhaps again with other values in the same arrays."""

    def __init__(self, kernel: Kernel, calls: Calls) -> None:
        self._kernel, self._calls = kernel, calls
        self._arrays: dict[str, Any] = {}

    def __call__(self, described: DescribedCase) -> Reply:
        case = Case._of(described)
        reasons, process = [], os.getpid()
        for wanted in requests_for(case):
            try:
                return self._calls.watch.call(functools.partial(self._call, wanted, case))
            except Unsupported as unsupported:
                reasons.append(one_line(unsupported) or "the kernel raised Unsupported")
            except FellBack as fallback:
                self._calls.undecided.append(one_line(fallback))
                return Reply(declined="the code under test did not run")
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                if is_interruption(error):
                    raise KeyboardInterrupt from error
                if os.getpid() != process:  # A child that the kernel forked must not go on with the run.
                    raise
                return reply_to_exception(error)
        return Reply(declined=reasons[-1])

    def _call(self, wanted: list[str], case: Case) -> Reply:
        """Converting the result can run the kernel's code too, if its arrays are lazy."""
        token = CONTRACT.set(self._kernel.contract)
        try:
            # The gate draws infinities and NaNs on purpose.
            with np.errstate(all="ignore"), exit_raises():
                return self._reply_to(self._kernel.function(self._asking_for(wanted, case)), case)
        finally:
            CONTRACT.reset(token)

    def _asking_for(self, wanted: list[str], case: Case) -> Case:
        backward = any(name.startswith("grad_") for name in wanted)
        asked = copy.copy(case)
        asked.wanted, asked.attributes, asked.tensors = wanted, dict(case.attributes), {}
        for name, values in case.tensors.items():
            array = self._arrays.setdefault(name, np.empty_like(values))
            if array.shape != values.shape or not array.flags.writeable:
                array = self._arrays[name] = np.empty_like(values)
            array[...] = values
            if backward or not name.startswith("grad_"):
                asked.tensors[name] = array
        return asked

    def _reply_to(self, returned: Mapping[str, ArrayLike], case: Case) -> Reply:
        try:
            tensors = to_plain(returned)
        except Error as error:
            return Reply(
                error=f"the kernel's result: {one_line(error)}",
                explanation="malformed_result",
                diagnosis="it must return a dict of arrays by name",
            )
        arrays = self._arrays
        return Reply(tensors, [n for n, old in case.tensors.items() if arrays[n].tobytes() != old.tobytes()])


class IsolatedCalls(Calls):
    """The sessions live in a worker, which has its own copy of this object."""

    def __init__(self, kernel: Kernel, timeout: float) -> None:
        super().__init__(kernel)
        self._worker = Worker(self._answer, timeout)
        self._numbers = itertools.count()
        self._ended: list[int] = []
        self._sessions: dict[int, Session] = {}

    def new_session(self) -> Callable[[DescribedCase], Reply]:
        number = next(self._numbers)
        session = functools.partial(self._ask, number)
        weakref.finalize(session, self._ended.append, number)
        return session

    def __exit__(self, *exception: object) -> None:
        try:
            with contextlib.suppress(CallEnded):
                closing = self._worker(None, None, []) if self._worker.is_running else []
                self.undecided = self.undecided or closing
        finally:
            self._worker.close()

    def _ask(self, number: int, described: DescribedCase) -> Reply:
        ended, self._ended[:] = list(self._ended), []
        try:
            reply, undecided = self._worker(number, described, ended)
        except CallEnded as end:
            explanation = "hangs" if end.property == "no_hang" else ""
            return Reply(error=f"the kernel {end}", explanation=explanation, property=end.property)
        self.undecided = list(dict.fromkeys(self.undecided + undecided))
        return Reply(*reply)

    def _answer(self, number: int | None, described: DescribedCase, ended: list[int]) -> object:
        """Without a session's number, the run is over."""
        if number is None:
            return self.watch.close()
        for other in ended:
            self._sessions.pop(other, None)
        self.undecided = []
        reply = self._sessions.setdefault(number, Session(self.kernel, self))(described)
        return reply, self.undecided
