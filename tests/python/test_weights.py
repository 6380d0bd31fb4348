"""Weights from whatever holds them."""

import os

import numpy as np
import pytest
import safetensors.torch
import torch

import seqparity
from seqparity import _weights


@pytest.fixture
def module():
    return torch.nn.ModuleDict(
        {"rnn": torch.nn.LSTM(3, 4, 2, bidirectional=True), "head": torch.nn.Linear(8, 2)}
    )


SAVERS = {
    "a.safetensors": lambda state, path: safetensors.torch.save_file(state, path, {"format": "pt"}),
    "a.npz": lambda state, path: np.savez(path, **state),
    "a.PT": torch.save,
    "pytorch_model.bin": torch.save,
    "old.pth": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, case in expected.items():
        assert found[name].attributes == case.attributes and found[name].dtype == case.dtype
        assert all(np.array_equal(found[name].tensors[key], array) for key, array in case.tensors.items())


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_gives_what_its_module_does(module, tmp_path, name):
    SAVERS[name](module.state_dict(), tmp_path / name)
    for whole in (False, True):
        assert_same(
            _weights.load(tmp_path / name, whole=whole), seqparity.pytorch.weights(module, whole=whole)
        )
    os.truncate(tmp_path / name, os.path.getsize(tmp_path / name) - 100)
    with pytest.raises(seqparity.Error, match=name):
        _weights.load(tmp_path / name)


def test_bfloat16_and_views(module, tmp_path):
    state = module.state_dict()
    state["rnn.weight_hh_l0"] = torch.cat([torch.ones(4, 1), state["rnn.weight_hh_l0"].T], 1)[:, 1:].T
    SAVERS["old.pth"](state, tmp_path / "old.pth")
    assert_same(_weights.load(tmp_path / "old.pth"), seqparity.pytorch.weights(module))
    SAVERS["a.safetensors"](module.bfloat16().state_dict(), tmp_path / "a.safetensors")
    assert_same(_weights.load(tmp_path / "a.safetensors"), seqparity.pytorch.weights(module))


@pytest.mark.parametrize("name", ["a.PT", "old.pth"])
def test_a_pickle_s_code_never_runs(module, tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    SAVERS[name](module.state_dict() | {"extra": MakesAFolder()}, tmp_path / name)
    with pytest.raises(seqparity.Error, match="save only the weights"):
        seqparity.check("cpu", weights=tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_what_a_state_dict_cannot_give_is_named():
    normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.GRU(3, 4), "weight_hh_l0")
    with pytest.raises(seqparity.Error, match="pass that module"):
        _weights.load(normed.state_dict())
    with pytest.raises(seqparity.Error, match="has no GRU or LSTM or RNN"):
        _weights.load(torch.nn.Linear(2, 2).state_dict())


def test_keras(tmp_path):
    import keras

    layers = [
        keras.layers.Bidirectional(keras.layers.GRU(4, return_sequences=True), name="both"),
        keras.layers.LSTM(5, name="last", recurrent_activation="hard_sigmoid"),
    ]
    model = keras.Sequential([keras.Input((None, 3)), *layers])
    model.save(tmp_path / "model.keras")
    cases = _weights.load(tmp_path / "model.keras")
    assert_same(cases, _weights.load(model))
    assert {name: case.attributes["reverse"] for name, case in cases.items()} == {
        "both": False,
        "both_reverse": True,
        "last": False,
    }
    x = np.random.default_rng(1).normal(size=(2, 6, 8)).astype(np.float32)
    case = seqparity.Case(
        "lstm",
        cases["last"].tensors | {"inputs": x, "lengths": None},
        convention="keras",
        **cases["last"].attributes,
    )
    assert seqparity.judge(case, {"final_h": layers[1](x)}).passed
