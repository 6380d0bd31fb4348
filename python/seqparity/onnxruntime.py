"""ONNX Runtime's GRU, LSTM and RNN operators."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import onnxruntime
from onnx import TensorProto, helper

from . import onnx
from ._arrays import Array
from ._errors import Error, FellBack, Unsupported
from ._kernel import Kernel, one_line

__all__ = ["kernel"]

_CPU = "CPUExecutionProvider"


def _session(model: Any, provider: Any, threads: int, *, cpu_may_help: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not cpu_may_help:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.log_severity_level = 4  # Or it would log, for each case, the error that it raises.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider], enable_fallback=0)
    session.disable_fallback()  # Older versions ignore the keyword.
    return session


def _why_it_does_not_start(provider: Any, name: str) -> str:
    """Or empty. The model is trivial, so that no fault of a recurrent operator can be taken for this."""
    x, y = (helper.make_tensor_value_info(tensor, TensorProto.FLOAT, [1]) for tensor in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7)
    try:
        if name in _session(model, provider, 1, cpu_may_help=True).get_providers():
            return ""
        cause = "ONNX Runtime's log says why"
    except Exception as error:
        cause = one_line(error)
    installed = onnxruntime.get_available_providers()
    if name not in installed:
        return f"{name} is not installed; install a build that has it, or name one of {', '.join(installed)}"
    return f"{name} did not start; check its libraries, its device and its options: {cause}"


def kernel(layer: str, *, providers: Sequence[Any] = (_CPU,)) -> Kernel:
    """In float32, forward only, on the first provider: a name or a pair (name, options).

    The others could only stand in for it, so they are not used. If it does not run, that is undecided.
    """
    if isinstance(providers, str):
        raise Error(f"providers must be a list, such as [{providers!r}], but is a string")
    provider = providers[0] if providers else _CPU
    match provider:
        case str(name) | tuple((str(name), dict())):
            is_cpu = name == _CPU
        case _:
            raise Error(f"a provider must be a name or a pair (name, options), but is {provider!r}")
    why_it_does_not_start = functools.cache(lambda: _why_it_does_not_start(provider, name))

    def runtime(model: Any, inputs: dict[str, Array], threads: int) -> Any:
        if inputs["X"].shape[1] == 0 and layer != "rnn":
            raise Unsupported("no sequences: ONNX Runtime would abort the process")
        if reason := why_it_does_not_start():
            raise FellBack(reason)
        try:
            session = _session(model, provider, threads, cpu_may_help=is_cpu)
        except Exception as error:
            if "fallback to CPU EP" not in str(error):
                raise
            raise FellBack(
                f"{name} does not take the {layer.upper()} node, and leaves it to {_CPU}; check that "
                "provider instead, or declare limits within which this one takes it"
            ) from error
        return session.run(None, inputs)

    version = f"ONNX Runtime {onnxruntime.__version__} on {'cpu' if is_cpu else name}"
    return dataclasses.replace(
        onnx.kernel(runtime, layer, name="onnxruntime", version=version),
        dtype="float32",
        threaded=True,
        notes=[f"Every result came from {name}: no other provider was allowed to run."],
    )
