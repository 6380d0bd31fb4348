"""ONNX Runtime's GRU, LSTM, RNN and linear attention operators."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from . import onnx
from ._arrays import Array
from ._case import Case
from ._errors import Error, FellBack, Unsupported, one_line, one_of
from ._kernel import Kernel
from ._onnx_attention import CONTRIBUTED, DELTA_NET, LAYER, STANDARD, delta_net_model_of
from ._onnx_nodes import Node
from ._runtime import KnownFault, NamedRuntime

__all__ = ["kernel"]

_CPU = "CPUExecutionProvider"


def _session(model: Any, provider: Any, threads: int, *, cpu_may_help: bool, saturates: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not saturates:
        options.add_session_config_entry("session.x64quantprecision", "1")
    if not cpu_may_help:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.log_severity_level = 4  # Or it would log, for each case, the error that it raises.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider], enable_fallback=0)
    session.disable_fallback()  # Older versions ignore the keyword.
    return session


def _with_float32_ends(model: Any, inputs: dict[str, Array]) -> tuple[Any, dict[str, Array]]:
    """ONNX Runtime exchanges no bfloat16 with numpy, so the graph casts such inputs and outputs."""
    if not any(array.dtype == ml_dtypes.bfloat16 for array in inputs.values()):
        return model, inputs
    model, inputs = copy.deepcopy(model), dict(inputs)
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type != TensorProto.BFLOAT16:
            continue
        inner, outer = value.name, f"{value.name} in float32"
        value.name, value.type.tensor_type.elem_type = outer, TensorProto.FLOAT
        if inner in inputs:
            inputs[outer] = inputs.pop(inner).astype(np.float32)
            model.graph.node.insert(0, helper.make_node("Cast", [outer], [inner], to=TensorProto.BFLOAT16))
        else:
            model.graph.node.append(helper.make_node("Cast", [inner], [outer], to=TensorProto.FLOAT))
    return model, inputs


def _run_on_cpu(model: Any, inputs: dict[str, Array], threads: int, *, saturates: bool = True) -> Any:
    onnxruntime.set_default_logger_severity(4)  # It raises each error too.
    model, inputs = _with_float32_ends(model, inputs)
    try:
        return _session(model, _CPU, threads, cpu_may_help=True, saturates=saturates).run(None, inputs)
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error) or "ValidateOpsetForDomain" in str(error):
            raise Unsupported(one_line(error)) from error
        raise


def _has_default_alpha(node: Node) -> bool:
    activations = [name.lower() for name in node.attributes.get("activations", ())]
    return b"thresholdedrelu" in activations and "activation_alpha" not in node.attributes


def _can_saturate(node: Node) -> bool:
    """Two neighbouring products, with data of up to 255, are added in 16 bits."""
    weights = [node.constants[name] for name in "WR" if node.constants[name].dtype == np.int8]
    return any(weight.max(initial=0) > 64 or weight.min(initial=0) < -64 for weight in weights)


_SEEN_IN = ("1.19", "1.32")
_FAULTS = (
    KnownFault(
        "empty_sequence",
        "a sequence of length 0 loses its initial state",
        *_SEEN_IN,
        lambda node: node.is_ragged and node.has_own_state,
    ),
    KnownFault("no_sequences", "a batch of no sequences aborts the process", *_SEEN_IN),
    KnownFault("nan", "a NaN in the input gives finite outputs", *_SEEN_IN),
    KnownFault(
        "unclipped_cell",
        "clip does not reach an LSTM's cell",
        *_SEEN_IN,
        lambda node: node.layer == "lstm" and "clip" in node.attributes,
    ),
    KnownFault("default_alpha", "ThresholdedRelu's alpha defaults to 0", *_SEEN_IN, _has_default_alpha),
    KnownFault(
        "saturation",
        "int8 products overflow on x86 without VNNI",
        *_SEEN_IN,
        _can_saturate,
        "quantise with reduce_range=True, or set the session option session.x64quantprecision to 1",
        functools.partial(_run_on_cpu, saturates=False),
    ),
    KnownFault("no_steps", "ONNX's own LinearAttention fails on no steps", "1.32", "1.32", layers=[LAYER]),
)
_RUNTIME = NamedRuntime("onnxruntime", "ONNX Runtime", onnxruntime.__version__, _run_on_cpu, _FAULTS)
_ADVICE = 'To check it apart from them, declare limits={"empty_sequences": False, "finite_inputs": True}.'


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


def _attention_kernel(runtime: onnx.Runtime, operator: str, version: str) -> Kernel:
    def delta_net(case: Case) -> dict[str, Array]:
        if case.tensors["k"].size == 0:
            raise Unsupported("GatedDeltaNet takes no call without steps")
        output, state = runtime(*delta_net_model_of(case), case.threads)
        return {"o": output, "final_state": state.swapaxes(2, 3)}

    if operator == DELTA_NET:
        free = dict.fromkeys(("scale", "use_qk_l2norm_in_kernel", "decay_per_key"), "any")
        # Its schema names no epsilon for qk_l2_norm. This is that of its CPU kernel.
        free["epsilon"] = "1e-12"
        return Kernel(
            delta_net,
            LAYER,
            name="onnxruntime",
            version=version,
            convention="fla",
            backward=False,
            limits=free,
        )
    general = onnx._attention_kernel(runtime, operator, "onnxruntime", version)
    # v_num_heads came with opset 29, which ONNX Runtime 1.32 lacks.
    ungrouped = {"values_per_key": 1} if operator == STANDARD else {}
    return dataclasses.replace(general, limits={**general.limits, **ungrouped})


def kernel(layer: str, *, providers: Sequence[Any] = (_CPU,), operator: str | None = None) -> Kernel:
    """In float32, forward only, on the first provider: a name or a pair (name, options).

    The others could only stand in for it, so they are not used. If it does not run, that is undecided. For
    linear_attention, `operator` is "com.microsoft.LinearAttention" (the default), "LinearAttention" or
    "com.microsoft.GatedDeltaNet", and 16-bit types may be asked for.
    """
    if layer == LAYER:
        operator = one_of("operator", operator or CONTRIBUTED, (CONTRIBUTED, STANDARD, DELTA_NET))
    elif operator is not None:
        raise Error(f"only {LAYER} has several operators, but the layer is {layer!r}")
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
        if layer in ("gru", "lstm") and inputs["X"].shape[1] == 0:
            raise Unsupported("no sequences: ONNX Runtime would abort the process")
        if reason := why_it_does_not_start():
            raise FellBack(reason)
        model, inputs = _with_float32_ends(model, inputs)
        try:
            session = _session(model, provider, threads, cpu_may_help=is_cpu)
        except Exception as error:
            if "fallback to CPU EP" not in str(error):
                raise
            raise FellBack(
                f"{name} does not take the {operator or layer.upper()} node, and leaves it to {_CPU}; "
                "check that provider instead, or declare limits within which this one takes it"
            ) from error
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4  # It raises each error too.
        return session.run(None, inputs, options)

    version = f"ONNX Runtime {onnxruntime.__version__} on {'cpu' if is_cpu else name}"
    return dataclasses.replace(
        _attention_kernel(runtime, operator, version)
        if operator
        else onnx.kernel(runtime, layer, name="onnxruntime", version=version),
        dtype="float32",
        threaded=True,
        # A forked worker could not use a GPU that this process has used.
        isolate=is_cpu,
        notes=[
            f"Every result came from {name}: no other provider was allowed to run.",
            *(f"{known} {_ADVICE}" for known in _RUNTIME.remarks([layer]) if is_cpu),
        ],
    )
