"""The plain RNN and the extras: their truth against PyTorch, and that they reach only those who name them."""

import numpy as np
import pytest
import torch
from onnx_cell import ACTIVATIONS, PLACES, all_limits, cell

import seqparity
import seqparity.pytorch

SMALL = {"max_steps": 12, "max_width": 17}
USUAL = {"identity", "sigmoid", "tanh", "relu"}


def assert_truth(case, result):
    truth = seqparity.run(case, "oracle")
    assert truth.keys() == result.keys()
    for name, values in truth.items():
        np.testing.assert_allclose(result[name].detach(), values, 1e-10, 1e-12, err_msg=name)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.RNN(3, 4),
        lambda: torch.nn.RNN(3, 4, nonlinearity="relu"),
        lambda: torch.nn.LSTM(3, 4, proj_size=2),
    ],
    ids=["tanh", "relu", "projection"],
)
def test_the_truth_is_pytorch_s(make):
    torch.manual_seed(1)
    module = make().double()
    (case,) = seqparity.pytorch.weights(module).values()
    shapes = {"input": (5, 2, 3), "h_0": (1, 2, module.proj_size or 4)}
    shapes |= {"c_0": (1, 2, 4)} if module.proj_size else {}
    inputs = {
        name: torch.randn(shape, dtype=torch.float64, requires_grad=True) for name, shape in shapes.items()
    }
    data, *states = inputs.values()
    output, finals = module(data, states if module.proj_size else states[0])
    result = dict(
        zip(["output", "h_n", "c_n"], [output, *(finals if module.proj_size else [finals])], strict=False)
    )
    upstream = {f"grad_{name}": torch.randn_like(values) for name, values in result.items()}
    torch.autograd.backward(list(result.values()), list(upstream.values()))
    inputs |= dict(module.named_parameters())
    result |= {f"grad_{name}": leaf.grad for name, leaf in inputs.items()}
    assert_truth(
        seqparity.Case(case.layer, inputs | upstream, convention="pytorch", **case.attributes), result
    )


def extras_of(layer):
    parameters = {
        "affine": 2,
        "scaled_tanh": 2,
        "hard_sigmoid": 2,
        "leaky_relu": 1,
        "thresholded_relu": 1,
        "elu": 1,
    }
    yield {"clip": 0.4}
    if layer == "lstm":
        yield {"input_forget": True}
        yield {"input_forget": True, "clip": 0.4, "reverse": True}
    for place in PLACES[layer]:
        for name in ACTIVATIONS:
            numbers = [(f"{place}_alpha", 0.3), (f"{place}_beta", 0.45)]
            yield {place: name, **dict(numbers[: parameters.get(name, 0)])}


@pytest.mark.parametrize("layer", PLACES)
def test_the_truth_of_each_extra_is_autograd_s(layer):
    random, rows = np.random.default_rng(1), 3 * {"rnn": 1, "gru": 3, "lstm": 4}[layer]
    shapes = {
        "X": (3, 2, 2),
        "W": (1, rows, 2),
        "R": (1, rows, 3),
        "B": (1, 2 * rows),
        "grad_Y": (3, 1, 2, 3),
    }
    shapes |= dict.fromkeys(["initial_h", "grad_Y_h"], (1, 2, 3))
    if layer == "lstm":
        shapes |= dict.fromkeys(["initial_c", "grad_Y_c"], (1, 2, 3)) | {"P": (1, 9)}
    for attributes in extras_of(layer):
        tensors = {name: random.uniform(-1, 1, shape) for name, shape in shapes.items()}
        case = seqparity.Case(layer, tensors, convention="onnx", **attributes)
        assert_truth(case, cell(case))


@pytest.mark.parametrize(
    ("layer", "contract"), [*((layer, "float32") for layer in PLACES), ("rnn", "float16-eager")]
)
def test_an_autograd_cell_with_every_extra_conforms(layer, contract):
    limits = all_limits(layer) | SMALL
    seqparity.assert_conforms(
        cell, layer, convention="onnx", contract=contract, limits=limits, backward=True, quick=True
    )


