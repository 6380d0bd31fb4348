import array
import pickle
import subprocess
import sys

import numpy as np
import pytest

import seqparity
from seqparity import Case


class OnlyDlpack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], strict=True)


def test_defaults_are_filled_in(gru_case):
    assert gru_case.dtype == "float32"
    assert gru_case.attributes == {
        "reverse": True,
        "origin_mode": False,
        "linear_before_reset": False,
        "gate_activation": "sigmoid",
        "activation": "tanh",
    }
    gradients = {f"grad_{name}" for name in ("input", "gate_weight", "state_weight", "bias", "h0")}
    assert set(gru_case.wanted) == {"hidden", "final_hidden"} | gradients


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: memoryview(read_only(a)),
        OnlyDlpack,
        lambda a: OnlyDlpack(read_only(a)),
        lambda a: OnlyDlpack(np.asfortranarray(a)),
    ],
)
def test_any_array_works_in_cases_and_results(form, gru_tensors, gru_case):
    case = Case("gru", {name: form(values) for name, values in gru_tensors.items()}, reverse=True)
    assert_same(case.tensors, gru_case.tensors)
    assert seqparity.judge(case, {name: form(values) for name, values in seqparity.run(case).items()}).passed


def test_lengths_and_lists(gru_tensors, gru_case):
    del gru_tensors["offsets"]
    tensors = {name: values.tolist() for name, values in gru_tensors.items()}
    case = Case("GRU", tensors | {"lengths": array.array("i", [2, 0, 4])}, dtype=np.float32)
    assert_same(case.tensors, gru_case.tensors)


@pytest.mark.parametrize("name", ["case.safetensors", "case.json"])
def test_files_round_trip(name, gru_case, tmp_path):
    gru_case.attributes["activation"] = "relu"
    gru_case.wanted = ["hidden", "grad_h0"]
    gru_case.save(tmp_path / name)
    loaded = pickle.loads(pickle.dumps(Case.load(tmp_path / name)))
    assert (loaded.attributes, loaded.wanted) == (gru_case.attributes, gru_case.wanted)
    assert_same(loaded.tensors, gru_case.tensors)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"input": np.zeros((6, 11), np.float32)}, {}, "input has 11 columns"),
        ({"bais": np.zeros(12, np.float32)}, {}, 'did you mean "bias"'),
        ({"bias": np.zeros(12)}, {}, "bias is float64"),
        ({"bias": np.zeros(12, complex)}, {}, "bias must be an array of integers or floats"),
        ({"bias": [[1], [2, 3]]}, {}, "bias must be an array"),
        ({"offsets": np.array([0, 3, 2, 6])}, {}, "offsets"),
        ({}, {"revers": True}, 'did you mean "reverse"'),
        ({}, {"activation": "gelu"}, "gelu"),
    ],
)
def test_bad_cases_name_the_cause(change, keywords, message, gru_tensors):
    with pytest.raises(seqparity.Error, match=message):
        Case("gru", gru_tensors | change, **keywords)


@pytest.mark.parametrize("backend", ["reference", "openblas", "cpu", "oracle"])
def test_backends_pass_the_judge(backend, gru_case):
    result = seqparity.run(gru_case, backend=backend, threads=2)
    assert sorted(result) == sorted(gru_case.wanted)
    assert seqparity.judge(gru_case, result).passed


def test_the_judge_names_a_wrong_element(gru_case):
    result = seqparity.run(gru_case)
    result["hidden"][2, 3] += 1e-4
    report = seqparity.judge(gru_case, result)
    assert (report.passed, bool(report), report.exit_code) == (False, False, 1)
    assert "hidden at sequence 2, step 3, column 3" in str(report)


def test_missing_gradients_are_undecided(gru_case):
    result = {"hidden": seqparity.run(gru_case)["hidden"]}
    assert seqparity.judge(gru_case, result).status == "undecided"
    assert seqparity.judge(gru_case, result, forward_only=True).passed
    assert not seqparity.judge(gru_case, {}, forward_only=True).passed


def test_bad_calls_name_the_cause(gru_case, tmp_path):
    with pytest.raises(seqparity.Error, match='did you mean "cpu"'):
        seqparity.run(gru_case, "cpuu")
    with pytest.raises(seqparity.Error, match="hidden"):
        seqparity.judge(gru_case, {"hidden": np.zeros((5, 4), np.float32)})
    with pytest.raises(seqparity.Error, match="absent"):
        Case.load(tmp_path / "absent")


def test_a_path_stands_for_its_case(gru_case, tmp_path):
    gru_case.save(path := tmp_path / "case.json")
    assert seqparity.judge(str(path), seqparity.run(path)).passed
    with pytest.raises(seqparity.Error, match="must be a Case or a file's path, but is dict"):
        seqparity.run(gru_case.tensors)


def test_adapters_are_imported_on_first_use():
    program = "import sys, seqparity; assert 'onnx' not in sys.modules; seqparity.onnx.kernel"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not hasattr(seqparity, "tensorflow")


def test_bfloat16_is_held_in_float32():
    case = Case("outer_product", {"left": [[1 + 2**-9]], "right": [[3.0]]}, dtype="bfloat16")
    assert case.tensors["left"].tolist() == [[1]]
    assert seqparity.judge(case, {"output": np.float32([[3]])}).passed
    assert not seqparity.judge(case, {"output": np.float32([[3.25]])}).passed
    with pytest.raises(seqparity.Unsupported, match="bfloat16"):
        seqparity.run(case)


def test_the_command_finds_its_golden_files():
    command = [sys.executable, "-m", "seqparity", "golden", "verify", "--backend", "reference"]
    assert "golden files intact" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("r.bin", np.float32([0.1, 123]).tobytes(), "raw numbers"),
        ("r.csv", b"0.5,1\n", "numbers as text"),
        ("r.pb", b"\x08\x02\x10\x01", "an ONNX tensor"),
        ("r.pt", b"\x80\x02\x8a\x0a", "a PyTorch file"),
        ("r.npz", b"PK\x03\x04", "unzip"),
    ],
)
def test_a_file_of_another_kind_is_told_how_to_convert(gru_case, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(seqparity.Error, match=words):
        seqparity.Case.load(tmp_path / name)
    gru_case.save(tmp_path / name)
    assert seqparity.Case.load(tmp_path / name).layer == "gru"
