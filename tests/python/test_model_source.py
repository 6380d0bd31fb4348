"""A model against what it was made from."""

import re

import numpy as np
import onnx
import pytest
import torch
from exports import change, export, insert_after, quantised, recurrent, set_attribute, stack

import seqparity


def explanations(report):
    return {finding.explanation for finding in report.findings if finding.severity == "failure"}


@pytest.mark.parametrize(
    "options",
    [
        {"layer": "GRU"},
        {"layer": "LSTM", "states": True, "batch_first": True},
        {"layer": "LSTM", "num_layers": 3, "bidirectional": False, "bias": False},
        {"layer": "RNN", "nonlinearity": "relu", "states": True},
        {"layer": "GRU", "num_layers": 1, "bidirectional": False, "states": True},
    ],
    ids=str,
)
def test_a_good_export_passes_against_its_module_and_its_state_dict(options):
    module, model = stack(**options)
    for source in (
        module,
        module.state_dict(),
        {"model": {f"a.b.{k}": v for k, v in module.state_dict().items()}},
    ):
        report = seqparity.check_model(model, source)
        assert report.passed, report
        assert all("matches the source" in line for line in report.to_dict()["summary"][: module.num_layers])
    assert ("conforms as a whole" in str(report)) == (module.num_layers > 1)


def test_the_default_exporter(tmp_path):
    module = torch.nn.LSTM(48, 48, num_layers=2).eval()
    torch.onnx.export(module, (torch.randn(4, 2, 48),), tmp_path / "model.onnx", verbose=False)
    assert (tmp_path / "model.onnx.data").exists()
    assert seqparity.check_model(tmp_path / "model.onnx", module).passed
    (tmp_path / "model.onnx.data").unlink()
    with pytest.raises(seqparity.Error, match=r"model\.onnx\.data"):
        seqparity.check_model(tmp_path / "model.onnx")


def tensors(slots, how):
    def damage(model):
        for slot in slots:
            change(model, recurrent(model)[1].input[slot], how)

    return damage


def between(*arguments, **attributes):
    return lambda model: insert_after(model, recurrent(model)[1].input[0], *arguments, **attributes)


def at_output(index, *arguments, **attributes):
    return lambda model: insert_after(model, model.graph.output[index].name, *arguments, **attributes)


def swap_first_gates(array):
    blocks = array.reshape(2, -1, 3, 12, array[0].size // (72 if array.ndim == 2 else 36))
    return blocks[:, :, [1, 0, 2]].reshape(array.shape)


def lose_transpose(model):
    set_attribute(
        next(node for node in model.graph.node if node.op_type == "Transpose"), "perm", [0, 1, 2, 3]
    )
    shape = next(node for node in model.graph.node if node.op_type == "Reshape")
    insert_after(model, shape.input[0], "Reshape", [5, 3, 2, 12])


def swap_initial_states(model):
    model.graph.node.insert(
        0, onnx.helper.make_node("Gather", [model.graph.input[1].name, "order"], ["swapped"])
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 3, 0, 1]), "order"))
    for node in model.graph.node[1:]:
        node.input[:] = ["swapped" if name == model.graph.input[1].name else name for name in node.input]


def drop_initial_states(model):
    for node in recurrent(model):
        node.input[5] = ""


def one_element(array):
    array[1, 30, 2] += 1e-5
    return array


SWAPPED = np.roll(np.arange(24), 12)
DAMAGE = {
    "attribute:linear_before_reset": lambda model: set_attribute(
        recurrent(model)[1], "linear_before_reset", 0
    ),
    "attribute:clip": lambda model: set_attribute(recurrent(model)[1], "clip", 50.0),
    "attribute:gate_activation": lambda model: set_attribute(
        recurrent(model)[1], "activations", ["HardSigmoid", "Tanh"] * 2
    ),
    "attribute:reverse": tensors([1, 2, 3], lambda array: array[::-1]),
    "gate_order": tensors([1, 2, 3], swap_first_gates),
    "lost:bias": tensors([3], np.zeros_like),
    "lost:bias of one half": tensors([3], lambda array: array * (np.arange(72) < 36)),
    "biases_swapped": tensors([3], lambda array: np.roll(array, 36, 1)),
    "rounded:float16": tensors([1, 2], np.float16),
    "rounded:bfloat16": tensors([2], lambda array: torch.tensor(array).bfloat16().float().numpy()),
    "rounded:int8": tensors([2], lambda a: np.round(a / abs(a).max() * 127) * abs(a).max() / 127),
    "transposed": tensors([2], lambda array: array.swapaxes(1, 2).reshape(array.shape)),
    "scale": tensors([1], lambda array: array * 1.001),
    "other_values": tensors([2], one_element),
    "halves_swapped": between("Gather", SWAPPED, axis=2),
    "half_repeated": between("Gather", np.arange(24) % 12, axis=2),
    "steps_reversed": between("Gather", np.arange(5)[::-1].copy(), axis=0),
    "wiring": between("Mul", np.float32(1.0001)),
    "transpose_lost": lose_transpose,
    "halves_swapped at the output": at_output(0, "Gather", SWAPPED, axis=2),
    "state_directions_swapped": at_output(1, "Gather", [1, 0, 3, 2]),
    "state_layers_swapped": swap_initial_states,
    "state_ignored": drop_initial_states,
}


