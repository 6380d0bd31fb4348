"""ONNX's recurrent operators, and a model's nodes that use them."""

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ._arrays import Array
from ._case import Case
from ._errors import Error, one_of
from ._onnx_graph import PLUMBING, Scope, Slice, attributes_of

INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
PARAMETERS = ("W", "R", "B", "P")
#: ONNX Runtime's quantised LSTM has these after the others.
_SCALES = ("W_scale", "W_zero_point", "R_scale", "R_zero_point")
_QUANTISED = "DynamicQuantizeLSTM"
STATES = {"initial_h": "Y_h", "initial_c": "Y_c"}
OUTPUTS = ("Y", "Y_h", "Y_c")
#: Each operator's activations in its order, with their defaults.
PLACES = {
    "gru": {"gate_activation": "sigmoid", "activation": "tanh"},
    "lstm": {"gate_activation": "sigmoid", "activation": "tanh", "state_activation": "tanh"},
    "rnn": {"activation": "tanh"},
}


class _Activation(NamedTuple):
    """ONNX's name for one, and the defaults of the parameters that it has."""

    name: str
    parameters: Mapping[str, float] = {}


ACTIVATIONS = {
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


def slots(names: tuple[str, ...], present: Any) -> list[str]:
    slots = [name if name in present else "" for name in names]
    while not slots[-1]:
        slots.pop()
    return slots


def _activations_of(attributes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each as our attributes, by what follows the name of its place: "", "_alpha" and "_beta"."""
    ours = {activation.name.lower(): function for function, activation in ACTIVATIONS.items()}
    lists = {name: iter(attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in attributes.get("activations", ()):
        function = ours[one_of("an activation", name.decode().lower(), ours)]
        own = {}
        for parameter, default in ACTIVATIONS[function].parameters.items():
            value = next(lists[parameter], default)
            if np.float32(value) != np.float32(default):
                own[f"_{parameter}"] = value
        yield own | {"": "identity" if function == "affine" and not own else function}


def value_info(name: str, dtype: Any, shape: tuple[int, ...] | None) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def layer_of(node: Any) -> str | None:
    if node.domain in ("", "ai.onnx") and node.op_type in ("GRU", "LSTM", "RNN"):
        return str(node.op_type.lower())
    return "lstm" if (node.domain, node.op_type) == ("com.microsoft", _QUANTISED) else None


class NotConstant(Error):
    """A node's parameter depends on the model's inputs."""


class Node:
    """A recurrent node. Its tensors go by the operator's names, with steps on the first axis."""

    def __init__(self, name: str, proto: Any, scope: Scope) -> None:
        self.name, self.proto, self.scope = name, proto, scope
        self.layer = layer_of(proto) or ""
        self.is_quantised = proto.op_type == _QUANTISED
        self.attributes = attributes_of(proto)
        #: The graph's names for the inputs that it has.
        self.sources = {ours: name for ours, name in zip(INPUTS + _SCALES, proto.input, strict=False) if name}
        self.outputs = [ours for ours, name in zip(OUTPUTS, proto.output, strict=False) if name]
        self.states = list(STATES)[: 2 if self.layer == "lstm" else 1]
        self.all_outputs = ["Y", *(STATES[state] for state in self.states)]

    @functools.cached_property
    def directions(self) -> list[bool]:
        """Whether each runs in reverse."""
        known = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
        return known[
            one_of("direction", self.attributes.get("direction", b"forward").decode(errors="replace"), known)
        ]

    @functools.cached_property
    def constants(self) -> dict[str, Array]:
        """As the runtime gets them."""
        for name in ("X", "W", "R", *(_SCALES if self.is_quantised else ())):
            if name not in self.sources:
                raise Error(f"it has no {name}")
        constants = {}
        for name in (name for name in PARAMETERS + _SCALES if name in self.sources):
            value = self.scope.constant(self.sources[name])
            if value is None:
                raise NotConstant(f"its {name} is not a constant; export the model with its parameters")
            if name in PARAMETERS and (value.ndim, len(np.atleast_1d(value))) != (
                3 if name in "WR" else 2,
                len(self.directions),
            ):
                raise Error(
                    f"its {name} has the shape {list(value.shape)}, which does not suit its direction"
                )
            constants[name] = value
        return constants

    def scale(self, weight: str) -> Array:
        """Of a quantised weight, to be broadcast over it."""
        return self.constants[f"{weight}_scale"].reshape(len(self.directions), -1, 1)

    @functools.cached_property
    def parameters(self) -> dict[str, Array]:
        """In floating point."""
        parameters = {name: self.constants[name] for name in PARAMETERS if name in self.constants}
        for name in "WR" if self.is_quantised else "":
            try:
                zero = self.constants[f"{name}_zero_point"].reshape(self.scale(name).shape)
                parameters[name] = (parameters[name].swapaxes(1, 2).astype(np.float32) - zero) * self.scale(
                    name
                )
            except ValueError:
                raise Error(f"the scale and zero point of its {name} do not fit that weight") from None
        return parameters

    @property
    def dtype(self) -> Any:
        return self.parameters["W"].dtype

    @property
    def width(self) -> int:
        return int(self.parameters["R"].shape[2])

    @property
    def input_width(self) -> int:
        return int(self.parameters["W"].shape[2])

    def own_attributes(self, side: int) -> dict[str, Any]:
        """Those of one direction, by our names."""
        own = {name: self.attributes[name] for name in ("clip", "input_forget") if self.attributes.get(name)}
        places = PLACES[self.layer]
        activations = list(_activations_of(self.attributes))[side * len(places) :]
        for place, activation in zip(places, activations, strict=False):
            own |= {place + end: value for end, value in activation.items()}
        own["reverse"] = self.directions[side]
        if self.layer == "gru":
            own["linear_before_reset"] = bool(self.attributes.get("linear_before_reset"))
        return own

    def case(self, side: int, feeds: Mapping[str, Array] | None = None, **settings: Any) -> Case:
        """One direction of a call. By default, one step of zeros."""
        feeds = feeds or {"X": np.zeros((1, 1, self.input_width), self.dtype)}
        tensors = side_of(side, {**self.parameters, **feeds})
        return Case(self.layer, tensors, convention="onnx", **self.own_attributes(side), **settings)

    def result_of(self, side: int, result: Mapping[str, Array]) -> dict[str, Array]:
        """What to judge against that case."""
        return side_of(side, result)

    def in_own_layout(self, tensors: Mapping[str, Array], *, back: bool = False) -> dict[str, Array]:
        """With layout=1, sequences are on the first axis."""
        if not self.attributes.get("layout"):
            return dict(tensors)
        axes = {1: (0,), 3: (1, 0, 2), 4: (1, 2, 0, 3) if back else (2, 0, 1, 3)}
        return {name: array.transpose(axes[array.ndim]) for name, array in tensors.items()}

    def alone(self, feeds: Mapping[str, Array], outputs: Collection[str]) -> tuple[Any, dict[str, Array]]:
        """A model of only this node, with its attributes untouched, and that model's inputs."""
        steps, count, _ = feeds["X"].shape
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        proto.input[:] = slots(INPUTS + _SCALES, {*feeds, *self.constants})
        proto.output[:] = slots(OUTPUTS, outputs)
        state = (len(self.directions), count, self.width)
        results = {name: np.empty((steps,) * (name == "Y") + state, bool) for name in outputs}
        own = {name: np.ascontiguousarray(array) for name, array in self.in_own_layout(feeds).items()}
        part = Slice(
            [proto],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
            [value_info(name, array.dtype, array.shape) for name, array in own.items()],
        )
        described = [
            value_info(name, self.dtype, array.shape) for name, array in self.in_own_layout(results).items()
        ]
        return self.scope.model_of(part, described), own

    @property
    def is_ragged(self) -> bool:
        """Whether the model's input decides the lengths of its sequences."""
        lengths = self.sources.get("sequence_lens")
        return lengths is not None and bool(self.scope.slice_for([lengths], values_only=True).inputs)

    def starts_from_zero(self, state: str) -> bool:
        def is_zero(name: str) -> bool:
            node = self.scope.producer(name)
            if node is not None and node.op_type == "ConstantOfShape":
                return not any(self.scope.array(value).any() for value in attributes_of(node).values())
            value = self.scope.constant(name)
            return value is not None and not value.any()

        return state not in self.sources or all(
            map(is_zero, self.scope.trace(self.sources[state], PLUMBING)[1])
        )

    @property
    def has_own_state(self) -> bool:
        return not all(map(self.starts_from_zero, self.states))

    @property
    def gets_reversed_input(self) -> bool:
        """Some exporters run a reverse layer forward, between two reversals."""

        def reverses(node: Any) -> bool:
            steps = (
                self.scope.constant(node.input[4])
                if node.op_type == "Slice" and node.input[4:] and node.input[4]
                else None
            )
            return node.op_type == "ReverseSequence" or (steps is not None and bool((steps < 0).any()))

        return any(map(reverses, self.scope.trace(self.sources["X"], PLUMBING)[0]))


def side_of(side: int, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """A node's tensors for one of its directions."""
    own = slice(side, side + 1)
    return {
        name: array if name in ("X", "sequence_lens") else array[:, own] if name == "Y" else array[own]
        for name, array in tensors.items()
    }


def recurrent_nodes(top: Scope, layers: Collection[str] = PLACES) -> list[Node]:
    """Each has a name of its own."""
    nodes: dict[str, Node] = {}
    for proto, scope in top.walk():
        if layer_of(proto) in layers:
            name = (
                proto.name
                if isinstance(proto.name, str) and proto.name and proto.name not in nodes
                else f"{proto.op_type}_{len(nodes)}"
            )
            while name in nodes:
                name += "_"
            nodes[name] = Node(name, proto, scope)
    return list(nodes.values())
