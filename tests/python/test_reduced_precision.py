"""Fixed-point states, dynamic quantisation and 16-bit PyTorch; and the limits that such kernels need."""

import re
import warnings

import numpy as np
import pytest
import torch

import seqparity

KERAS = {
    "convention": "keras",
    "dtype": "float32",
    "without": ["bias"],
    "backward": False,
    "quick": True,
    "limits": {"max_width": 40, "max_steps": 40},
}


def gru(weights=None, grid=lambda x: x, tanh=np.tanh):
    def kernel(case):
        t = case.tensors | (weights or {})
        x, recurrent = t["inputs"], t["recurrent_kernel"]
        h = grid(t.get("initial_h", np.zeros((len(x), len(recurrent)), np.float32)))
        rows = np.zeros((*x.shape[:2], len(recurrent)), np.float32)
        for step in range(x.shape[1]):
            (xz, xr, xn), (hz, hr, hn) = (
                np.split(x[:, step] @ t["kernel"], 3, 1),
                np.split(h @ recurrent, 3, 1),
            )
            z, r = 1 / (1 + np.exp(-xz - hz)), 1 / (1 + np.exp(-xr - hr))
            h = np.where(step < t["lengths"][:, None], grid(z * h + (1 - z) * tanh(xn + r * hn)), h)
            rows[:, step] = h
        return {"outputs": rows, "final_h": h}

    return kernel


def contract_named_in(report):
    assert report.exit_code == 1
    return re.search(r"meets ([^\s;]+)", report.findings[0].diagnosis)[1]


@pytest.mark.parametrize("rounding", [np.round, np.floor])
def test_a_fixed_point_state_is_told_its_grid_and_held_to_it(rounding):
    kernel = gru(grid=lambda x: rounding(x * 2**14) / 2**14)
    assert contract_named_in(seqparity.check(kernel, "gru", **KERAS)) == "float32:grid=2^-14"
    assert seqparity.check(kernel, "gru", contract="float32:grid=2^-14", **KERAS).passed
    assert seqparity.check(kernel, "gru", contract="float32:grid=2^-17", **KERAS).exit_code == 1


@pytest.mark.parametrize("error", [1.2e-5, 2e-4])
def test_an_activation_s_error_is_measured(error):
    kernel = gru(tanh=lambda x: np.tanh(x) + np.float32(error) * np.sin(40 * np.tanh(x)))
    report = seqparity.check(kernel, "gru", **KERAS)
    assert error / 2 < float(re.search(r"by about (\S+):", report.findings[0].diagnosis)[1]) < 1.3 * error
    assert seqparity.check(kernel, "gru", contract=contract_named_in(report), **KERAS).passed


def quantised(module):
    with warnings.catch_warnings(action="ignore"):
        return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(module))[0]


@pytest.mark.parametrize("layer", ["GRU", "LSTM"])
def test_pytorch_s_dynamic_quantisation(layer):
    torch.manual_seed(1)
    module, x = getattr(torch.nn, layer)(16, 24), torch.randn(6, 3, 16)
    report = seqparity.check(quantised(module), quick=True, limits={"max_width": 40, "max_steps": 40})
    assert report.passed, report
    case = seqparity.Case(layer.lower(), {"input": x} | module.state_dict(), convention="pytorch")
    output = quantised(module)(x)[0]
    assert contract_named_in(seqparity.judge(case, {"output": output})) == "int8-dynamic"
    assert seqparity.judge(case, {"output": output}, contract="int8-dynamic").passed
    assert seqparity.judge(case, {"output": 1.3 * output}, contract="int8-dynamic").exit_code == 1


def test_stock_16_bit_modules_get_the_eager_contract():
    report = seqparity.fuzz(torch.nn.GRU(2, 2).bfloat16(), cases=60)
    assert report.passed and [row["contract"] for row in report.to_dict()["backends"][0]["rows"]] == [
        "bfloat16-eager"
    ]


def test_fixed_weights():
    draw = np.random.default_rng(0).standard_normal
    weights = {"kernel": 0.3 * draw((5, 24), np.float32), "recurrent_kernel": 0.3 * draw((8, 24), np.float32)}
    case = seqparity.Case("gru", weights | {"inputs": np.zeros((1, 1, 5), np.float32)}, convention="keras")
    options = KERAS | {"limits": {"fixed_weights": True, "max_steps": 40}}
    assert seqparity.check(gru(weights), "gru", weights=case, **options).passed
    wrong = gru(weights | {"recurrent_kernel": 1.001 * weights["recurrent_kernel"]})
    report = seqparity.check(wrong, "gru", weights=case, **options)
    assert (
        report.exit_code == 1
        and seqparity.replay(
            gru(weights),
            report.findings[0].case,
            convention="keras",
            without=["bias"],
            limits=options["limits"],
        ).passed
    )
    with pytest.raises(seqparity.Error, match="fixed weights"):
        seqparity.check(gru(weights), "gru", **options)


def test_finite_inputs():
    def strict(case):
        assert all(np.isfinite(array).all() for array in case.tensors.values())
        return gru()(case)

    assert seqparity.check(strict, "gru", **KERAS).exit_code == 1
    report = seqparity.check(strict, "gru", **KERAS | {"limits": KERAS["limits"] | {"finite_inputs": True}})
    assert report.passed and "takes no NaN or infinity" in str(report)
