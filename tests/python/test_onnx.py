from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import seqparity
import seqparity.onnx
import seqparity.onnxruntime

SMALL = {"max_steps": 20, "max_width": 33, "empty_sequences": False}
USUAL = {"gate_activation": "sigmoid", "activation": "tanh"}


@pytest.mark.parametrize("layer", ["gru", "lstm", "rnn"])
def test_onnx_runtime_conforms_on_finite_values(layer):
    kernel = seqparity.onnxruntime.kernel(layer)

    def finite_only(case):
        if not all(np.isfinite(values).all() for values in case.tensors.values()):
            raise seqparity.Unsupported("it drops NaNs")
        return kernel(case)

    report = seqparity.fuzz(
        replace(kernel, function=finite_only),
        cases=40,
        limits=SMALL | ({} if layer == "rnn" else USUAL),
        threads=1,
    )
    assert report.passed, str(report)


def test_onnx_runtime_loses_the_state_of_an_empty_sequence():
    tensors = {"X": np.ones((1, 2, 1)), "W": np.ones((1, 3, 1)), "R": np.ones((1, 3, 1))}
    tensors |= {"sequence_lens": [1, 0], "initial_h": np.ones((1, 2, 1))}
    case = seqparity.Case("gru", tensors, dtype="float32", convention="onnx")
    finding = seqparity.replay(seqparity.onnxruntime.kernel("gru"), case).findings[0]
    assert "Y_h at sequence 1" in finding.message


def test_the_reference_evaluator_conforms_without_padding():
    kernel = seqparity.onnx.reference_kernel("gru")
    report = seqparity.fuzz(kernel, cases=40, without=["sequence_lens"], limits=SMALL | USUAL)
    assert report.passed, str(report)


def write_model(path, **attributes):
    random = np.random.default_rng(1)
    shapes = {"W": (2, 16, 3), "R": (2, 16, 4), "B": (2, 32), "P": (2, 12)}
    constants = [numpy_helper.from_array(np.float32(random.uniform(-1, 1, s)), n) for n, s in shapes.items()]
    inputs = ["X", "W", "R", "B", "", "", "", "P"]
    node = helper.make_node(
        "LSTM", inputs, ["Y"], "tagger", hidden_size=4, direction="bidirectional", **attributes
    )
    data, output = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "XY")
    graph = helper.make_graph([node], "model", [data], [output], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7), path)
    return path


def test_weights_give_the_model_s_own_result(tmp_path):
    path = write_model(
        tmp_path / "model.onnx", activations=["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Relu", "Tanh"]
    )
    data = np.random.default_rng(2).uniform(-1, 1, (4, 2, 3)).astype(np.float32)
    (output,) = onnxruntime.InferenceSession(path).run(None, {"X": data})
    cases = seqparity.onnx.weights(path)
    assert list(cases) == ["tagger", "tagger_reverse"]
    for direction, case in enumerate(cases.values()):
        case.tensors |= {"X": data, "sequence_lens": [4, 4]}
        assert seqparity.judge(case, {"Y": output[:, direction]}).passed
        assert not seqparity.judge(case, {"Y": output[:, 1 - direction]}).passed
    report = seqparity.fuzz("cpu", weights=path, cases=10)
    assert report.passed, str(report)
    assert [backend["name"] for backend in report.to_dict()["backends"]] == [
        "cpu tagger",
        "cpu tagger_reverse",
    ]


def test_weights_keep_a_node_s_extras(tmp_path):
    """Alphas and betas go, in order, to those activations that have one."""
    activations = ["HardSigmoid", "Tanh", "Elu", "Sigmoid", "LeakyRelu", "ScaledTanh"]
    numbers = {"activation_alpha": [0.2, 0.75, 0.3, 1.5], "activation_beta": [0.25, 0.5]}
    path = write_model(tmp_path / "model.onnx", activations=activations, input_forget=1, clip=8.0, **numbers)
    data = np.random.default_rng(2).uniform(-1, 1, (4, 2, 3)).astype(np.float32)
    (output,) = onnxruntime.InferenceSession(path).run(None, {"X": data})
    cases = seqparity.onnx.weights(path)
    assert cases["tagger"].attributes == {
        "reverse": False,
        "gate_activation": "hard_sigmoid",
        "gate_activation_beta": 0.25,
        "activation": "tanh",
        "state_activation": "elu",
        "state_activation_alpha": 0.75,
        "clip": 8.0,
        "input_forget": True,
    }
    for direction, case in enumerate(cases.values()):
        case.tensors |= {"X": data, "sequence_lens": [4, 4]}
        assert seqparity.judge(case, {"Y": output[:, direction]}).passed
        assert seqparity.replay(seqparity.onnxruntime.kernel("lstm"), case).passed


def test_a_runtime_gets_extras_only_if_they_are_named(tmp_path):
    def attributes_seen(**options):
        seen = set()

        def runtime(model, inputs, threads):
            seen.update(attribute.name for attribute in model.graph.node[0].attribute)
            raise seqparity.Unsupported("only looking")

        seqparity.fuzz(seqparity.onnx.kernel(runtime, "lstm"), cases=60, dtype="float32", **options)
        return seen & {"clip", "input_forget"}

    assert attributes_seen(limits=SMALL) == set()
    assert attributes_seen(limits=SMALL | {"input_forget": "any"}) == {"input_forget"}
    assert attributes_seen(limits=SMALL, weights=write_model(tmp_path / "model.onnx", clip=3.0)) == {"clip"}


