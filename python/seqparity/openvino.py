"""OpenVINO's GRU, LSTM and RNN on the CPU, as it reads them from ONNX."""

import dataclasses
from typing import Any

import openvino

from . import onnx
from ._arrays import Array
from ._errors import Unsupported
from ._kernel import CONTRACT, Kernel
from ._runtime import KnownFault, NamedRuntime

__all__ = ["kernel"]

_PRECISIONS = {"bfloat16": "bf16", "float16": "f16"}


def _run(model: Any, inputs: dict[str, Array], threads: int) -> Any:
    core = openvino.Core()
    precision = _PRECISIONS.get(CONTRACT.get().lower().partition(":")[0].removesuffix("-eager"), "f32")
    options = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    try:
        graph = core.read_model(model.SerializeToString())
    except RuntimeError as error:
        if "No conversion rule found" in str(error):
            raise Unsupported("OpenVINO lacks the operator") from error
        raise
    compiled = core.compile_model(graph, "CPU", options)
    used = {name for port in compiled.inputs for name in port.get_names()}
    return compiled({name: array for name, array in inputs.items() if name in used}).to_tuple()


_SEEN_IN = ("2026.5", "2026.5")
_FAULTS = (
    KnownFault("ignores_peepholes", "an LSTM's P is ignored", *_SEEN_IN, lambda node: "P" in node.sources),
    KnownFault(
        "empty_sequence",
        "a sequence of length 0 loses its initial state",
        *_SEEN_IN,
        lambda node: node.is_ragged and node.has_own_state,
    ),
    KnownFault(
        "no_sequences",
        "an input of no sequences or no steps crashes, is refused or gives a wrong shape",
        *_SEEN_IN,
    ),
    KnownFault("nan", "Relu turns a NaN into 0", *_SEEN_IN),
)
_PRECISION = (
    "OpenVINO computed in float32 unless the contract is a 16-bit one. Left to "
    "itself, it takes bfloat16 on a processor that has it."
)
_RUNTIME = NamedRuntime(
    "openvino", "OpenVINO", openvino.__version__.partition("-")[0], _run, _FAULTS, [_PRECISION]
)


def kernel(layer: str) -> Kernel:
    """In float32, forward only."""
    general = onnx.kernel(_run, layer, name=_RUNTIME.name, version=_RUNTIME.title)
    activations = {
        name: ["sigmoid", "tanh", "relu"] for name in general.limits if name.endswith("activation")
    }
    return dataclasses.replace(
        general,
        dtype="float32",
        limits={**general.limits, **activations},
        threaded=True,
        isolate=True,
        notes=_RUNTIME.remarks(),
    )
