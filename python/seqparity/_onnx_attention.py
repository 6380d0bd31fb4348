"""ONNX's LinearAttention and ONNX Runtime's operators like it: a model for a case, and a model's nodes."""

from collections.abc import Collection, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from ._arrays import Array
from ._case import Case
from ._errors import Error, Unsupported
from ._onnx_graph import Scope, Slice
from ._onnx_nodes import Node, slots, value_info

LAYER = "linear_attention"
INPUTS = ("query", "key", "value", "past_state", "decay", "beta")
OUTPUTS = ("output", "present_state")
MICROSOFT = "com.microsoft"
STANDARD, CONTRIBUTED, DELTA_NET = (
    "LinearAttention",
    f"{MICROSOFT}.LinearAttention",
    f"{MICROSOFT}.GatedDeltaNet",
)
#: Of a tensor: its type and its shape, each axis or all of it None where it is not known.
Described = tuple[Any, tuple[int | None, ...] | None]


def _typed(case: Case, names: Collection[str]) -> dict[str, Array]:
    own = ml_dtypes.bfloat16 if case.dtype == "bfloat16" else case.dtype
    return {name: case.tensors[name].astype(own) for name in names if name in case.tensors}


def _model(node: Any, inputs: Mapping[str, Array], types: Mapping[str, Any], opset: int) -> Any:
    graph = helper.make_graph(
        [node],
        LAYER,
        [value_info(name, array.dtype, array.shape) for name, array in inputs.items()],
        [value_info(name, dtype, None) for name, dtype in types.items()],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(MICROSOFT, 1)] if node.domain else [])]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def model_of(case: Case, operator: str) -> tuple[Any, dict[str, Array]]:
    """A model of one LinearAttention node, and its inputs. The case is in the onnx convention."""
    if case.dtype == "float64":
        raise Unsupported("LinearAttention has no float64")
    inputs = case.tensors | _typed(case, set(INPUTS) - {"past_state"})
    attributes = dict(case.attributes)
    if not attributes["v_num_heads"]:
        del attributes["v_num_heads"]
    elif operator == CONTRIBUTED:
        attributes["kv_num_heads"] = attributes.pop("v_num_heads")
    domain = operator.rpartition(".")[0]
    node = helper.make_node(STANDARD, slots(INPUTS, inputs), OUTPUTS, domain=domain, **attributes)
    types = {
        "output": inputs["query"].dtype,
        "present_state": inputs.get("past_state", inputs["query"]).dtype,
    }
    return _model(node, inputs, types, 21 if domain else 29 if "v_num_heads" in attributes else 27), inputs


def delta_net_model_of(case: Case) -> tuple[Any, dict[str, Array]]:
    """The same for GatedDeltaNet and a packed case in the fla convention. Its states are V by K."""
    given = case.tensors | _typed(case, ("q", "k", "v"))
    inputs: dict[str, Array] = {
        name: given[name][0] for name in ("q", "k", "v", "g", "beta") if name in given
    }
    inputs["cu_seqlens"] = given["cu_seqlens"].astype(np.int32)
    if "initial_state" in given:
        inputs["initial_state"] = np.ascontiguousarray(given["initial_state"].swapaxes(2, 3))
    node = helper.make_node(
        "GatedDeltaNet",
        slots(("q", "k", "v", "cu_seqlens", "g", "beta", "initial_state"), inputs),
        ["o", "final_state"],
        domain=MICROSOFT,
        update_rule=("linear", "gated", "delta", "gated_delta")[("g" in given) + 2 * ("beta" in given)],
        scale=case.attributes["scale"] or 0.0,
        qk_l2_norm=int(case.attributes["use_qk_l2norm_in_kernel"]),
    )
    return _model(node, inputs, {"o": inputs["q"].dtype, "final_state": np.float32}, 21), inputs


def is_attention(proto: Any) -> bool:
    return proto.op_type == STANDARD and proto.domain in ("", "ai.onnx", MICROSOFT)


class NotKnown(Error):
    """The graph does not state a node's type or widths."""


