import functools

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from torch.nn.utils import rnn

import seqparity
import seqparity.pytorch


def trained_once(module, lengths, **settings):
    """A case of the module on ragged random data, and PyTorch's result."""
    data = torch.randn(max(lengths), len(lengths), module.input_size, requires_grad=True)
    packed, final = module(rnn.pack_padded_sequence(data, torch.tensor(lengths), enforce_sorted=False))
    output = rnn.pad_packed_sequence(packed)[0]
    upstream = torch.randn_like(output)
    output.backward(upstream)
    result = dict(zip(["h_n", "c_n"], final if isinstance(final, tuple) else [final], strict=False))
    result |= {"output": output, "grad_input": data.grad}
    result |= {f"grad_{name}": weight.grad for name, weight in module.named_parameters()}
    tensors = {"input": data, "lengths": np.array(lengths), "grad_output": upstream} | module.state_dict()
    return seqparity.Case(type(module).__name__, tensors, convention="pytorch", **settings), result


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.GRU(7, 24),
        lambda: torch.nn.LSTM(7, 12, num_layers=3),
        lambda: torch.nn.LSTM(7, 12, num_layers=2, bidirectional=True, proj_size=5),
        lambda: torch.nn.RNN(7, 12, num_layers=2, bidirectional=True, bias=False),
    ],
)
def test_long_gradients_are_decided(make):
    case, result = trained_once(make(), [31, 70, 8])
    report = seqparity.judge(case, result)
    assert report.passed
    tensors = report.to_dict()["backends"][0]["rows"][0]["tensors"]
    assert tensors["grad_input"]["by_sensitivity"] == 1
    assert max(tensor["resolution"] for tensor in tensors.values()) < 1e-3
    for factor, statuses in [(0, [1]), (1.02, [1]), (1.001, [1, 3])]:
        wrong = result | {"grad_weight_hh_l0": result["grad_weight_hh_l0"] * factor}
        assert seqparity.judge(case, wrong).exit_code in statuses


@pytest.mark.parametrize("name", ["grad_bias_ih_l1", "grad_bias_hh_l1"])
def test_neither_bias_gradient_hides_behind_the_other(name):
    case, result = trained_once(torch.nn.LSTM(5, 8, num_layers=2), [40])
    assert not seqparity.judge(case, result | {name: result[name] * 1.001}).passed


def test_a_final_state_alone_is_decided():
    case, result = trained_once(torch.nn.GRU(5, 32), [200])
    case.wanted = ["h_n"]
    assert [seqparity.judge(case, {"h_n": result["h_n"] * factor}).exit_code for factor in (1, 1.02)] == [
        0,
        1,
    ]


def test_a_finding_names_the_wiring_or_the_part():
    case, result = trained_once(torch.nn.LSTM(5, 8, num_layers=2, bidirectional=True), [9, 4])
    [finding] = seqparity.judge(case, result | {"c_n": result["c_n"][[1, 0, 3, 2]]}).findings
    assert finding.explanation == "state_directions_swapped"
    result["h_n"].data[3] *= 0.9
    [finding] = seqparity.judge(case, result).findings
    assert "layer 1, reverse" in finding.diagnosis


@pytest.mark.parametrize("backend", ["cpu", "reference", "oracle"])
@pytest.mark.parametrize("suffix", [".safetensors", ".json"])
def test_a_saved_network_runs(backend, suffix, tmp_path):
    case, result = trained_once(torch.nn.GRU(3, 4, num_layers=2, bidirectional=True), [2, 5])
    case.save(tmp_path / f"case{suffix}")
    loaded = seqparity.Case.load(tmp_path / f"case{suffix}")
    assert (loaded.attributes["num_layers"], loaded.attributes["bidirectional"]) == (2, True)
    assert all(np.array_equal(loaded.tensors[name], values) for name, values in case.tensors.items())
    ours = seqparity.run(loaded, backend)
    assert ours.keys() == result.keys()
    for name, values in result.items():
        np.testing.assert_allclose(ours[name], values.detach(), atol=1e-5)


