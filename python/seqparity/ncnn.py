"""ncnn's GRU, LSTM and RNN layers on the CPU, with the weights of an ONNX node put in its order."""

import dataclasses
import pathlib
import tempfile
from typing import Any

import ncnn
import numpy as np

from . import onnx
from ._arrays import Array
from ._errors import Unsupported
from ._kernel import Kernel
from ._onnx_graph import open_model
from ._onnx_nodes import PLACES, STATES, Node, recurrent_nodes
from ._runtime import KnownFault, NamedRuntime

__all__ = ["kernel"]

#: Which of ONNX's gates is each of ncnn's.
_GATES = {"gru": [1, 0, 2], "lstm": [0, 2, 1, 3], "rnn": [0]}
#: Before each array of a weights file, it says that float32 follows.
_FLOAT32_TAG = bytes(4)


def _require_support(node: Node) -> None:
    usual = PLACES[node.layer] | ({"linear_before_reset": True} if node.layer == "gru" else {})
    for side in range(len(node.directions)):
        for name, value in node.own_attributes(side).items():
            if name != "reverse" and usual.get(name) != value:
                raise Unsupported(f"ncnn has no {name}={value}")
    if "P" in node.parameters or node.is_quantised or node.dtype != np.float32:
        raise Unsupported("ncnn takes an ONNX node only in float32, and without peepholes")


def _weights(node: Node) -> bytes:
    order, sides = _GATES[node.layer], len(node.directions)
    weight, recurrent = (node.parameters[name].reshape(sides, len(order), -1)[:, order] for name in "WR")
    both = node.parameters.get("B", np.zeros((sides, 2 * len(order) * node.width), np.float32))
    first, second = both.reshape(sides, 2, len(order), -1)[:, :, order].swapaxes(0, 1)
    bias = first + second
    if node.layer == "gru":
        bias = np.concatenate([bias[:, :2], first[:, 2:], second[:, 2:]], axis=1)
    return b"".join(_FLOAT32_TAG + array.tobytes() for array in (weight, bias, recurrent))


def _network(node: Node, threads: int) -> Any:
    inputs, outputs = ["X", *node.states], node.all_outputs
    direction = {(False,): 0, (True,): 1, (False, True): 2}[tuple(node.directions)]
    lines = [
        "7767517",  # The format's magic number.
        f"{len(inputs) + 1} {len(inputs) + len(outputs)}",
        *(f"Input {name} 0 1 {name}" for name in inputs),
        f"{node.layer.upper()} layer {len(inputs)} {len(outputs)} "
        f"{' '.join(inputs + outputs)} 0={node.width} 1={node.parameters['W'].size} "
        f"2={direction}",
    ]
    network = ncnn.Net()
    network.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(network.opt, f"use_{option}", False)
    with tempfile.TemporaryDirectory() as folder:
        description, weights = pathlib.Path(folder, "layer.param"), pathlib.Path(folder, "layer.bin")
        description.write_text("\n".join(lines) + "\n")
        weights.write_bytes(_weights(node))
        if network.load_param(str(description)) or network.load_model(str(weights)):
            raise RuntimeError("ncnn did not load the layer")
    return network


def _one_sequence(network: Any, inputs: dict[str, Array], outputs: list[str]) -> dict[str, Array]:
    extractor, results = network.create_extractor(), {}
    copies = {name: np.array(array, order="C") for name, array in inputs.items()}
    for name, array in copies.items():
        extractor.input(name, ncnn.Mat(array).clone())
    for name in outputs:
        status, values = extractor.extract(name)
        if status:
            raise RuntimeError(f"ncnn gave the status {status}")
        results[name] = np.array(values)
    return results


def _run(model: Any, inputs: dict[str, Array], threads: int) -> Any:
    """ncnn has no batches, so each sequence is a call."""
    nodes = recurrent_nodes(open_model(model))
    if not nodes:
        raise Unsupported("only ncnn's GRU, LSTM and RNN are checked")
    (node,) = nodes
    _require_support(node)
    network, feeds = _network(node, threads), node.in_own_layout(inputs, back=True)
    steps, count, _ = feeds["X"].shape
    zeros = np.zeros((len(node.directions), count, node.width), np.float32)
    results = {STATES[state]: feeds.get(state, zeros).copy() for state in node.states}
    rows = np.zeros((steps, *zeros.shape), np.float32)
    for sequence, length in enumerate(feeds.get("sequence_lens", [steps] * count)):
        if length == 0:
            continue
        own = {state: results[STATES[state]][:, sequence] for state in node.states}
        got = _one_sequence(network, own | {"X": feeds["X"][:length, sequence]}, node.all_outputs)
        rows[:length, :, sequence] = got["Y"].reshape(length, -1, node.width)
        for name, finals in results.items():
            finals[:, sequence] = got[name].reshape(-1, node.width)
    results = node.in_own_layout(results | {"Y": rows})
    return [results[name] for name in node.outputs]


_NOTE = (
    "ncnn ran each sequence alone, in float32, on weights that seqparity "
    "converted. Its own converters were not checked."
)
_FAULTS = (KnownFault("nan", "a NaN in an LSTM's input gives finite outputs", "1.0", "1.0"),)
_RUNTIME = NamedRuntime("ncnn", "ncnn", ncnn.__version__, _run, _FAULTS, [_NOTE])


def kernel(layer: str) -> Kernel:
    """In float32, forward only."""
    return dataclasses.replace(
        onnx.kernel(_run, layer, name=_RUNTIME.name, version=_RUNTIME.title),
        dtype="float32",
        limits={"reverse": "any", "empty_sequences": False}
        | ({"linear_before_reset": True} if layer == "gru" else {}),
        without=["P"] if layer == "lstm" else [],
        on_demand=[],
        threaded=True,
        isolate=True,
        notes=_RUNTIME.remarks(),
    )
