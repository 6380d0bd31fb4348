"""Makes what a kernel gave to torch.compile run compiled, and notices when it runs eagerly instead.

PyTorch has no public way to tell, so this stands in for `eval_frame._callback_from_stance`, through which
every call of a compiled function gets the callback that compiles its frames. Nothing here imports PyTorch.
"""

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, TypeVar

from ._errors import FellBack

T = TypeVar("T")

_NO_LIMIT = 2**30


def _dynamo() -> Any:
    return sys.modules.get("torch._dynamo")


def _is_observable(dynamo: Any) -> bool:
    return hasattr(dynamo.eval_frame, "_callback_from_stance") and hasattr(dynamo.types, "ConvertFrameReturn")


def _why_it_may_be_hidden(dynamo: Any) -> str:
    """Why a function that was given to torch.compile might look like any other; or empty."""
    if not _is_observable(dynamo):
        was_called = getattr(dynamo.eval_frame, "cached_backends", True)
        return "this version of PyTorch does not show what ran; use a newer one" if was_called else ""
    # With this variable torch.compile returns its argument, and leaves no trace but a module that it imports.
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1" and "torch._inductor.compiler_bisector" in sys.modules:
        return "TORCHDYNAMO_DISABLE=1 turns it off; unset that"
    return ""


@contextlib.contextmanager
def _operations_seen() -> Iterator[set[Any]]:
    torch, seen = sys.modules["torch"], set()

    def record(mode: Any, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if not _dynamo().is_compiling():
            seen.add(function)
        return function(*arguments, **keywords or {})

    with type("Recorder", (torch.overrides.TorchFunctionMode,), {"__torch_function__": record})():
        yield seen


def _place(code: CodeType) -> str:
    return f"{code.co_qualname} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"


class CompileWatch:
    """Watches the calls of one run. `close` must follow."""

    def __init__(self) -> None:
        self._has_begun = self._has_graph = False
        # Of the call in progress.
        self._entered = False
        self._fallbacks: list[str] = []

    def call(self, function: Callable[[], T]) -> T:
        """Raises FellBack if a part of the function that should have been compiled ran eagerly."""
        if _dynamo() is None:
            try:
                result = function()
            except Exception:
                if _dynamo() is None:
                    raise
            if _dynamo() is None:
                return result
            # It loaded the compiler in this very call, unwatched, so it is called again.
        self._entered, self._fallbacks = False, []
        try:
            with self._watching(_dynamo()):
                result = function()
        except Exception as error:
            if type(error).__name__ != "FailOnRecompileLimitHit":
                raise
            self._fallbacks.append("it reached its own recompile_limit; leave that argument out")
        if self._fallbacks:
            raise FellBack(f"the code from torch.compile did not run: {self._fallbacks[0]}")
        return result

    def close(self) -> list[str]:
        """The reasons, besides those raised, why the run did not check compiled code."""
        if not self._has_begun:
            return []
        # The run has filled the caches beyond the user's limit, so their next new shape would run eagerly.
        _dynamo().reset_code_caches()
        if self._has_graph:
            return []
        return ["torch.compile compiled nothing, so only eager code ran; TORCH_LOGS=graph_breaks shows why"]

    @contextlib.contextmanager
    def _watching(self, dynamo: Any) -> Iterator[None]:
        hidden = _why_it_may_be_hidden(dynamo)
        with contextlib.ExitStack() as stack:
            if _is_observable(dynamo):
                original = dynamo.eval_frame._callback_from_stance
                stack.callback(setattr, dynamo.eval_frame, "_callback_from_stance", original)
                dynamo.eval_frame._callback_from_stance = lambda own: self._enter(own, original(own))
            operations = stack.enter_context(_operations_seen()) if hidden else None
            yield
        if operations and not self._entered:
            raise FellBack(f"the kernel uses PyTorch and the process has called torch.compile, but {hidden}")

    def _enter(self, own: Any, chosen: Any) -> Any:
        """On each call of a compiled function, with its own callback and what the stance makes of that."""
        if own is None:  # A function under torch.compiler.disable.
            return chosen
        self._entered = True
        dynamo = _dynamo()
        if chosen is not own or own is False:
            self._fallbacks.append('a stance overrides it; call torch.compiler.set_stance("default")')
            return None
        if dynamo.config.disable:
            self._fallbacks.append("TORCH_COMPILE_DISABLE or torch._dynamo.config.disable is set; unset it")
            return None
        if not self._has_begun:
            # A frame on which the compiler gave up earlier would never reach the callback.
            dynamo.reset_code_caches()
            self._has_begun = True

        def callback(frame: Any, *rest: Any) -> Any:
            return self._compile(own, frame, rest)

        # Cached code is looked up by the backend at the end of this chain.
        callback._torchdynamo_orig_backend = own  # type: ignore[attr-defined]
        return callback

    def _compile(self, callback: Any, frame: Any, rest: tuple[Any, ...]) -> Any:
        """For a frame that has no compiled code for these arguments."""
        dynamo, code = _dynamo(), frame.f_code
        counters = dynamo.utils.counters

        def counts() -> tuple[int, int]:
            return counters["stats"]["unique_graphs"], counters["frames"]["total"] - counters["frames"]["ok"]

        graphs, failures = counts()
        with dynamo.config.patch(recompile_limit=_NO_LIMIT, accumulated_recompile_limit=_NO_LIMIT):
            result = callback(frame, *rest)
        gave_up = counts()[1] > failures and not code.co_flags & inspect.CO_GENERATOR
        is_stock = code.co_name == "forward" and frame.f_globals.get("__name__") == "torch.nn.modules.rnn"
        is_recurrent = isinstance(frame.f_locals.get("self"), sys.modules["torch"].nn.RNNBase)
        if result.guarded_code is not None:
            self._has_graph |= counts()[0] > graphs
        elif is_recurrent and (is_stock or (gave_up and not dynamo.config.allow_rnn)):
            self._fallbacks.append(
                f"{code.co_qualname} ran eagerly; check the module without torch.compile, or with "
                "torch._dynamo.config.allow_rnn = True and no packed sequences"
            )
        elif gave_up:
            self._fallbacks.append(
                f"the compiler gave up on {_place(code)} and ran it eagerly; see why with fullgraph=True, "
                "and without suppress_errors or a recompile_limit"
            )
        elif not result.apply_to_code and "dispatch mode" in str(getattr(result, "skip_reason", "")):
            self._fallbacks.append("a TorchDispatchMode turns it off; leave that mode")
        elif dynamo.trace_rules.check(code):
            return result
        # Otherwise one case, even one that has nothing to compute, would leave this code eager for good.
        result.apply_to_code &= result.guarded_code is not None
        return result
