"""What an adapter knows of a program that runs ONNX models."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ._models import RECURRENT
from ._onnx_nodes import Node


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


class KnownFault(NamedTuple):
    """One of docs/conformance.md. Knowing it explains a failure, and never decides a verdict."""

    name: str
    words: str
    #: The first and the last release in which its reproducer was seen to show it.
    first: str
    last: str
    #: Whether a model can meet it at that node, on input that is finite and not empty.
    is_met_by: Callable[[Node], bool] = lambda node: False
    remedy: str = ""
    #: The runtime with a setting that avoids it. Where only the usual one fails, this is the cause.
    run_without: Callable[..., Any] | None = None
    layers: Collection[str] = RECURRENT

    def __str__(self) -> str:
        return f"{self.words} [{self.name}]"


class NamedRuntime(NamedTuple):
    name: str
    product: str
    version: str
    #: As onnx.kernel() takes it.
    run: Callable[..., Any]
    all_faults: Sequence[KnownFault] = ()
    notes: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.product} {self.version}".strip()

    @property
    def faults(self) -> list[KnownFault]:
        """Those of this version."""
        return [f for f in self.all_faults if _release(f.first) <= _release(self.version) <= _release(f.last)]

    def faults_in(self, layers: Collection[str]) -> list[KnownFault]:
        return [fault for fault in self.faults if any(layer in fault.layers for layer in layers)]

    def remarks(self, layers: Collection[str] = RECURRENT) -> list[str]:
        """For a report on the runtime itself."""
        faults = self.faults_in(layers)
        known = f"Known faults of {self.title}: {'; '.join(map(str, faults))}."
        return [*self.notes, *([known] if faults else [])]