def test_onnx_runtime_s_stack_is_judged_in_onnx_s_terms():
    random = np.random.default_rng(1)
    rows = random.normal(size=(30, 3, 4)).astype(np.float32)
    tensors, result = {"X": rows, "sequence_lens": np.array([30, 11, 20], np.int32)}, {}
    for suffix in ["", "_l1"]:
        shapes = {"W": (2, 24, rows.shape[2]), "R": (2, 24, 6), "B": (2, 48), "sequence_lens": None}
        shapes |= {"initial_h": (2, 3, 6), "initial_c": (2, 3, 6), "P": (2, 18)}
        own = {
            name: random.uniform(-0.4, 0.4, shape).astype(np.float32)
            for name, shape in shapes.items()
            if shape
        }
        feed = {"X": rows, "sequence_lens": tensors["sequence_lens"]} | own
        names = ["Y", "Y_h", "Y_c"]
        node = helper.make_node("LSTM", ["X", *shapes], names, hidden_size=6, direction="bidirectional")
        given = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in feed.items()
        ]
        wanted = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph([node], "layer", given, wanted)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
        output, hidden, cell = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
        tensors |= {name + suffix: values for name, values in own.items()}
        result |= {"Y": output, "Y_h" + suffix: hidden, "Y_c" + suffix: cell}
        rows = output.transpose(0, 2, 1, 3).reshape(30, 3, 12)
    case = seqparity.Case("lstm", tensors, convention="onnx")
    assert seqparity.judge(case, result).passed
    [finding] = seqparity.judge(case, result | {"Y": output[:, ::-1]}).findings
    assert finding.explanation == "halves_swapped"


def test_keras_s_names_take_the_same_suffixes():
    module = torch.nn.LSTM(3, 5, num_layers=2, bidirectional=True, batch_first=True)
    data, weights = torch.randn(2, 20, 3), module.state_dict()
    output, (hidden, _) = module(data)
    tensors, result = {"inputs": data}, {"outputs": output}
    for part, suffix in enumerate(["_l0", "_l0_reverse", "_l1", "_l1_reverse"]):
        tensors[f"kernel{suffix}"] = weights[f"weight_ih{suffix}"].T
        tensors[f"recurrent_kernel{suffix}"] = weights[f"weight_hh{suffix}"].T
        tensors[f"bias{suffix}"] = weights[f"bias_ih{suffix}"] + weights[f"bias_hh{suffix}"]
        result[f"final_h{suffix}"] = hidden[part]
    assert seqparity.judge(seqparity.Case("lstm", tensors, convention="keras"), result).passed


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"weight_hh_l1": None}, {}, "weight_hh_l1 is missing"),
        ({"weight_hh_l1": torch.zeros(24, 8)}, {}, "weight_hh_l1 is 24 x 8, but must be 12 x 4"),
        ({"weight_hh_l99": torch.zeros(12, 4)}, {}, "at most 16 layers"),
        ({}, {"num_layers": 3}, "_l2 is missing"),
        ({}, {"dropout": 1.5}, "dropout must be at least 0 and below 1"),
    ],
)
def test_a_malformed_network_is_told_why(change, settings, message):
    tensors = {"input": torch.zeros(2, 1, 3)} | torch.nn.GRU(3, 4, num_layers=2).state_dict() | change
    with pytest.raises(seqparity.Error, match=message):
        seqparity.Case("gru", tensors, convention="pytorch", **settings)


@pytest.mark.parametrize("limits", [{}, {"num_layers": [1, 2], "bidirectional": "any"}])
def test_a_function_gets_networks_only_if_it_declares_them(limits):
    seen = set()

    def kernel(case):
        seen.add((case.attributes.get("num_layers", 1), case.attributes.get("bidirectional", False)))
        return seqparity.run(case)

    assert seqparity.fuzz(
        kernel, "rnn", dtype="float32", convention="pytorch", limits=limits, cases=80
    ).passed
    assert seen == ({(1, False), (1, True), (2, False), (2, True)} if limits else {(1, False)})


def test_declared_networks_cannot_all_be_declined():
    def kernel(case):
        if case.attributes["num_layers"] > 1:
            raise seqparity.Unsupported("one layer only")
        return seqparity.run(case)

    report = seqparity.fuzz(kernel, "rnn", dtype="float32", limits={"num_layers": "any"}, cases=40)
    assert report.exit_code == 3
    assert "several layers" in str(report)


class LayerByLayer(torch.nn.RNN):
    between = staticmethod(torch.nn.functional.dropout)

    def forward(self, rows, state=None):
        sides, finals = 1 + self.bidirectional, []
        if state is None:
            state = rows.new_zeros(self.num_layers * sides, rows.shape[1], self.hidden_size)
        for layer, start in enumerate(state.split(sides)):
            rows = self.between(rows, self.dropout, self.training) if layer else rows
            own = [weight for part in self.all_weights[layer * sides :][:sides] for weight in part]
            rows, final = torch.rnn_tanh(rows, start, own, self.bias, 1, 0.0, True, self.bidirectional, False)
            finals.append(final)
        return rows, torch.cat(finals)


def unmasked_gradient(rows, rate, training):
    return torch.nn.functional.dropout(rows, rate, training).detach() + (rows - rows.detach())


