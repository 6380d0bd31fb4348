"""Reading an ONNX model, and following its tensors through subgraphs and constant computations."""

import graphlib
import math
import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ._arrays import Array
from ._errors import Error, one_line
from ._weights import reading

#: Protobuf's limit. Larger models keep their tensors in other files.
_LARGEST_FILE = 2**31
_LARGEST_CONSTANT = 2**28
#: Operators that move the values of their first input, or for Concat of all, and compute nothing.
PLUMBING = frozenset(
    {
        "Identity",
        "Cast",
        "Reshape",
        "Transpose",
        "Squeeze",
        "Unsqueeze",
        "Flatten",
        "Slice",
        "Split",
        "Gather",
        "Concat",
        "Expand",
        "Tile",
        "ReverseSequence",
        "Dropout",
    }
)
_OTHER_KINDS = {
    b"PK\x03\x04": (
        "a zip archive, such as a .pt, .keras or .npz file; give that as the source of an ONNX model"
    ),
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
}


def _subgraphs(node: Any) -> Iterator[Any]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _uses(node: Any) -> set[str]:
    """With what its subgraphs take from outside."""
    names = set(node.input)
    for graph in _subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names |= {value.name for value in graph.output}.union(*map(_uses, graph.node)) - own
    return names - {""}


def data_inputs(node: Any) -> list[str]:
    """Of plumbing or arithmetic: not those that hold shapes, axes or indices."""
    return list(node.input if node.op_type in ("Concat", "Add", "Sub", "Mul", "Sum") else node.input[:1])


def attributes_of(node: Any) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Slice(NamedTuple):
    """What some tensors are computed from."""

    nodes: list[Any]
    initializers: list[Any]
    inputs: list[Any]


