"""ONNX: its reference evaluator, the weights of a model's nodes, and golden cases as backend test data."""

import os
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from . import _native
from ._arrays import Array, from_plain, to_plain
from ._case import Case, Path
from ._errors import Error, Unsupported, one_of
from ._kernel import Kernel
from ._models import RECURRENT, layers_to_take
from ._paths import GOLDEN

__all__ = ["export_golden", "kernel", "reference_kernel", "weights"]

#: Runs a ModelProto on its inputs with so many threads, and gives its outputs in order.
Runtime: TypeAlias = Callable[[Any, dict[str, Array], int], Any]

_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_PARAMETERS = ("W", "R", "B", "P")
_OUTPUTS = ("Y", "Y_h", "Y_c")
#: Each operator's activations in its order, with their defaults.
_PLACES = {
    "gru": {"gate_activation": "sigmoid", "activation": "tanh"},
    "lstm": {"gate_activation": "sigmoid", "activation": "tanh", "state_activation": "tanh"},
    "rnn": {"activation": "tanh"},
}


class _Activation(NamedTuple):
    """ONNX's name for one, and the defaults of the parameters that it has."""

    name: str
    parameters: Mapping[str, float] = {}


_ACTIVATIONS = {
    "sigmoid": _Activation("Sigmoid"),
    "tanh": _Activation("Tanh"),
    "relu": _Activation("Relu"),
    "identity": _Activation("Affine", {"alpha": 1.0, "beta": 0.0}),
    "affine": _Activation("Affine", {"alpha": 1.0, "beta": 0.0}),
    "leaky_relu": _Activation("LeakyRelu", {"alpha": 0.01}),
    "thresholded_relu": _Activation("ThresholdedRelu", {"alpha": 1.0}),
    "scaled_tanh": _Activation("ScaledTanh", {"alpha": 1.0, "beta": 1.0}),
    "hard_sigmoid": _Activation("HardSigmoid", {"alpha": 0.2, "beta": 0.5}),
    "elu": _Activation("Elu", {"alpha": 1.0}),
    "softsign": _Activation("Softsign"),
    "softplus": _Activation("Softplus"),
}


def _slots(names: tuple[str, ...], present: Any) -> list[str]:
    slots = [name if name in present else "" for name in names]
    while not slots[-1]:
        slots.pop()
    return slots


def _node_attributes(case: Case) -> dict[str, Any]:
    """Raises Unsupported if ONNX cannot state them."""
    own, places = case.attributes, _PLACES[case.layer]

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
        attributes["activations"] = [_ACTIVATIONS[own[place]].name for place in places]
    # Each list has an entry only for those activations that have the parameter.
    for place in places:
        for parameter, default in _ACTIVATIONS[own[place]].parameters.items():
            value = own.get(f"{place}_{parameter}")
            attributes.setdefault(f"activation_{parameter}", []).append(
                number(default if value is None else value)
            )
    return attributes