@pytest.mark.parametrize(
    ("between", "explanation"),
    [
        (torch.nn.functional.dropout, None),
        (unmasked_gradient, "dropout_gradient"),
        (lambda rows, rate, training: torch.nn.functional.dropout(rows, rate), "dropout_in_inference"),
        (lambda rows, rate, training: rows, "ignored:dropout"),
        (lambda rows, *more: torch.nn.functional.dropout(rows, *more).detach(), "gradient_stops"),
    ],
)
@pytest.mark.parametrize("rebuilt", [True, False])
def test_a_module_s_stack_is_really_run(between, explanation, rebuilt):
    module = type("Stack", (LayerByLayer,), {"between": staticmethod(between)} if rebuilt else {})(
        3, 4, 2, dropout=0.5
    )
    if not rebuilt:
        module.between = lambda *arguments: between(*arguments)
    kernel = seqparity.pytorch.kernel(module, packed=False)
    assert kernel.limits["num_layers"] == ([1, 2, 3, 4] if rebuilt else [2])
    report = seqparity.check(
        kernel, quick=True, dtype="float32", limits={"max_width": 9, "max_steps": 12, "max_sequences": 4}
    )
    assert report.exit_code == (explanation is not None)
    assert [finding.explanation for finding in report.findings] == [explanation] * (explanation is not None)


def small_check(module):
    limits = {"max_width": 9, "max_steps": 12, "max_sequences": 4}
    kernel = seqparity.pytorch.kernel(module, packed=False)
    return seqparity.check(kernel, quick=True, dtype="float32", limits=limits)


class Altered(torch.nn.RNN):
    def __init__(self, *sizes, change=None, gain=None, **keywords):
        super().__init__(*sizes, **keywords)
        self._change = change
        self.gain = gain and torch.nn.Parameter(torch.tensor(gain))

    def forward(self, rows, state=None):
        rows, final = super().forward(rows, state)
        rows = rows if self.gain is None else rows * self.gain
        return (self._change(self, rows) if self._change else rows), final


def negated_reverse(module, rows):
    return torch.cat([rows[..., : module.hidden_size], -rows[..., module.hidden_size :]], 2)


def dropped(module, rows):
    return torch.nn.functional.dropout(rows, module.dropout, module.training)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Altered(3, 4, num_layers=2, gain=2.0),
        lambda: Altered(3, 4, num_layers=2, bidirectional=True, change=negated_reverse),
        lambda: lambda *sizes: Altered(*sizes, bidirectional=True, change=negated_reverse),
    ],
)
def test_what_a_rebuilt_module_would_lack_is_checked(make):
    assert small_check(make()).exit_code == 1


def test_dropout_after_the_last_layer_is_found():
    [finding] = small_check(Altered(3, 4, num_layers=2, dropout=0.3, change=dropped)).findings
    assert finding.explanation == "dropout_misplaced"


@pytest.mark.parametrize(
    "factory",
    [
        functools.partial(torch.nn.RNN, num_layers=2, bidirectional=True),
        lambda columns, width, num_layers=2: torch.nn.RNN(columns, width, num_layers, bidirectional=True),
        lambda columns, width, **ignored: torch.nn.GRU(columns, width, 2, dropout=0.25),
    ],
)
def test_a_function_gets_only_the_stacks_that_it_makes(factory):
    report = small_check(factory)
    assert report.passed, str(report)


def test_a_relu_lstm_conforms():
    limits = {"activation": "relu", "state_activation": "relu"}
    report = seqparity.check(
        seqparity.run, "lstm", convention="keras", dtype="float32", limits=limits, quick=True
    )
    assert report.passed


def saturated_gru():
    """Slopes that round to zero leave errors whose squares underflow."""
    rows = [[99.125, 98.375, 98.25], [101.125, 99.125, 101.75], [100.25, 101.5, 100.25]]
    tensors = {"input": rows, "gate_weight": [[0, 0]], "state_weight": [[1]], "grad_final_hidden": [[0.5]]}
    tensors = {name: np.array(values, np.float64) for name, values in tensors.items()}
    return seqparity.Case("gru", tensors | {"offsets": np.array([0, 3])})


def saturated_lstm():
    """A weight's gradient is the product of two values that are nothing but error."""
    zeros = [[0, 0, 0, 0]]
    tensors = dict.fromkeys(["input_weight", "weight", "weight_reverse"], zeros) | {
        "input": [[-800.125], [-800.25]],
        "input_weight_reverse": [[0.375, -0.375, -0.375, -0.125]],
        "grad_final_cell": [[0]],
        "grad_final_cell_reverse": [[-1]],
    }
    tensors = {name: np.array(values, np.float32) for name, values in tensors.items()}
    attributes = {"bidirectional": True, "activation": "sigmoid", "state_activation": "identity"}
    return seqparity.Case("lstm", tensors | {"offsets": np.array([0, 2])}, **attributes)


@pytest.mark.parametrize(
    ("kernel", "make"),
    [("correct/blend-from-candidate", saturated_gru), ("correct/paddle-activations", saturated_lstm)],
)
def test_saturated_gates_raise_no_alarm(kernel, make):
    report = seqparity.replay(kernel, make())
    assert not report.findings, str(report)
