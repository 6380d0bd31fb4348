"""A function in a process of its own, so that the caller outlives its crash or hang."""

import contextlib
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from ._errors import Error, Unsupported, one_line

#: Seconds for one call.
TIMEOUT = 30.0


class CallEnded(Exception):
    """A call gave no result. The message says what the function did instead."""

    def __init__(self, broken_property: str, words: str) -> None:
        super().__init__(broken_property, words)
        self.property, self.words = broken_property, words

    def __str__(self) -> str:
        return self.words


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _serve(function: Callable[..., Any], connection: Connection) -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            arguments, value = connection.recv(), None
            raised: BaseException | None = None
            try:
                value = function(*arguments)
            except (Error, Unsupported, KeyboardInterrupt) as error:
                raised = error
            except BaseException as error:
                raised = CallEnded("no_refusal", f"raised {type(error).__name__}: {one_line(error)}")
            _flush()
            connection.send((value, raised))


def _be_the_worker(function: Callable[..., Any], connection: Connection) -> NoReturn:
    try:
        os.setpgid(0, 0)
        # The forking thread may own an OpenMP pool, whose threads the fork has left behind.
        thread = threading.Thread(target=_serve, args=(function, connection))
        thread.start()
        thread.join()
    finally:
        os._exit(1)


class Worker:
    """It is forked at the first call, and again after one that it did not survive.

    So the function need not be picklable, but its arguments and results must be.
    """

    def __init__(self, function: Callable[..., Any], timeout: float) -> None:
        self._function, self._timeout = function, timeout
        self._pid = 0
        self._slowest = 0.0

    @property
    def is_running(self) -> bool:
        return self._pid != 0

    def __call__(self, *arguments: object) -> Any:
        """Raises CallEnded, or the function's own Error or Unsupported."""
        if not self.is_running:
            self._start()
        start = time.monotonic()
        try:
            self._connection.send(arguments)
            ready = wait([self._connection, self._exit], self._timeout)
            reply = self._connection.recv() if self._connection in ready else None
        except (EOFError, ConnectionError):
            ready, reply = wait([self._exit], self._timeout), None
        except BaseException:
            self.close()
            raise
        if reply is None:
            raise self._loss(has_exited=bool(ready))
        self._slowest = max(self._slowest, time.monotonic() - start)
        value, raised = reply
        if raised is not None:
            raise raised
        return value

    def close(self) -> int:
        """Kills it, with any children. Gives its exit status, or the negated signal."""
        pid, self._pid = self._pid, 0
        if pid == 0:
            return 0
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
        self._connection.close()
        os.close(self._exit)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        _flush()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if self._pid == 0:
            self._connection.close()
            _be_the_worker(self._function, theirs)
        theirs.close()
        # Unlike the pipe, this is not held open by a child of the worker.
        self._exit = os.pidfd_open(self._pid)

    def _loss(self, *, has_exited: bool) -> CallEnded:
        status = self.close()
        if has_exited and status < 0:
            return CallEnded("no_crash", f"crashed: {signal.strsignal(-status)} (signal {-status})")
        if has_exited:
            return CallEnded("no_crash", f"ended its process with status {status}")
        waited = self._timeout
        # Shrinking meets the same hang many times.
        self._timeout = min(waited, max(1.0, 20 * self._slowest))
        return CallEnded("no_hang", f"did not return within {waited:.3g} s")
