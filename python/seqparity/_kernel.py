"""A Python function as a backend."""

import contextlib
import copy
import functools
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypedDict

import numpy as np

from . import _torch_compile
from ._arrays import ArrayLike, Plain, to_plain, type_name
from ._case import Case, DescribedCase, PlainCase, as_text
from ._errors import Error, FellBack, Unsupported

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
    #: Whose names, shapes and gate order it has: "paddle", "onnx", "pytorch" or "keras".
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
    #: unless "?" follows its name.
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

    def __call__(self, case: Case) -> Mapping[str, ArrayLike]:
        return self.function(case)

    @property
    def _name(self) -> str:
        return self.name or getattr(self.function, "__name__", type(self.function).__name__)

    def _declared(self, calls: "Calls", case: PlainCase | None) -> dict[str, Any]:
        """`case` is the user's own: the weights, or what is replayed."""
        if not as_list(self.layer):
            raise Error('a Python kernel needs its layer, such as layer="gru"')
        return {
            "new_session": lambda: Session(self, calls),
            "name": self._name,
            "version": self.version,
            "layers": as_list(self.layer),
            "dtypes": [type_name(dtype) for dtype in as_list(self.dtype)],
            "convention": self.convention,
            "layout": self.layout,
            "contract": self.contract,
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


class Reply(NamedTuple):
    """Tensors, with the inputs that were changed; or a reason to skip; or an error with its cause."""

    tensors: Mapping[str, Plain] = {}
    changed: Sequence[str] = ()
    declined: str = ""
    error: str = ""
    explanation: str = ""
    diagnosis: str = ""


def one_line(error: BaseException) -> str:
    try:
        words = " ".join(str(error).encode(errors="replace").decode().split())
    except (Exception, SystemExit):
        return ""
    return words if len(words) <= 400 else f"{words[:200]} ... {words[-200:]}"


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
        diagnosis=f"it raises {kind}{where}; for a case that it does not take, raise seqparity.Unsupported",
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

    def __init__(self) -> None:
        #: Why the code under test was not what ran, at least once.
        self.undecided: list[str] = []
        self.watch = _torch_compile.CompileWatch()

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
