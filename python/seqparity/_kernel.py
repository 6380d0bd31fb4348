"""What a Python function declares, to be a backend."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias, TypedDict

from ._arrays import ArrayLike, type_name
from ._case import Case, PlainCase, as_text
from ._errors import Error

KernelFunction: TypeAlias = Callable[[Case], Mapping[str, ArrayLike]]

#: The contract that was declared for the kernel that is being called, for adapters that choose a precision.
CONTRACT = ContextVar("CONTRACT", default="")


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


class Declarations(TypedDict, total=False):
    """The fields of Kernel, as keywords."""

    name: str
    version: str
    dtype: object
    convention: str
    layout: str
    contract: str
    backward: bool | None
    without: Sequence[str]
    takes: Sequence[str]
    on_demand: Sequence[str]
    limits: Mapping[str, object]
    claims: Sequence[str]
    recomputes_forward: bool
    threaded: bool
    notes: Sequence[str]
    isolate: bool


@dataclass(frozen=True)
class Kernel:
    """A function under test, with what it declares."""

    __module__ = "seqparity"

    function: KernelFunction
    layer: str | Sequence[str] | None = None
    _: KW_ONLY
    #: For reports and waivers. By default, the function's.
    name: str = ""
    #: Shown as the code path.
    version: str = ""
    #: One type or several, each of which then needs a pass. By default, that of the contract; or else
    #: whichever of float32 and float64 it takes.
    dtype: object = None
    #: Whose names, shapes and gate order it has: "paddle", "onnx", "pytorch", "keras" or "fla".
    convention: str = "paddle"
    #: "packed", "time_major" or "batch_major". By default, what is usual in the convention.
    layout: str = ""
    #: Such as "tf32" or "float32:act=1e-5". By default, that of the type.
    contract: str = ""
    #: True requires a backward pass, and False never asks for one. None judges what gradients it returns.
    backward: bool | None = None
    #: The optional tensors that it neither takes nor returns.
    without: Sequence[str] = ()
    #: The extra tensors that it takes, such as "weight_hr_l0", with their gradients. Every case has one,
    #: unless "?" follows its name. It also names the decay and beta that a linear_attention kernel needs.
    takes: Sequence[str] = ()
    #: The attributes and tensors whose extras it also gets if `weights` or a replayed case has them.
    on_demand: Sequence[str] = ()
    #: The attribute values and sizes that it takes, such as {"reverse": False, "widths": [16, 32]}.
    limits: Mapping[str, object] = field(default_factory=dict)
    #: Such as "same_bits_on_rerun".
    claims: Sequence[str] = ()
    #: Its gradients come from a forward pass that rounds otherwise than the one it returns.
    recomputes_forward: bool = False
    #: It runs on `case.threads` threads.
    threaded: bool = False
    #: Printed in the report.
    notes: Sequence[str] = ()
    #: It runs in a forked worker, so that a crash or a hang is a finding.
    isolate: bool = False
    #: For an adapter: the contract of each type, unless `contract` is set.
    _contracts: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __call__(self, case: Case) -> Mapping[str, ArrayLike]:
        return self.function(case)

    @property
    def _name(self) -> str:
        return self.name or getattr(self.function, "__name__", type(self.function).__name__)

    def _declared(self, new_session: Callable[[], object], case: PlainCase | None) -> dict[str, Any]:
        """`case` is the user's own: the weights, or what is replayed."""
        if not as_list(self.layer):
            raise Error('a Python kernel needs its layer, such as layer="gru"')
        return {
            "new_session": new_session,
            "name": self._name,
            "version": self.version,
            "layers": as_list(self.layer),
            "dtypes": [type_name(dtype) for dtype in as_list(self.dtype)],
            "convention": self.convention,
            "layout": self.layout,
            "contract": self.contract,
            "contracts": dict(self._contracts),
            "backward": self.backward is not False,
            "requires_backward": self.backward is not None,
            "without": as_list(self.without),
            "takes": as_list(self.takes),
            "on_demand": as_list(self.on_demand),
            "case": case if self.on_demand else None,
            "threaded": bool(self.threaded),
            "limits": " ".join(f"{key}={as_text(value)}" for key, value in self.limits.items()),
            "claims": as_list(self.claims),
            "recomputes_forward": self.recomputes_forward,
        }
