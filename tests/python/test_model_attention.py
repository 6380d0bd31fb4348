"""Models that hold LinearAttention."""

import numpy as np
import pytest
from attention import onnx_tensors
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import seqparity

INPUTS = ("query", "key", "value", "past_state", "decay", "beta")


def model_of(
    tensors, *, domain="", opset=27, rows=("B", "T"), element=TensorProto.FLOAT, outputs=2, **attributes
):
    """The node's query is computed, so that only inference or a run tells its shape."""
    inputs = [
        helper.make_tensor_value_info(
            name, element, (rows[0], *array.shape[1:]) if name == "past_state" else (*rows, array.shape[2])
        )
        for name, array in tensors.items()
    ]
    names = ["negated", *(name if name in tensors else "" for name in INPUTS[1:])]
    results = ["output", "present_state", "states"][:outputs]
    attributes = {"q_num_heads": 2, "kv_num_heads": 2, "chunk_size": 8} | attributes
    nodes = [
        helper.make_node("Neg", ["query"], ["negated"]),
        helper.make_node("LinearAttention", names, results, "mixer", domain=domain, **attributes),
    ]
    graph = helper.make_graph(
        nodes, "graph", inputs, [helper.make_tensor_value_info("output", element, None)]
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def without(tensors, *names):
    return {name: array for name, array in tensors.items() if name not in names}


MICROSOFT = {"domain": "com.microsoft", "opset": 21}


@pytest.mark.parametrize(
    ("model", "runtime", "title"),
    [
        (
            model_of(onnx_tensors(4), q_num_heads=4, scale=0.5),
            "onnxruntime",
            "gated_delta, 2 x 3 x 4, float32",
        ),
        (model_of(onnx_tensors(2, 4), kv_num_heads=4, rows=(2, 5), **MICROSOFT), "onnxruntime", "4 x 3 x 4"),
        (model_of(onnx_tensors(), element=TensorProto.FLOAT16, **MICROSOFT), "onnxruntime", "float16"),
        (model_of(onnx_tensors(2, 4, per_key=True), v_num_heads=4, opset=29), "onnx-reference", "4 x 3 x 4"),
        (
            model_of(
                without(onnx_tensors(), "beta", "past_state"),
                update_rule="gated",
                element=TensorProto.BFLOAT16,
            ),
            "onnx-reference",
            "gated, 2 x 3 x 4, bfloat16",
        ),
    ],
)
def test_a_node_is_judged(model, runtime, title):
    report = seqparity.check_model(model, runtime=runtime)
    assert report.passed, report
    line = str(report).splitlines()[0]
    assert line.startswith("mixer (LinearAttention") and title in line
    assert "Not checked: the graph's other 1 nodes (1 Neg)" in str(report)


def test_widths_that_the_graph_does_not_state_come_from_the_sample():
    model = model_of(onnx_tensors())
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    report = seqparity.check_model(model)
    assert report.exit_code == 3 and "give --inputs" in str(report)
    report = seqparity.check_model(model, inputs=onnx_tensors())
    assert report.passed and "and on the sample" in str(report)


def test_a_sample_that_overflows_is_said_to_be_cut():
    tensors = onnx_tensors()
    report = seqparity.check_model(model_of(tensors), inputs=tensors | {"key": tensors["key"] * 1e5})
    assert "on the sample's first 2 steps, beyond which it overflows" in str(report)


def test_a_runtime_that_sums_its_decays_passes_only_as_one_with_chunks():
    def summing(model, inputs, threads):
        sums = np.cumsum(inputs["decay"], axis=1)
        decay = np.diff(sums, axis=1, prepend=np.float32(0))
        return ReferenceEvaluator(model).run(None, inputs | {"decay": decay})

    model, sample = model_of(onnx_tensors(), chunk_size=128), onnx_tensors()
    sample["decay"][:, 0] = -2000
    report = seqparity.check_model(model, runtime=summing, inputs=sample)
    assert report.passed and "it passes as float32:chunk=128" in str(report)
    assert seqparity.check_model(model, runtime=summing, inputs=sample, contract="float32").exit_code == 1


def test_a_runtime_that_forgets_the_state_fails_and_leaves_a_reproducer(tmp_path):
    def forgetful(model, inputs, threads):
        return ReferenceEvaluator(model).run(None, inputs | {"past_state": 0 * inputs["past_state"]})

    report = seqparity.check_model(model_of(onnx_tensors()), runtime=forgetful, output=tmp_path)
    assert report.exit_code == 1
    (folder,) = tmp_path.iterdir()
    assert seqparity.Case.load(folder / "case.safetensors").attributes["kv_num_heads"] == 2
    assert seqparity.check_model(folder / "node.onnx", inputs=folder / "inputs.npz").passed


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (
            model_of(onnx_tensors(), outputs=3, opset=29),
            {"runtime": "onnx-reference"},
            "states is not judged",
        ),
        (model_of(onnx_tensors(), state_window=2, **MICROSOFT), {}, "state_window is not judged"),
        (model_of(onnx_tensors(), opset=29), {}, "the runtime does not take it"),
        (model_of(onnx_tensors()), {"source": {}}, "no weights to compare with the source"),
        (model_of(onnx_tensors()), {"seconds": 1e-9}, "the time ran out"),
    ],
)
def test_what_is_not_judged_is_undecided(model, options, reason):
    report = seqparity.check_model(model, **options)
    assert report.exit_code == 3
    assert reason in str(report).splitlines()[0]


def test_only_nodes_that_differ_are_run():
    model = model_of(onnx_tensors())
    for name, scale in (("same", None), ("scaled", 0.5)):
        node = model.graph.node.add()
        node.CopyFrom(model.graph.node[1])
        node.name, node.output[:] = name, [f"{name} output", f"{name} state"]
        node.attribute.extend([helper.make_attribute("scale", scale)] if scale else [])

    def without_scale(model, inputs, threads):
        (node,) = model.graph.node
        kept = [attribute for attribute in node.attribute if attribute.name != "scale"]
        del node.attribute[:]
        node.attribute.extend(kept)
        return ReferenceEvaluator(model).run(None, inputs)

    first, same, scaled = str(seqparity.check_model(model, runtime=without_scale)).splitlines()[:3]
    assert "conforms" in first and "fails" in scaled
    assert same == "same has the attributes, widths and types of mixer, and so its verdict."


def test_a_like_operator_beside_a_judged_node_is_undecided():
    model = model_of(onnx_tensors())
    model.graph.node.append(helper.make_node("GatedDeltaNet", ["query"], ["more"], domain="com.microsoft"))
    report = seqparity.check_model(model)
    assert report.exit_code == 3 and "the operator GatedDeltaNet" in str(report)


def test_a_node_that_is_not_valid_is_bad_input():
    with pytest.raises(seqparity.Error, match=r"node mixer: .*update_rule=gated_delta needs beta"):
        seqparity.check_model(model_of(without(onnx_tensors(), "beta")))