def _model_of(case: Case, constant: bool) -> tuple[Any, dict[str, Array]]:
    """A model of one node and its inputs. With `constant`, the parameters are initializers."""
    inputs = {name: case.tensors[name] for name in _INPUTS if name in case.tensors}
    (steps, count, _), width = inputs["X"].shape, inputs["R"].shape[2]
    if "sequence_lens" in inputs:
        inputs["sequence_lens"] = inputs["sequence_lens"].astype(np.int32)

    def info(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    outputs = _slots(_OUTPUTS, case.wanted)
    node = helper.make_node(case.layer.upper(), _slots(_INPUTS, inputs), outputs, **_node_attributes(case))
    initializers = [
        numpy_helper.from_array(inputs.pop(n), n) for n in _PARAMETERS if constant and n in inputs
    ]
    graph = helper.make_graph(
        [node],
        case.layer,
        [info(name, array.dtype, array.shape) for name, array in inputs.items()],
        [info(n, case.dtype, (steps,) * (n == "Y") + (1, count, width)) for n in outputs if n],
        initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7), inputs


def kernel(runtime: Runtime, layer: str, *, name: str = "onnx", version: str = "") -> Kernel:
    """A kernel for the GRU, LSTM or RNN operator of any ONNX runtime, with constant parameters as in a model.

    It gets clip, input_forget, further activations and their parameters if the limits name them, or if a
    model's weights have them.
    """

    def compute(case: Case) -> dict[str, Array]:
        model, inputs = _model_of(case, constant=True)
        values = runtime(model, inputs, case.threads)
        return {output.name: value for output, value in zip(model.graph.output, values, strict=True)}

    places = _PLACES[one_of("layer", layer, _PLACES)]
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


def reference_kernel(layer: str) -> Kernel:
    """onnx.reference.ReferenceEvaluator."""

    def runtime(model: Any, inputs: dict[str, Array], threads: int) -> Any:
        return ReferenceEvaluator(model).run(None, inputs)

    return kernel(runtime, layer, name="onnx-reference", version=f"ONNX {onnx.__version__}")


def _recurrent_nodes(graph: Any, outer: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Each with the constant tensors that it can see, by name."""
    constants = {**outer, **{tensor.name: tensor for tensor in graph.initializer}}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        if node.op_type.lower() in RECURRENT and node.domain in ("", "ai.onnx"):
            yield node, constants
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _recurrent_nodes(attribute.g, constants)


def _activations_of(attributes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each as our attributes, by what follows the name of its place: "", "_alpha" and "_beta"."""
    ours = {activation.name.lower(): function for function, activation in _ACTIVATIONS.items()}
    lists = {name: iter(attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in attributes.get("activations", ()):
        function = ours[one_of("an activation", name.decode().lower(), ours)]
        own = {}
        for parameter, default in _ACTIVATIONS[function].parameters.items():
            value = next(lists[parameter], default)
            if np.float32(value) != np.float32(default):
                own[f"_{parameter}"] = value
        yield own | {"": "identity" if function == "affine" and not own else function}


def _cases_of(node: Any, constants: Mapping[str, Any]) -> Iterator[Case]:
    """One for each direction."""
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    sources = {name: source for name, source in zip(_INPUTS, node.input, strict=False) if source}
    parameters = {}
    for name in (name for name in _PARAMETERS if name in sources):
        if sources[name] not in constants:
            raise Error(f"its {name} is not a constant; fold the model's constants first")
        parameters[name] = numpy_helper.to_array(constants[sources[name]])

    layer, activations = node.op_type.lower(), _activations_of(attributes)
    for slot in range(len(parameters["W"])):
        own: dict[str, Any] = {
            name: attributes[name] for name in ("clip", "input_forget") if attributes.get(name)
        }
        for place, activation in zip(_PLACES[layer], activations, strict=False):
            own |= {place + end: value for end, value in activation.items()}
        own["reverse"] = slot == 1 or attributes.get("direction") == b"reverse"
        if node.op_type == "GRU":
            own["linear_before_reset"] = bool(attributes.get("linear_before_reset"))
        tensors = {name: array[slot : slot + 1] for name, array in parameters.items()}
        tensors["X"] = np.zeros((1, 1, tensors["W"].shape[2]), tensors["W"].dtype)
        yield Case(layer, tensors, convention="onnx", **own)


def weights(model: Any, layers: str | Sequence[str] | None = None) -> dict[str, Case]:
    """A case with the parameters of each direction of each recurrent node of a file or a ModelProto.

    By default those are its GRU and LSTM nodes or, if it has neither, its RNN nodes.
    """
    source = "the model"
    if isinstance(model, str | os.PathLike):
        source = os.fspath(model)
        try:
            model = onnx.load(source)
        except Exception as error:
            raise Error(f"{source}: cannot read an ONNX model: {error}") from error
    cases: dict[str, Case] = {}
    nodes = list(_recurrent_nodes(model.graph, {}))
    taken = layers_to_take(layers, [node.op_type.lower() for node, _ in nodes], source)
    for number, (node, constants) in enumerate(pair for pair in nodes if pair[0].op_type.lower() in taken):
        name = node.name if node.name and node.name not in cases else f"{node.op_type}_{number}"
        try:
            cases |= {name + "_reverse" * i: case for i, case in enumerate(_cases_of(node, constants))}
        except Error as error:
            raise Error(f"{source}: node {name}: {error}") from None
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
