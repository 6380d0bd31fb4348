"""The adapters of OpenVINO, ncnn and Keras. ci/conformance runs the whole gate on them."""

import pytest
from exports import one_node, stack

import seqparity


@pytest.mark.parametrize("layer", ["gru", "lstm", "rnn"])
@pytest.mark.parametrize("adapter", ["openvino", "ncnn", "keras"])
def test_an_adapter_conforms_on_ordinary_cases(adapter, layer):
    limits = {"empty_sequences": False, "finite_inputs": True, "max_steps": 6, "max_width": 20}
    without = ["P"] if (adapter, layer) == ("openvino", "lstm") else []
    report = seqparity.fuzz(
        getattr(seqparity, adapter).kernel(layer), cases=15, limits=limits, without=without
    )
    assert report.passed, report


@pytest.mark.parametrize("runtime", ["openvino", "ncnn"])
def test_a_model_on_another_runtime(runtime):
    for layer in ("GRU", "LSTM"):
        module, model = stack(layer, states=True)
        report = seqparity.check_model(model, module, runtime)
        assert report.passed, report


def test_what_a_runtime_lacks_is_undecided():
    report = seqparity.check_model(one_node(), runtime="ncnn")
    assert report.exit_code == 3 and "ncnn has no linear_before_reset=False" in str(report)
