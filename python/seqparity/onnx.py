"""ONNX: its reference evaluator, the weights of a model's nodes, and golden cases as backend test data."""

import pathlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from . import _native, _onnx_attention
from ._arrays import Array, from_plain, to_plain
from ._case import Case, Path
from ._errors import Error, Unsupported, one_of
from ._kernel import Kernel
from ._models import RECURRENT, layers_to_take
from ._onnx_graph import name_of, open_model
from ._onnx_nodes import (
    ACTIVATIONS,
    INPUTS,
    OUTPUTS,
    PARAMETERS,
    PLACES,
    layer_of,
    recurrent_nodes,
    slots,
    value_info,
)
from ._paths import GOLDEN
from ._runtime import KnownFault, NamedRuntime

__all__ = ["export_golden", "kernel", "reference_kernel", "weights"]

#: Runs a ModelProto on its inputs with so many threads, and gives its outputs in order.
Runtime: TypeAlias = Callable[[Any, dict[str, Array], int], Any]


def _node_attributes(case: Case) -> dict[str, Any]:
    """Raises Unsupported if ONNX cannot state them."""
    own, places = case.attributes, PLACES[case.layer]

    def number(value: float) -> float:
        if case.dtype == "float64" and float(np.float32(value)) != value:
            raise Unsupported("ONNX's attributes are float32, which cannot hold this float64 parameter")
        return value

    attributes: dict[str, Any] = {"hidden_size": case.tensors["R"].shape[2]}
    if own["reverse"]:
        attributes["direction"] = "reverse"
    attributes |= {flag: 1 for flag in ("linear_before_reset", "input_forget") if own.get(flag)}
    if own.get("clip") is not None:
        attributes["clip"] = number(own["clip"])
    if any(own[place] != usual for place, usual in places.items()):
        attributes["activations"] = [ACTIVATIONS[own[place]].name for place in places]
    # Each list has an entry only for those activations that have the parameter.
    for place in places:
        for parameter, default in ACTIVATIONS[own[place]].parameters.items():
            value = own.get(f"{place}_{parameter}")
            attributes.setdefault(f"activation_{parameter}", []).append(
                number(default if value is None else value)
            )
    return attributes


def _model_of(case: Case, constant: bool) -> tuple[Any, dict[str, Array]]:
    """A model of one node and its inputs. With `constant`, the parameters are initializers."""
    inputs = {name: case.tensors[name] for name in INPUTS if name in case.tensors}
    (steps, count, _), width = inputs["X"].shape, inputs["R"].shape[2]
    if "sequence_lens" in inputs:
        inputs["sequence_lens"] = inputs["sequence_lens"].astype(np.int32)

    outputs = slots(OUTPUTS, case.wanted)
    node = helper.make_node(case.layer.upper(), slots(INPUTS, inputs), outputs, **_node_attributes(case))
    initializers = [numpy_helper.from_array(inputs.pop(n), n) for n in PARAMETERS if constant and n in inputs]
    graph = helper.make_graph(
        [node],
        case.layer,
        [value_info(name, array.dtype, array.shape) for name, array in inputs.items()],
        [value_info(n, case.dtype, (steps,) * (n == "Y") + (1, count, width)) for n in outputs if n],
        initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7), inputs


def _attention_kernel(runtime: Runtime, operator: str, name: str, version: str) -> Kernel:
    def compute(case: Case) -> dict[str, Array]:
        values = runtime(*_onnx_attention.model_of(case, operator), case.threads)
        return dict(zip(_onnx_attention.OUTPUTS, values, strict=True))

    layer, limits = _onnx_attention.LAYER, {"scale": "any"}
    return Kernel(
        compute, layer, name=name, version=version, convention="onnx", backward=False, limits=limits
    )


def kernel(runtime: Runtime, layer: str, *, name: str = "onnx", version: str = "") -> Kernel:
    """A kernel for the GRU, LSTM, RNN or LinearAttention operator of any ONNX runtime.

    Parameters are constant, as in a model. It gets clip, input_forget, further activations and their
    parameters if the limits name them, or if a model's weights have them.
    """
    if one_of("layer", layer, [*PLACES, _onnx_attention.LAYER]) not in PLACES:
        return _attention_kernel(runtime, _onnx_attention.STANDARD, name, version)

    def compute(case: Case) -> dict[str, Array]:
        model, inputs = _model_of(case, constant=True)
        values = runtime(model, inputs, case.threads)
        return {output.name: value for output, value in zip(model.graph.output, values, strict=True)}

    places = PLACES[layer]
    free = ["reverse", *places, *(["linear_before_reset"] if layer == "gru" else [])]
    return Kernel(
        compute,
        layer,
        name=name,
        version=version,
        convention="onnx",
        backward=False,
        limits=dict.fromkeys(free, "any"),
        on_demand=[
            "clip",
            "input_forget",
            *(place + end for place in places for end in ("", "_alpha", "_beta")),
        ],
    )