def test_models_that_cannot_be_checked_are_refused(tmp_path):
    with pytest.raises(seqparity.Error, match="node tagger: an activation must be one of"):
        seqparity.onnx.weights(write_model(tmp_path / "model.onnx", activations=["Gelu"] * 6))
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with pytest.raises(seqparity.Error, match="cannot read an ONNX model"):
        seqparity.onnx.weights(tmp_path / "model.onnx")


def test_onnx_runtime_passes_the_exported_golden_cases(tmp_path):
    def tensors(test, kind):
        return [onnx.load_tensor(path) for path in sorted(test.glob(f"test_data_set_0/{kind}_*.pb"))]

    usual = seqparity.onnx.export_golden(tmp_path)
    assert not any(word in test.name for test in usual for word in ("rnn", "clip", "elu_", "hard"))
    tests = seqparity.onnx.export_golden(tmp_path, extras=True)
    assert set(usual) < set(tests)
    for test in tests:
        onnx.checker.check_model(test / "model.onnx", full_check=True)
    runnable = [test for test in tests if "float32" in test.name]
    assert len(runnable) >= 70
    for test in runnable:
        inputs = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors(test, "input")}
        outputs = onnxruntime.InferenceSession(test / "model.onnx").run(None, inputs)
        for got, expected in zip(outputs, tensors(test, "output"), strict=True):
            np.testing.assert_allclose(got, numpy_helper.to_array(expected), 1e-5, 2e-6, err_msg=test.name)


CPU, AZURE = "CPUExecutionProvider", "AzureExecutionProvider"


def replay_on(*providers):
    tensors = {"X": np.ones((2, 1, 1)), "W": np.ones((1, 3, 1)), "R": np.ones((1, 3, 1))}
    case = seqparity.Case("gru", tensors, dtype="float32", convention="onnx")
    return seqparity.replay(seqparity.onnxruntime.kernel("gru", providers=providers), case)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(
    ("providers", "reason"),
    [
        (["CUDAExecutionProvider"], "CUDAExecutionProvider is not installed"),
        ([("CUDAExecutionProvider", {"device_id": 0}), CPU], "CUDAExecutionProvider is not installed"),
        (["Misspelled", CPU], "Misspelled is not installed"),
        ([AZURE], f"{AZURE} does not take the GRU node, and leaves it to {CPU}"),
        ([(AZURE, {}), CPU], f"{AZURE} does not take the GRU node"),
    ],
)
def test_a_provider_that_never_ran_is_undecided(providers, reason):
    report = replay_on(*providers)
    assert report.exit_code == 3 and not report.cases
    assert reason in report.to_dict()["undecided"][0]
    assert reason.split()[0] in str(report)


@pytest.mark.parametrize("providers", [[], [(CPU, {})], [CPU, AZURE]])
def test_the_report_names_the_provider_that_ran(providers):
    report = replay_on(*providers)
    assert report.passed and f"Every result came from {CPU}" in str(report)


def test_a_provider_that_fails_to_start_is_undecided(monkeypatch):
    create = onnxruntime.InferenceSession._create_inference_session

    def without_a_device(session, providers, *rest):
        if AZURE in providers:
            raise RuntimeError("no device")
        create(session, providers, *rest)

    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", without_a_device)
    report = replay_on(AZURE, CPU)
    assert report.exit_code == 3
    assert report.to_dict()["undecided"][0].endswith("its options: no device")


def test_a_provider_that_fails_in_a_run_is_not_replaced(monkeypatch):
    native, runs = onnxruntime.capi._pybind_state, []
    run = native.InferenceSession.run

    def failing_every_other_time(*arguments):
        runs.append(1)
        if len(runs) % 2:
            raise native.EPFail("device lost")
        return run(*arguments)

    monkeypatch.setattr(native.InferenceSession, "run", failing_every_other_time)
    assert "device lost" in replay_on(CPU).findings[0].message


def test_one_case_that_falls_back_leaves_the_run_undecided():
    ours, other = (seqparity.onnxruntime.kernel("gru", providers=[name]) for name in (CPU, AZURE))
    calls = []

    def mostly(case):
        if not all(np.isfinite(values).all() for values in case.tensors.values()):
            raise seqparity.Unsupported("it drops NaNs")
        calls.append(1)
        return (other if len(calls) == 2 else ours)(case)

    report = seqparity.fuzz(replace(ours, function=mostly), cases=40, limits=SMALL | USUAL, threads=1)
    assert report.exit_code == 3 and report.cases


@pytest.mark.parametrize("providers", [CPU, [[CPU, {}]], [3]])
def test_malformed_providers_are_refused(providers):
    with pytest.raises(seqparity.Error, match="must be a"):
        seqparity.onnxruntime.kernel("gru", providers=providers)
