"""The time that a check may take, and its progress."""

import sys
import time

#: In a log, a line comes this often.
_SECONDS_A_LINE = 5


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._start = self._shown = time.monotonic()
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._start)

    def show(self, work: str) -> None:
        line = f"{self.seconds - self.left:.0f} of {self.seconds:g} s: {work}"
        if self._on_terminal:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown >= _SECONDS_A_LINE:
            self._shown = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