@pytest.mark.parametrize(("obeys", "status"), [(True, "conforms"), (False, "fails")])
def test_hard_sigmoid_s_parameters_are_checked(obeys, status):
    def gru(case):
        if not obeys:
            case.attributes |= {"gate_activation_alpha": 0.2, "gate_activation_beta": 0.5}
        return cell(case)

    limits = {
        "gate_activation": "hard_sigmoid",
        "gate_activation_alpha": "any",
        "gate_activation_beta": "any",
    }
    options = {"convention": "onnx", "dtype": "float32", "backward": False, "limits": limits | SMALL}
    assert seqparity.fuzz(gru, "gru", cases=20, **options).status == status


def cases_offered(layer, **options):
    seen = []

    def spy(case):
        seen.append(case)
        raise seqparity.Unsupported("only looking")

    seqparity.check(
        spy, layer, dtype="float32", quick=True, limits=SMALL | options.pop("limits", {}), **options
    )
    assert seen
    return seen


@pytest.mark.parametrize("convention", ["paddle", "pytorch"])
def test_extras_do_not_reach_a_kernel_that_names_none(convention):
    for case in cases_offered("lstm", convention=convention, limits={"activation": "any"}):
        assert list(case.attributes) == ["reverse", *PLACES["lstm"]]
        assert {case.attributes[place] for place in PLACES["lstm"]} <= USUAL
        assert not any("projection" in name or "_hr_" in name for name in [*case.tensors, *case.wanted])


def test_named_extras_come_as_floats_flags_and_none():
    limits = {
        "clip": [None, 0.5],
        "input_forget": "any",
        "activation": ["tanh", "elu"],
        "activation_alpha": "any",
    }
    seen = [case.attributes for case in cases_offered("lstm", limits=limits)]
    assert {attributes["clip"] for attributes in seen} == {None, 0.5}
    assert {attributes["input_forget"] for attributes in seen} == {False, True}
    assert {(a["activation"], type(a["activation_alpha"])) for a in seen} == {
        ("tanh", type(None)),
        ("elu", float),
    }
    assert not any("activation_beta" in attributes for attributes in seen)


@pytest.mark.parametrize(("entry", "present"), [("weight_hr_l0", {True}), ("weight_hr_l0?", {True, False})])
def test_takes_brings_a_tensor_and_its_gradient(entry, present):
    seen = cases_offered("lstm", convention="pytorch", takes=[entry])
    assert {"weight_hr_l0" in case.tensors for case in seen} == present
    assert any("grad_weight_hr_l0" in case.wanted for case in seen)


def test_takes_must_name_an_extra_tensor():
    with pytest.raises(seqparity.Error, match="paddle convention are: projection_weight"):
        seqparity.check(seqparity.run, "lstm", takes=["weight_hr_l0"])


def test_a_case_keeps_the_extras_that_it_has(gru_tensors, tmp_path):
    case = seqparity.Case("gru", gru_tensors, clip=np.float32(0.1), activation="Elu", activation_alpha=2)
    case.save(tmp_path / "case.json")
    loaded = seqparity.Case.load(tmp_path / "case.json")
    assert loaded.attributes == case.attributes
    assert (loaded.attributes["clip"], loaded.attributes["activation_alpha"]) == (float(np.float32(0.1)), 2.0)
    loaded.attributes["clip"] = None
    loaded.save(tmp_path / "case.json")
    assert "clip" not in seqparity.Case.load(tmp_path / "case.json").attributes
    assert "does not declare clip=" in next(
        iter(seqparity.replay(seqparity.run, case, limits={"activation": "elu"}).skipped)
    )


def test_a_model_s_rnn_reaches_only_those_who_name_it():
    model = torch.nn.ModuleDict({"a": torch.nn.GRU(2, 3), "b": torch.nn.RNN(3, 3)})
    assert list(seqparity.pytorch.weights(model)) == ["a_l0"]
    assert list(seqparity.pytorch.weights(model, ["gru", "rnn"])) == ["a_l0", "b_l0"]
    assert {case.layer for case in cases_offered(None, weights=model)} == {"gru"}
    assert {case.layer for case in cases_offered("rnn", weights=model)} == {"rnn"}
    with pytest.raises(seqparity.Error, match='layer="rnn"'):
        seqparity.check(seqparity.run, weights=model["b"])
