"""Exports of PyTorch modules, and ways to damage them."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


def export(module, *inputs, **options):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), inputs, file, dynamo=False, **options)
    return onnx.load_model_from_string(file.getvalue())


def stack(layer="GRU", *, states=False, width=12, **keywords):
    """A module with its export."""
    torch.manual_seed(1)
    module = getattr(torch.nn, layer)(10, width, **({"num_layers": 2, "bidirectional": True} | keywords))
    x = torch.randn(5, 3, 10)
    state = torch.randn(module.num_layers * (1 + module.bidirectional), 5 if module.batch_first else 3, width)
    given = [(state, -state.flip(1)) if layer == "LSTM" else state] if states else []
    return module, export(module, x, *given)


def recurrent(model):
    return [node for node in model.graph.node if node.op_type.endswith(("GRU", "LSTM", "RNN"))]


def change(model, name, how):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    old = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.ascontiguousarray(how(old.copy())).astype(old.dtype), name))


def set_attribute(node, name, value):
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def insert_after(model, name, operator, *constants, **attributes):
    """All that used a tensor gets that operator's result instead."""
    index, node = next((i, node) for i, node in enumerate(model.graph.node) if name in node.output)
    before = f"{name} before {len(model.graph.node)}"
    node.output[list(node.output).index(name)] = before
    names = [f"{before} {i}" for i in range(len(constants))]
    model.graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, constants), names))
    model.graph.node.insert(index + 1, helper.make_node(operator, [before, *names], [name], **attributes))


def one_node(operator="GRU", inputs=(), width=6, **attributes):
    """With drawn weights. `inputs` names the optional ones that are the model's too."""
    random = np.random.default_rng(1)
    rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[operator] * width
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    shapes = {"W": (sides, rows, 5), "R": (sides, rows, width), "B": (sides, 2 * rows)}
    weights = [
        numpy_helper.from_array(np.float32(random.uniform(-0.5, 0.5, s)), n) for n, s in shapes.items()
    ]
    state = (onnx.TensorProto.FLOAT, [sides, "N", width])
    types = {
        "X": (onnx.TensorProto.FLOAT, ["T", "N", 5]),
        "sequence_lens": (onnx.TensorProto.INT32, ["N"]),
        "initial_h": state,
        "initial_c": state,
    }
    optional = [name if name in inputs else "" for name in list(types)[1 : 3 + (operator == "LSTM")]]
    node = helper.make_node(
        operator, ["X", *shapes, *optional], ["Y"], "node", hidden_size=width, **attributes
    )
    described = [helper.make_tensor_value_info(name, *types[name]) for name in ("X", *inputs)]
    graph = helper.make_graph(
        [node],
        "graph",
        described,
        [helper.make_tensor_value_info("Y", onnx.TensorProto.FLOAT, None)],
        weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def quantised(model, folder, **options):
    from onnxruntime import quantization

    onnx.save(model, folder / "float.onnx")
    quantization.quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", **options)
    return onnx.load(folder / "int8.onnx")