def _evaluate(model: Any, inputs: dict[str, Array], threads: int) -> Any:
    return ReferenceEvaluator(model).run(None, inputs)


_FAULTS = (
    KnownFault("ignores_lengths", "sequence_lens is ignored", "1.24", "1.24", lambda node: node.is_ragged),
    KnownFault(
        "ignores_activations",
        "other activations are ignored or refused",
        "1.24",
        "1.24",
        lambda node: "activations" in node.attributes,
    ),
    KnownFault("ignores_clip", "clip is ignored", "1.24", "1.24", lambda node: "clip" in node.attributes),
    KnownFault(
        "ignores_input_forget",
        "input_forget is ignored",
        "1.24",
        "1.24",
        lambda node: bool(node.attributes.get("input_forget")),
    ),
)
_RUNTIME = NamedRuntime("onnx-reference", "ONNX", onnx.__version__, _evaluate, _FAULTS)


def reference_kernel(layer: str) -> Kernel:
    """onnx.reference.ReferenceEvaluator."""
    return kernel(_evaluate, layer, name=_RUNTIME.name, version=_RUNTIME.title)


def weights(model: Any, layers: str | Sequence[str] | None = None) -> dict[str, Case]:
    """A case with the parameters of each direction of each recurrent node of a file or a ModelProto.

    By default those are its GRU and LSTM nodes or, if it has neither, its RNN nodes.
    """
    source, top = name_of(model), open_model(model)
    taken = layers_to_take(layers, [layer_of(node) or "" for node, _ in top.walk()], source)
    cases: dict[str, Case] = {}
    for node in recurrent_nodes(top, taken):
        try:
            cases |= {node.name + "_reverse" * side: node.case(side) for side in range(len(node.directions))}
        except Error as error:
            raise Error(f"{source}: node {node.name}: {error}") from None
    return cases


def _in_onnx_terms(case: Case, expected: dict[str, Array]) -> tuple[Case, dict[str, Array]]:
    """The same forward problem, with the same exact result. Raises Unsupported if ONNX cannot state it."""
    if "projection_weight" in case.tensors:
        raise Unsupported("ONNX has no projection")
    tensors = {name: array for name, array in case.tensors.items() if not name.startswith("grad_")}
    outputs = {n: array for n, array in expected.items() if n in ("hidden", "final_hidden", "final_cell")}
    tensors.setdefault("input_weight", np.eye(tensors["input"].shape[1], dtype=case.dtype))
    attributes = dict(case.attributes)
    if attributes.get("origin_mode") is False:
        if attributes["gate_activation"] != "sigmoid":
            raise Unsupported("ONNX has only origin_mode=true")
        # 1 - sigmoid(x) is sigmoid(-x).
        attributes["origin_mode"] = True
        for name in tensors.keys() & {"input_weight", "gate_weight", "bias"}:
            tensors[name][..., : len(tensors["state_weight"])] *= -1
    # ONNX does not say what the final state of an empty sequence is.
    live = np.diff(tensors["offsets"]) > 0
    tensors["offsets"] = np.unique(tensors["offsets"])
    for group in (tensors, outputs):
        group |= {n: group[n][live] for n in group.keys() & {"h0", "c0", "final_hidden", "final_cell"}}
    ours = Case(case.layer, tensors, wanted=list(outputs), **attributes)
    described, result = _native.translate(ours._plain(), to_plain(outputs), "onnx", "time_major")
    return Case._of(described), from_plain(result)


def export_golden(folder: Path, *, golden: Path = GOLDEN, extras: bool = False) -> list[pathlib.Path]:
    """Writes the golden gru and lstm cases in ONNX's backend test-data layout, and gives their folders.

    `extras` adds those of rnn, and those with clip, input_forget and the further activations.
    """
    patterns = ["gru-*", "lstm-*"]
    if extras:
        patterns = [f"{place}{layer}-*" for place in ("", "extra/") for layer in RECURRENT]
    paths = sorted(path for pattern in patterns for path in pathlib.Path(golden).glob(pattern))
    if not paths:
        raise Error(f"{golden}: there are no golden files for gru or lstm")
    written = []
    for path in paths:
        case = Case.load(path)
        if "num_layers" in case.attributes:
            continue
        try:
            case, expected = _in_onnx_terms(case, from_plain(_native.read_expected(str(path))))
            model, inputs = _model_of(case, constant=False)
        except Unsupported:
            continue
        test = pathlib.Path(folder, "test_" + path.stem.replace("-", "_").replace("+", "_"))
        data = test / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(model, test / "model.onnx")
        outputs = {output.name: expected[output.name] for output in model.graph.output}
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for number, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{kind}_{number}.pb")
        written.append(test)
    return written