class Scope:
    """A graph or a subgraph, with the tensors that it can see."""

    def __init__(self, model: Any, folder: str, graph: Any, outer: "Scope | None" = None) -> None:
        self.model, self.folder, self.graph = model, folder, graph
        #: For each name: an input's description, an initializer, or the node that computes it.
        self.origins: dict[str, Any] = dict(outer.origins) if outer else {}
        self.origins |= {value.name: value for value in (*graph.input, *graph.initializer)}
        self.origins |= {name: node for node in graph.node for name in node.output if name}

    def walk(self) -> Iterator[tuple[Any, "Scope"]]:
        """Every node, those of subgraphs included."""
        for node in self.graph.node:
            yield node, self
            for graph in _subgraphs(node):
                yield from Scope(self.model, self.folder, graph, self).walk()

    def producer(self, name: str) -> Any:
        """Or None."""
        origin = self.origins.get(name)
        return origin if isinstance(origin, onnx.NodeProto) else None

    def is_used(self, name: str) -> bool:
        """Whether an input's values reach an output."""
        needed = self.slice_for((value.name for value in self.graph.output), values_only=True)
        return any(value.name == name for value in needed.inputs)

    def trace(self, name: str, through: Collection[str]) -> tuple[list[Any], list[str]]:
        """Follows data back through those operators. Gives the nodes passed, and where it starts."""
        passed, starts, pending, seen = [], [], [name], set()
        while pending:
            current = pending.pop()
            if current in seen:
                continue
            seen.add(current)
            node = self.producer(current)
            if node is not None and node.op_type in through:
                passed.append(node)
                pending += data_inputs(node)
            else:
                starts.append(current)
        return passed, starts

    def slice_for(self, names: Iterable[str], *, values_only: bool = False) -> Slice:
        """With `values_only`, a tensor is left out if only its shape is used."""
        uses: dict[str, set[str]] = {}
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in uses:
                continue
            if name not in self.origins:
                raise Error(f"nothing in the graph gives the tensor {name!r}")
            node = self.producer(name)
            ends_here = node is None or (values_only and node.op_type in ("Shape", "Size"))
            uses[name] = set() if ends_here else _uses(node)
            pending += sorted(uses[name])
        try:
            order = list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError as error:
            raise Error(f"the tensor {error.args[1][0]!r} is computed from itself") from None
        origins = list({id(self.origins[name]): self.origins[name] for name in order}.values())
        kinds = (onnx.NodeProto, onnx.TensorProto, onnx.ValueInfoProto)
        return Slice(*([origin for origin in origins if isinstance(origin, kind)] for kind in kinds))

    def array(self, tensor: Any) -> Array:
        """Only now is external data read."""
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        with reading(f"the tensor {tensor.name!r}", "its values"):
            return np.asarray(numpy_helper.to_array(copy, self.folder))

    def constant(self, name: str) -> Array | None:
        """None if it depends on an input. Exporters often compute a weight's layout in the graph."""
        nodes, initializers, inputs = self.slice_for([name])
        if inputs or any(node.op_type.startswith("Random") for node in nodes):
            return None
        values = {tensor.name: self.array(tensor) for tensor in initializers}
        for node in nodes:
            values |= dict(zip(node.output, self._evaluate(node, values), strict=False))
        return values[name]

    def _evaluate(self, node: Any, values: dict[str, Array]) -> list[Array]:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            return [self.array(node.attribute[0].t)]
        if node.op_type in ("ConstantOfShape", "Expand", "Tile"):
            count = math.prod(np.ravel(values[node.input[-1]]).tolist())
            if count * (values[node.input[0]].size if node.op_type == "Tile" else 1) > _LARGEST_CONSTANT:
                raise Error(
                    f"{node.op_type} makes a constant of {count} elements, which is too large to check"
                )
        opsets = {opset.domain: opset.version for opset in self.model.opset_import}
        if "QuantizeLinear".lower() in node.op_type.lower():
            opsets[""] = max(
                opsets.get("", 0), 19
            )  # The evaluator has no older form, and this one includes them.
        try:
            return list(
                ReferenceEvaluator(node, opsets=opsets).run(None, {n: values[n] for n in _uses(node)})
            )
        except Exception as error:
            raise Error(f"cannot evaluate its {node.op_type} node: {one_line(error)}") from error

    def model_of(self, part: Slice, outputs: list[Any]) -> Any:
        """A model of its own, with this one's versions."""
        graph = helper.make_graph(part.nodes, "part", part.inputs, outputs, part.initializers)
        model = helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=max(self.model.ir_version, 4)
        )
        with reading(self.folder, "the model's external data"):
            onnx.load_external_data_for_model(model, self.folder)
        return model


def _read(path: str) -> Any:
    with reading(path, "an ONNX model"), open(path, "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) >= _LARGEST_FILE:
            raise Error(
                f"{path}: an ONNX file has less than 2 GB, apart from "
                f"external data, but this has {size} bytes"
            )
        content = file.read()
    for start, kind in _OTHER_KINDS.items():
        if content.startswith(start):
            raise Error(f"{path}: cannot read an ONNX model: this is {kind}")
    try:
        model = onnx.load_model_from_string(content)
    except Exception:
        model = onnx.ModelProto()
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        cause = (
            "is empty"
            if not content
            else "is truncated or damaged"
            if content[0] == 8
            else "is of another kind"
        )
        raise Error(f"{path}: cannot read an ONNX model: the file {cause}")
    return model


def name_of(model: Any) -> str:
    return str(os.fspath(model)) if isinstance(model, str | os.PathLike) else "the model"


def open_model(model: Any) -> Scope:
    """From a file or a ModelProto, with its functions inlined."""
    name, folder = name_of(model), ""
    if isinstance(model, str | os.PathLike):
        model, folder = _read(name), os.path.dirname(os.path.abspath(name))
    elif not isinstance(model, onnx.ModelProto):
        raise Error(f"a model must be an ONNX file's path or a ModelProto, but is {type(model).__name__}")
    if model.functions:
        with reading(name, "its functions"):
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
    return Scope(model, folder, model.graph)
