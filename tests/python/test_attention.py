"""linear_attention in the onnx and fla conventions: its truth, its cases and its kernels."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from attention import delta_rule, fla_tensors, onnx_tensors
from onnx import helper
from onnx.reference import ReferenceEvaluator

import seqparity

ROOT = Path(__file__).resolve().parents[2]
LAYER = "linear_attention"
INPUTS = ("query", "key", "value", "past_state", "decay", "beta")
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}
SMALL = {"max_width": 8, "max_steps": 12, "max_sequences": 4}


def evaluated(tensors, **attributes):
    names = [name if name in tensors else "" for name in INPUTS]
    node = helper.make_node("LinearAttention", names, ["output", "present_state"], **attributes)
    return dict(zip(node.output, ReferenceEvaluator(node, opsets={"": 29}).run(None, tensors), strict=True))


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "values"), [(2, 2), (6, 2), (2, 6)])
@pytest.mark.parametrize("per_key", [False, True])
def test_the_truth_is_onnxs(rule, queries, values, per_key):
    tensors = onnx_tensors(queries, values, per_key=per_key)
    tensors = {n: a for n, a in tensors.items() if {"decay": "gated", "beta": "delta"}.get(n, "") in rule}
    attributes = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values * (values > 2)}
    attributes |= {"update_rule": rule, "scale": 0.75 * per_key, "chunk_size": 16}
    truth = seqparity.run(seqparity.Case(LAYER, tensors, convention="onnx", **attributes), "oracle")
    expected = evaluated(tensors, **attributes)
    assert truth.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(truth[name], array, rtol=0, atol=1e-6, strict=True)


@pytest.mark.parametrize("absent", [(), ("g",), ("beta",), ("g", "beta", "initial_state")])
@pytest.mark.parametrize(("normalize", "per_key"), [(False, False), (True, False), (True, True)])
def test_the_gradients_are_autograds(absent, normalize, per_key):
    drawn = fla_tensors(steps=6, sequences=3, per_key=per_key, dtype=np.float64)
    leaves = {
        name: torch.tensor(array, requires_grad=True) for name, array in drawn.items() if name not in absent
    }
    given = leaves | {"cu_seqlens": torch.tensor([0, 4, 4, 6], dtype=torch.int32)}
    outputs = dict(
        zip(("o", "final_state"), delta_rule(**given, use_qk_l2norm_in_kernel=normalize), strict=True)
    )
    upstream = {f"grad_{name}": torch.cos(3 * tensor.detach()) for name, tensor in outputs.items()}
    torch.autograd.backward(list(outputs.values()), list(upstream.values()))
    expected = outputs | {f"grad_{name}": leaf.grad for name, leaf in leaves.items()}

    case = seqparity.Case(LAYER, given | upstream, convention="fla", use_qk_l2norm_in_kernel=normalize)
    truth = seqparity.run(case, "oracle")
    assert truth.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_allclose(truth[name], tensor.detach().numpy(), rtol=0, atol=1e-13, strict=True)


def test_one_beta_stands_for_all_heads():
    tensors = onnx_tensors()
    tensors["beta"] = tensors["beta"][..., :1]
    case = seqparity.Case(LAYER, tensors, convention="onnx", **HEADS)
    assert seqparity.judge(case, evaluated(tensors, **HEADS)).passed


@pytest.mark.parametrize("file", ["case.json", "case.safetensors"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_case_is_saved_in_its_convention(tmp_path, file, dtype):
    packed = fla_tensors(sequences=2, per_key=True) | {"cu_seqlens": np.array([0, 2, 5])}
    rows = {name: array[0] for name, array in onnx_tensors().items() if name != "past_state"}
    for tensors, settings in [
        (packed, {"convention": "fla", "use_qk_l2norm_in_kernel": True, "scale": 0.5}),
        (fla_tensors(batch=2), {"convention": "fla"}),
        (onnx_tensors(6), {"convention": "onnx", **HEADS, "q_num_heads": 6}),
        (
            onnx_tensors(2, 4) | {"lengths": np.array([5, 5])},
            {"convention": "onnx", **HEADS, "v_num_heads": 4},
        ),
        (rows | {"offsets": np.array([0, 1, 5])}, {"convention": "onnx", **HEADS, "normalize": True}),
    ]:
        case = seqparity.Case(LAYER, tensors, dtype=dtype, **settings)
        case.save(tmp_path / file)
        loaded = seqparity.Case.load(tmp_path / file)
        assert settings.items() - loaded.attributes.items() == {("convention", settings["convention"])}
        assert loaded.tensors.keys() == tensors.keys() - {"lengths"}
        for name, array in loaded.tensors.items():
            np.testing.assert_array_equal(array, case.tensors[name], strict=True)
            assert array.shape == tensors[name].shape
        if file.endswith(".json"):
            assert json.loads((tmp_path / file).read_text())["attributes"].keys() == case.attributes.keys()


def test_padded_rows_are_not_steps():
    tensors = onnx_tensors()
    case = seqparity.Case(LAYER, tensors | {"lengths": [5, 2]}, convention="onnx", **HEADS)
    short = {name: array[1:] if name == "past_state" else array[1:, :2] for name, array in tensors.items()}
    final = seqparity.run(case, "reference")["present_state"]
    np.testing.assert_allclose(final[1:], evaluated(short, **HEADS)["present_state"], atol=1e-6)


@pytest.mark.parametrize("narrow", [("q", "k", "v"), ("q", "k", "v", "beta")])
def test_a_bfloat16_case_keeps_its_float32_tensors(narrow):
    drawn = {name: torch.tensor(array) for name, array in fla_tensors().items()}
    given = drawn | {name: drawn[name].bfloat16() for name in narrow}
    ours = {"q": "query", "k": "key", "v": "value", "g": "decay", "beta": "beta"}
    native = {ours[name]: given[name].reshape(5, -1) for name in ours}
    native |= {"initial_state": given["initial_state"].reshape(1, -1), "lengths": [5]}
    for tensors, settings in (
        (given, {"convention": "fla"}),
        (native, {"key_heads": 2, "values_per_key": 2}),
    ):
        case = seqparity.Case(LAYER, tensors, **settings)
        assert case.dtype == "bfloat16"
        for name in tensors.keys() - {"lengths"}:
            np.testing.assert_array_equal(case.tensors[name], tensors[name].float().numpy())


def test_mixed_activations_are_not_rounded_unasked():
    tensors = {name: torch.tensor(array) for name, array in fla_tensors().items()}
    with pytest.raises(seqparity.Error, match="v is float32"):
        seqparity.Case(LAYER, tensors | {name: tensors[name].bfloat16() for name in "qk"}, convention="fla")


def test_an_attribute_may_come_as_onnx_stores_it():
    case = seqparity.Case(LAYER, onnx_tensors(), convention="onnx", update_rule=b"gated_delta", **HEADS)
    assert case.attributes["update_rule"] == "gated_delta"


def test_the_values_gradient_alone_decides_nothing():
    tensors = fla_tensors()
    case = seqparity.Case(LAYER, tensors | {"grad_o": tensors["v"]}, convention="fla")
    result = seqparity.run(case, "reference")
    assert seqparity.judge(case, result).passed
    report = seqparity.judge(case, {name: result[name] for name in ("o", "grad_v")})
    assert report.exit_code == 3
    assert "needs grad_k, grad_q" in str(report)


def test_an_infinite_decay_is_named():
    tensors = fla_tensors()
    tensors["g"][0, 2] = -np.inf
    case = seqparity.Case(LAYER, tensors, convention="fla")
    report = seqparity.judge(case, seqparity.run(case, "reference"))
    assert report.exit_code == 3
    assert "decay holds a NaN or an infinity" in str(report)


def test_a_final_state_that_was_asked_for_must_come():
    def stateless(q, k, v, g, beta, cu_seqlens, output_final_state=False):
        return delta_rule(q, k, v, g, beta, cu_seqlens=cu_seqlens)[0], None

    report = seqparity.fuzz(seqparity.fla.kernel(stateless), cases=3, backward=False, limits=SMALL)
    assert report.status == "fails"
    assert "no final state" in report.findings[0].message


def test_a_state_in_16_bits_may_be_rounded_only_if_it_comes_so():
    tensors = {name: array.astype(ml_dtypes.bfloat16) for name, array in onnx_tensors().items()}
    tensors = {name: tensors[name][:, :2] for name in ("query", "key", "value")}
    case = seqparity.Case(LAYER, tensors, convention="onnx", **HEADS)
    result = evaluated(tensors, **HEADS, update_rule="linear")
    assert result["present_state"].dtype == ml_dtypes.bfloat16
    assert seqparity.judge(case, result).passed


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"v": np.zeros((1, 5, 3, 5))}, {}, "v is 1 x 5 x 3 x 5, .* multiple of 2, the number of heads in k"),
        ({"q": np.zeros((1, 5, 4, 3))}, {}, "q is 1 x 5 x 4 x 3, but must be 1 x 5 x 2 x 3"),
        ({"k": np.zeros((1, 5, 6))}, {}, "k needs 4 axes, but its shape is 1 x 5 x 6"),
        ({"g": np.zeros((1, 4, 5))}, {}, "g is 1 x 4 x 5, but must be 1 x 5 x 4"),
        ({"initial_state": np.zeros((1, 4, 5, 3))}, {}, "is 1 x 4 x 5 x 3, but must be 1 x 4 x 3 x 5"),
        ({"v": None}, {}, "v is missing"),
        ({"cu_seqlens": [0, 4]}, {}, "the sequences have 4 rows, but k is 1 x 5 x 2 x 3"),
        ({"cu_seqlens": [1, 5]}, {}, "cu_seqlens"),
        (fla_tensors(batch=2) | {"cu_seqlens": [0, 5, 10]}, {}, "with cu_seqlens, .* a batch of 1"),
        ({}, {"key_heads": 2}, "leave out key_heads: in this convention, the shapes tell it"),
        ({}, {"use_qk_l2norm": True}, "Known: .*use_qk_l2norm_in_kernel"),
        ({}, {"convention": "pytorch"}, "no pytorch convention; it has paddle .*, onnx, fla"),
    ],
)
def test_a_wrong_fla_case(changes, settings, message):
    with pytest.raises(seqparity.Error, match=message):
        seqparity.Case(LAYER, fla_tensors() | changes, dtype="float32", **{"convention": "fla"} | settings)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"q_num_heads": None}, "the attribute q_num_heads is missing"),
        ({}, {"q_num_heads": 3}, "q_num_heads must be a multiple of kv_num_heads, which is 2, but is 3"),
        ({}, {"kv_num_heads": 0}, "kv_num_heads must be a positive whole number"),
        ({}, {"q_num_heads": 4, "kv_num_heads": 4}, "key is 2 x 5 x 6, .* multiple of 4"),
        ({}, {"update_rule": "gated"}, "update_rule=gated takes no beta"),
        ({"decay": None}, {"update_rule": "gated_delta"}, "update_rule=gated_delta needs decay"),
        ({}, {"update_rule": "deltas"}, 'did you mean "delta"'),
        ({}, {"wanted": ["output", "states"]}, "the optional output states is not judged"),
        (
            {name: onnx_tensors()[name].astype(np.float16) for name in ("query", "key", "value", "beta")},
            {},
            "decay is float32, with values that float16 cannot hold, which is its type in the onnx",
        ),
    ],
)
def test_a_wrong_onnx_case(changes, settings, message):
    with pytest.raises(seqparity.Error, match=message):
        seqparity.Case(LAYER, onnx_tensors() | changes, convention="onnx", **HEADS | settings)


def test_a_result_is_spoken_of_in_its_convention():
    case = seqparity.Case(LAYER, onnx_tensors(), convention="onnx", **HEADS)
    result = evaluated(onnx_tensors(), **HEADS)
    (finding,) = seqparity.judge(case, result | {"present_state": result["present_state"] + 1}).findings
    assert finding.message.startswith("present_state at sequence")
    with pytest.raises(seqparity.Error, match="the optional output states is not judged"):
        seqparity.judge(case, result | {"states": np.zeros(3)})


def cases_given(**declarations):
    seen = []

    def kernel(case):
        seen.append(case)
        raise seqparity.Unsupported

    limits = SMALL | declarations.pop("limits", {})
    seqparity.fuzz(
        kernel, LAYER, cases=60, backward=False, limits=limits, **{"dtype": "float32"} | declarations
    )
    return seen


def test_heads_are_free_unless_they_are_limited():
    cases = cases_given(convention="onnx")
    attributes = [case.attributes for case in cases]
    assert all(own.keys() == {*HEADS, "v_num_heads", "update_rule", "scale"} for own in attributes)
    assert any(own["q_num_heads"] > own["kv_num_heads"] > 1 for own in attributes)
    assert any(own["v_num_heads"] > own["kv_num_heads"] > 1 for own in attributes)
    assert len({own["update_rule"] for own in attributes}) == 4
    assert any(c.tensors["decay"].shape[2] > 9 for c in cases if "decay" in c.tensors)
    assert not any("lengths" in case.tensors for case in cases)

    assert any(
        case.tensors["v"].shape[2] > case.tensors["k"].shape[2] for case in cases_given(convention="fla")
    )
    limits = {"key_heads": 5, "values_per_key": 1, "use_qk_l2norm_in_kernel": True, "equal_widths": True}
    cases = cases_given(convention="fla", takes=["g"], without=["beta"], limits=limits)
    assert cases
    for case in cases:
        assert case.attributes == {"scale": None, "use_qk_l2norm_in_kernel": True}
        assert case.tensors["v"].shape == case.tensors["k"].shape
        assert case.tensors["g"].shape[2:] == (5,)
        assert "beta" not in case.tensors


def test_onnx_kernels_get_onnxs_types():
    cases = cases_given(convention="onnx", dtype="float16", takes=["lengths", "decay", "beta"])
    assert cases
    for case in cases:
        types = {name: array.dtype.name for name, array in case.tensors.items()}
        assert types == dict.fromkeys(INPUTS, "float16") | {"past_state": "float32", "lengths": "int64"}


@pytest.mark.parametrize(
    ("layer", "declarations", "message"),
    [
        (
            "gru",
            {"convention": "fla"},
            "gru: this layer has no fla convention; it has paddle .*, onnx, pytorch",
        ),
        (LAYER, {"convention": "keras"}, "this layer has no keras convention"),
        (LAYER, {"convention": "fla", "limits": {"queries_per_key": 2}}, "has only queries_per_key=1"),
        (LAYER, {"convention": "fla", "without": ["cu_seqlens"]}, "name the layout batch_major"),
        (LAYER, {"limits": {"key_heads": 0}}, "key_heads must be a positive whole number"),
        (
            LAYER,
            {"convention": "onnx", "dtype": "float16", "without": ["past_state"]},
            "float32 initial state",
        ),
    ],
)
def test_a_wrong_declaration(layer, declarations, message):
    with pytest.raises(seqparity.Error, match=message):
        seqparity.check(lambda case: {}, layer, **declarations)


def test_a_bfloat16_function_with_flas_signature():
    def forgetful(q, k, v, g, beta, initial_state=None, cu_seqlens=None):
        return delta_rule(q, k, v, g, beta, cu_seqlens=cu_seqlens)

    options = {"cases": 25, "contract": "bfloat16:chunk=64", "limits": SMALL}
    report = seqparity.fuzz(seqparity.fla.kernel(delta_rule), **options)
    (row,) = report.to_dict()["backends"][0]["rows"]
    assert not report.findings
    assert row["dtype"] == "bfloat16"
    assert min(row[direction]["verdicts"]["pass"] for direction in ("forward", "backward")) >= 5
    report = seqparity.fuzz(seqparity.fla.kernel(forgetful), backward=False, **options)
    assert report.status == "fails"
    assert report.findings[0].message.startswith(("o at", "final_state at"))


@pytest.mark.parametrize(
    "operator", ["com.microsoft.LinearAttention", "LinearAttention", "com.microsoft.GatedDeltaNet"]
)
def test_onnx_runtimes_operators(operator):
    kernel = seqparity.onnxruntime.kernel(LAYER, operator=operator)
    report = seqparity.fuzz(
        kernel, cases=20, limits=SMALL | {"empty_sequences": False, "finite_inputs": True}
    )
    assert not report.findings
    assert report.to_dict()["backends"][0]["rows"][0]["forward"]["verdicts"]["pass"] >= 10


def test_a_plugin(tmp_path):
    (tmp_path / "seqparity").symlink_to(ROOT / "plugin")
    reports = {}
    for name, flags in {"right": [], "wrong": ["-DKEY_HEAD(h,heads,group)=((h)%(heads))"]}.items():
        source, library = ROOT / "tests/plugins/delta_rule.c", tmp_path / f"{name}.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-I{tmp_path}", *flags, source, "-lm", "-o", library], check=True
        )
        reports[name] = seqparity.fuzz(library, cases=40)
    assert reports["right"].passed
    assert reports["wrong"].status == "fails"