@pytest.fixture(scope="module")
def gru():
    return stack(states=True)


def copy_of(model):
    return onnx.load_model_from_string(model.SerializeToString())


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_caught_and_named(gru, kind):
    module, model = gru[0], copy_of(gru[1])
    DAMAGE[kind](model)
    report = seqparity.check_model(model, module)
    assert report.exit_code == 1 and explanations(report) == {kind.split()[0]}, report
    assert report.findings[0].diagnosis in " ".join(report.to_dict()["summary"])


def test_an_onnx_source_shows_wiring_too(gru, tmp_path):
    onnx.save(gru[1], tmp_path / "source.onnx")
    assert seqparity.check_model(gru[1], tmp_path / "source.onnx").passed
    model = copy_of(gru[1])
    DAMAGE["halves_swapped"](model)
    assert explanations(seqparity.check_model(model, tmp_path / "source.onnx")) == {"halves_swapped"}


def test_only_a_gru_s_last_gate_tells_the_two_biases_apart():
    def merged(array):
        first, second = np.split(array, 2, 1)
        return np.hstack([first + second, 0 * second])

    for layer, found in (("LSTM", set()), ("GRU", {"biases_merged"})):
        module, model = stack(layer)
        tensors([3], merged)(model)
        assert explanations(seqparity.check_model(model, module)) == found


def test_lost_and_foreign_layers():
    module, model = stack(num_layers=1)
    deeper = module.state_dict() | {k: v for k, v in stack()[0].state_dict().items() if "_l1" in k}
    assert explanations(seqparity.check_model(model, deeper)) == {"lost:layer"}
    assert explanations(seqparity.check_model(model, torch.nn.GRU(10, 13))) == {"other_sizes"}
    assert explanations(seqparity.check_model(model, torch.nn.GRU(10, 12, bidirectional=True))) == {
        "other_values"
    }
    checkpoint = {"encoder": module.state_dict(), "decoder": torch.nn.LSTM(3, 4).state_dict()}
    assert "--prefix" in str(report := seqparity.check_model(model, checkpoint)) and report.exit_code == 3
    assert seqparity.check_model(model, checkpoint, prefix="encoder").passed


@pytest.mark.parametrize("shape", [(5, 3, 10), (1, 7, 10)])
def test_a_lost_batch_first(shape):
    module = stack()[0]
    model = export(module, torch.randn(shape))
    module.batch_first = True
    assert explanations(seqparity.check_model(model, module)) == {"axes_swapped"}


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(30, 8), torch.nn.Linear(12, 3)
        self.lstm = torch.nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True)

    def forward(self, tokens, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(self.embedding(tokens), lengths, True)
        return self.head(torch.nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0])


def test_a_stack_inside_a_model_with_lengths_and_a_sample():
    module, sample = Tagger(), (torch.randint(30, (3, 7)), torch.tensor([7, 4, 2]))
    axes = {"tokens": {0: "N", 1: "T"}, "lengths": {0: "N"}}
    model = export(module, *sample, input_names=list(axes), dynamic_axes=axes)
    for source in (module, module.lstm):
        report = seqparity.check_model(model, source, inputs=sample)
        assert report.passed and "on the sample" in str(report) and "1 MatMul" in str(report), report
    with pytest.raises(seqparity.Error, match="the model's inputs are tokens, lengths"):
        seqparity.check_model(model, inputs={"x": sample[0]})
    between("Gather", np.roll(np.arange(12), 6), axis=2)(model)
    assert explanations(seqparity.check_model(model, module)) == {"halves_swapped"}


class Flipped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(4, 5)

    def forward(self, x):
        return self.gru(x.flip(0))[0].flip(0)


def test_a_module_may_rearrange_on_purpose_but_its_weights_cannot_say_so():
    module = Flipped()
    model = export(module, torch.randn(6, 2, 4))
    assert seqparity.check_model(model, module).passed
    assert seqparity.check_model(model, module.state_dict()).exit_code == 3


class Around(torch.nn.Module):
    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def forward(self, *inputs):
        return self.function(self.inner, *inputs)


def ragged(gru, x, lengths, unsorts=True):
    packed = gru(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))[0]
    rows = torch.nn.utils.rnn.pad_packed_sequence(packed)[0]
    return rows if unsorts else rows[:, lengths.argsort(descending=True)]


