"""Faults of ONNX's runtimes, with only their API: python onnx_faults.py NAME

It exits with 0 if the fault shows. `no_sequences` kills the process instead. `saturation` shows only on x86
without VNNI.
"""

import sys

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def final_state(runtime, data, lengths, initial=0.0, operator="GRU", peepholes=None, **attributes):
    """Of a layer of width 1 whose gates are wide open, so that each state is the activation of the input.

    An LSTM adds that to its cell, which starts from `initial`, and its state is the activation of the cell.
    """
    data = np.float32(data).reshape(len(data), len(lengths), 1)
    weight, bias = {
        "RNN": ([1], [0]),
        "GRU": ([0, 0, 1], [-100, 0, 0]),
        "LSTM": ([0, 0, 0, 1], [100, 100, 100, 0]),
    }[operator]
    inputs = {
        "X": data,
        "W": np.float32(weight).reshape(1, -1, 1),
        "R": np.zeros((1, len(weight), 1), np.float32),
        "B": np.float32([bias + [0] * len(bias)]),
        "sequence_lens": np.int32(lengths),
        "initial_h": np.full((1, len(lengths), 1), initial, np.float32),
    }
    if operator == "LSTM":
        inputs["initial_c"] = inputs["initial_h"]
    if peepholes:
        inputs["P"] = np.float32([peepholes])
    node = helper.make_node(operator, list(inputs), ["Y", "Y_h"], hidden_size=1, **attributes)
    types = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    graph = helper.make_graph([node], operator, types, [helper.make_empty_tensor_value_info("Y_h")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7)
    return runtime(model).run(None, inputs)[0]


def session(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def empty_sequence():
    return final_state(session, [[1]], [0], initial=0.5), 0.5


def no_sequences():
    return final_state(session, [[]], []).size, 0


def nan():
    return final_state(session, [[np.nan]], [1]), np.nan


def unclipped_cell():
    """The output gate is sigmoid(1), and the cell is above 1."""
    return final_state(session, [[0]], [1], 4, "LSTM", clip=1.0), np.tanh(1) / (1 + np.exp(-1))


def default_alpha():
    return final_state(session, [[0.5]], [1], activations=["Sigmoid", "ThresholdedRelu"]), 0


def saturation():
    """With two inputs of 1 and two weights of 1, each gate's argument is 2."""
    arrays = {
        "X": np.ones((1, 1, 2), np.float32),
        "W": np.full((1, 2, 4), 127, np.int8),
        "R": np.zeros((1, 1, 4), np.int8),
        "scale": np.float32([1 / 127]),
        "zero": np.int8([0]),
    }
    inputs = ["X", "W", "R", *[""] * 5, *["scale", "zero"] * 2]
    node = helper.make_node("DynamicQuantizeLSTM", inputs, ["Y"], domain="com.microsoft", hidden_size=1)
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph([node], "lstm", [], [helper.make_empty_tensor_value_info("Y")], constants)
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
    got = session(helper.make_model(graph, opset_imports=opsets, ir_version=7)).run(None, {})[0]
    gate = 1 / (1 + np.exp(-2))
    return got, gate * np.tanh(gate * np.tanh(2))


class OpenVino:
    def __init__(self, model):
        import openvino

        core = openvino.Core()
        precision = {"INFERENCE_PRECISION_HINT": "f32"}
        self.compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", precision)

    def run(self, outputs, inputs):
        return self.compiled({port.any_name: inputs[port.any_name] for port in self.compiled.inputs})


def openvino_ignores_peepholes():
    """This peephole shuts the output gate."""
    return final_state(OpenVino, [[0]], [1], 4, "LSTM", peepholes=[0, -100, 0]), 0


def openvino_empty_sequence():
    return final_state(OpenVino, [[1, 1]], [0, 1], initial=0.5)[0, 0], 0.5


def openvino_no_sequences():
    try:
        return final_state(OpenVino, [[]], []).size, 0
    except RuntimeError as error:
        print(error)
        return np.nan, 0


def openvino_nan():
    return final_state(OpenVino, [[np.nan]], [1], operator="RNN", activations=["Relu"]), np.nan


def no_steps():
    """ONNX's own LinearAttention must hand the state through, as the reference evaluator does."""
    inputs = {name: np.zeros((1, 0, 1), np.float32) for name in ("query", "key", "value")}
    inputs["past_state"] = np.full((1, 1, 1, 1), 3, np.float32)
    attributes = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
    node = helper.make_node("LinearAttention", list(inputs), ["output", "state"], **attributes)
    types = [helper.make_tensor_value_info(name, TensorProto.FLOAT, a.shape) for name, a in inputs.items()]
    graph = helper.make_graph([node], "attention", types, [helper.make_empty_tensor_value_info("state")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 27)], ir_version=10)
    expected = ReferenceEvaluator(model).run(None, inputs)[0]
    try:
        return session(model).run(None, inputs)[0], expected
    except Exception as error:
        print(error)
        return np.nan, expected


def ignores_lengths():
    return final_state(ReferenceEvaluator, [[1], [-1]], [1]), np.tanh(1)


def ignores_activations():
    return final_state(ReferenceEvaluator, [[2]], [1], activations=["Sigmoid", "Relu"]), 2


def refuses_activations():
    try:
        return final_state(ReferenceEvaluator, [[2]], [1], operator="RNN", activations=["Relu"]), 2
    except RuntimeError as error:
        print(error)
        return np.nan, 2


def ignores_clip():
    return final_state(ReferenceEvaluator, [[2]], [1], operator="RNN", clip=1.0), np.tanh(1)


def ignores_input_forget():
    return final_state(ReferenceEvaluator, [[0]], [1], 4, "LSTM", input_forget=1), 0


got, expected = globals()[sys.argv[1]]()
print(f"got {np.ravel(got)}, expected {np.ravel(expected)}")
sys.exit(int(np.allclose(got, expected, rtol=1e-5, atol=0, equal_nan=True)))