class AttentionNode(Node):
    """A LinearAttention node. It has no parameters, and `measure` must give it its widths."""

    def __init__(self, name: str, proto: Any, scope: Scope) -> None:
        super().__init__(name, proto, scope)
        self.layer = LAYER
        self.sources = {ours: name for ours, name in zip(INPUTS, proto.input, strict=False) if name}
        #: The graph's names for the outputs that it has, `states` included.
        self.results = {
            ours: name for ours, name in zip((*OUTPUTS, "states"), proto.output, strict=False) if name
        }
        self.outputs = self.all_outputs = list(OUTPUTS)
        self.constants = {}
        #: The columns of each input that has a row for each step.
        self.columns: dict[str, int] = {}
        self.state_shape = (0, 0, 0)
        self.state_type = self._type = np.dtype(np.float32)

    @property
    def dtype(self) -> Any:
        return self._type

    def is_like(self, other: "AttentionNode") -> bool:
        """Whether a runtime that gets either alone cannot tell them apart."""
        fields = ("attributes", "columns", "dtype", "state_type")
        return (self.proto.domain, self.sources.keys()) == (other.proto.domain, other.sources.keys()) and all(
            getattr(self, field) == getattr(other, field) for field in fields
        )

    def measure(self, described: Mapping[str, Described]) -> None:
        """From what is known of the graph's tensors. Raises NotKnown, or Error if the node is not valid."""
        for name in ("query", "key", "value"):
            if name not in self.sources:
                raise Error(f"it has no {name}")
        for name in ("q_num_heads", "kv_num_heads"):
            if not self.attributes.get(name, 0) > 0:
                raise Error(f"it needs a positive {name}")
        known = {
            ours: described.get(name, (None, None)) for ours, name in (self.sources | self.results).items()
        }
        states = [known[name] for name in ("past_state", "present_state") if name in known]
        rows = {name: known[name] for name in self.sources if name != "past_state"}
        heads = self.attributes.get("v_num_heads") or self.attributes["kv_num_heads"]
        columns = {name: shape[-1] for name, (_, shape) in rows.items() if shape and shape[-1]}
        for _, shape in states:
            if shape and len(shape) == 4 and shape[2] and shape[3]:
                columns = {
                    "query": self.attributes["q_num_heads"] * shape[2],
                    "value": heads * shape[3],
                } | columns
        if "query" in columns and self.proto.domain != MICROSOFT:
            width = columns["query"] // self.attributes["q_num_heads"]
            columns.setdefault("key", self.attributes["kv_num_heads"] * width)
        if unknown := [name for name in rows if name not in columns]:
            raise NotKnown(f"the graph does not state the width of its {unknown[0]}")
        types = [
            dtype for dtype, _ in (*rows.values(), known.get("output", (None, None))) if dtype is not None
        ]
        state_types = [dtype for dtype, _ in states if dtype is not None]
        if not types or ("past_state" in self.sources and not state_types):
            raise NotKnown("the graph does not state its types")
        self.columns, self._type = columns, np.dtype(types[0])
        self.state_type = np.dtype(state_types[0]) if "past_state" in self.sources else self._type
        self.state_shape = (
            heads,
            columns["query"] // self.attributes["q_num_heads"],
            columns["value"] // heads,
        )
        if 0 in self.state_shape:
            raise Error("it has more heads than columns")

    def case(self, side: int, feeds: Mapping[str, Array] | None = None, **settings: Any) -> Case:
        """By default, one step of zeros."""
        tensors = dict(feeds or {name: np.zeros((1, 1, n), self.dtype) for name, n in self.columns.items()})
        own = {name: value for name, value in self.attributes.items() if name != "state_window"}
        own["update_rule"] = own.get("update_rule", b"gated_delta").decode(errors="replace")
        if self.proto.domain == MICROSOFT:
            # There, neighbouring states may share a key or a query.
            heads, width, _ = self.state_shape
            own["q_num_heads"] = max(own["q_num_heads"], heads)
            for name in ("query", "key"):
                sequences, steps, columns = tensors[name].shape
                if columns % width == 0 and 0 < columns < heads * width:
                    shared = tensors[name].reshape(sequences, steps, -1, width)
                    tensors[name] = shared.repeat(heads * width // columns, 2).reshape(sequences, steps, -1)
        return Case(LAYER, tensors, dtype=self.dtype.name, convention="onnx", **own, **settings)

    def result_of(self, side: int, result: Mapping[str, Array]) -> dict[str, Array]:
        """In the node's types, since a state in 16 bits may be rounded."""
        types = {"output": self.dtype, "present_state": self.state_type}
        return {name: array.astype(types[name]) for name, array in result.items()}

    def alone(self, feeds: Mapping[str, Array], outputs: Collection[str]) -> tuple[Any, dict[str, Array]]:
        sequences, steps, _ = feeds["query"].shape
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        proto.input[:], proto.output[:] = slots(INPUTS, feeds), OUTPUTS
        heads, _, width = self.state_shape
        described = [
            value_info(
                "output", self.dtype, (sequences, steps, max(heads, self.attributes["q_num_heads"]) * width)
            ),
            value_info("present_state", self.state_type, (sequences, *self.state_shape)),
        ]
        own = {name: np.ascontiguousarray(array) for name, array in feeds.items()}
        part = Slice([proto], [], [value_info(name, array.dtype, array.shape) for name, array in own.items()])
        return self.scope.model_of(part, described), own


def attention_nodes(top: Scope, taken: Collection[str]) -> list[AttentionNode]:
    """Each has a name of its own, and none of those `taken`."""
    nodes: dict[str, AttentionNode] = {}
    for proto, scope in top.walk():
        if is_attention(proto):
            name = proto.name if isinstance(proto.name, str) and proto.name else f"{STANDARD}_{len(nodes)}"
            while name in nodes or name in taken:
                name += "_"
            nodes[name] = AttentionNode(name, proto, scope)
    return list(nodes.values())


def described_tensors(top: Scope) -> dict[str, Described]:
    """What a model states of its tensors, and what follows from that without running it."""
    try:
        model = onnx.shape_inference.infer_shapes(top.model, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        model = top.model
    inferred = Scope(model, top.folder, model.graph)
    described: dict[str, Described] = {}
    for graph in {id(scope): scope.graph for _, scope in inferred.walk()}.values():
        for value in (*graph.input, *graph.output, *graph.value_info):
            tensor = value.type.tensor_type
            shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
            if tensor.elem_type:
                described[value.name] = helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape or None
        for tensor in graph.initializer:
            described[tensor.name] = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
    return described