def plain(gru, x):
    return gru(x)[0]


#: What the source does, and what was exported instead.
OTHER_USES = {
    "transposed": (lambda gru, x: gru(x.transpose(0, 1))[0].transpose(0, 1), plain),
    "learnt state lost": (lambda gru, x: gru(x, torch.ones(1, 3, 8))[0], plain),
    "lengths lost": (ragged, lambda gru, x, lengths: gru(x)[0] + 0 * lengths[0]),
    "order not restored": (ragged, lambda *arguments: ragged(*arguments, unsorts=False)),
    "reversed before a head": (lambda gru, x: gru(x)[0].sin(), lambda gru, x: gru(x.flip(0))[0].sin()),
    "half the output": (None, lambda gru, x: gru(x)[0][..., :4]),
    "first step dropped": (None, lambda gru, x: gru(x[1:])),
    "applied twice": (None, lambda gru, x: gru(gru(x)[0])),
}


@pytest.mark.parametrize("kind", OTHER_USES)
def test_the_right_layer_used_otherwise_never_passes(kind, tmp_path):
    torch.manual_seed(1)
    gru, (right, wrong) = torch.nn.GRU(8, 8), OTHER_USES[kind]
    inputs = [torch.randn(5, 3, 8), torch.tensor([2, 5, 3])][: 1 + (right is ragged)]
    source = Around(gru, right) if right else gru
    onnx.save(export(source, *inputs), tmp_path / "good.onnx")
    model = export(Around(gru, wrong), *inputs)
    for each in (source.train(), tmp_path / "good.onnx"):
        assert "roughly those" in str(report := seqparity.check_model(tmp_path / "good.onnx", each))
        assert report.passed, report
        assert not seqparity.check_model(model, each).passed
    assert source.training


def test_a_prefix_names_the_module_that_was_exported():
    encoder = Around(torch.nn.GRU(8, 8, bidirectional=True), lambda gru, x: sum(gru(x)[0].chunk(2, 2)))
    whole = Around(encoder, lambda inner, x: inner(x) + 1)
    assert seqparity.check_model(export(encoder, torch.randn(5, 3, 8)), whole, prefix="inner").passed


@pytest.mark.parametrize("in_float16", [False, True])
def test_states_are_told_apart_by_their_names_and_through_casts(in_float16):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    lstm = stack("LSTM", width=64, bidirectional=False)[0]
    lstm.weight_hh_l0.data[0, 0] = 1e-12
    inputs = torch.randn(5, 16, 10), *torch.randn(2, 2, 16, 64)
    for names, found in ((["x", "c0", "h0"], set()), (["x", "h0", "c0"], {"states_swapped"})):
        model = export(Around(lstm, lambda lstm, x, c, h: lstm(x, (h, c))), *inputs, input_names=names)
        model = convert_float_to_float16(model, keep_io_types=True) if in_float16 else model
        report = seqparity.check_model(model, lstm, seed=2)
        assert explanations(report) == found and report.passed == (not found), report


def test_a_sample_must_be_finite(gru):
    with pytest.raises(seqparity.Error, match="must be finite"):
        seqparity.check_model(gru[1], inputs=(np.full((5, 3, 10), np.nan), np.zeros((4, 3, 12))))


def test_a_model_in_float16_may_round_its_weights():
    module, _ = stack("LSTM")
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    report = seqparity.check_model(export(module.half(), torch.randn(5, 3, 10).half()), state)
    assert report.passed, report


@pytest.mark.parametrize(
    "options",
    [{"reduce_range": True}, {"per_channel": True, "reduce_range": True}],
    ids=str,
)
def test_a_quantised_lstm_passes_until_a_scale_is_off(tmp_path, options):
    module, model = stack("LSTM", width=32)
    model = quantised(model, tmp_path, **options)
    report = seqparity.check_model(model, module)
    assert report.passed and report.to_dict()["backends"][0]["rows"][0]["contract"].startswith("int8-dynamic")

    def off(scales):
        scales.flat[0] *= 1.1
        return scales

    change(model, recurrent(model)[1].input[10], off)
    report = seqparity.check_model(model, tmp_path / "float.onnx")
    assert explanations(report) == {"scale"}, report
    assert abs(float(re.search(r"it is (\S+) times", report.findings[0].diagnosis)[1]) - 1.1) < 0.01


def test_with_all_8_bits_it_passes_or_the_processor_s_saturation_is_named(tmp_path):
    module, model = stack("LSTM", width=32)
    report = seqparity.check_model(quantised(model, tmp_path), module)
    assert report.passed or explanations(report) == {"known:saturation"}, report
    assert "can meet a known fault" in str(report)
