import re

import numpy as np
import pytest

import seqparity


def rnn_report(step, **options):
    """Of an RNN in ONNX's terms that always runs forward. `step` changes the state in place."""

    def kernel(case):
        inputs = case.tensors["X"] @ case.tensors["W"][0].T
        state, rows = np.zeros(inputs.shape[1:], np.float32), np.zeros_like(inputs)
        for at, row in enumerate(inputs):
            step(state, row, case.tensors["R"][0])
            rows[at] = state
        return {"Y": rows}

    return seqparity.check(
        kernel,
        "rnn",
        convention="onnx",
        dtype="float32",
        backward=False,
        quick=True,
        without=["B", "sequence_lens", "initial_h", "Y_h"],
        limits={"max_width": 16, "max_steps": 100} | options,
    )


def test_one_fault_is_one_finding():
    def step(state, row, weight):
        state[:] = np.tanh(row + state @ weight.T)

    assert rnn_report(step).passed
    assert [each.explanation for each in rnn_report(step, reverse="any").findings] == ["attribute:reverse"]


def test_a_state_overwritten_in_place_is_named():
    def step(state, row, weight):
        for column in range(len(weight)):
            state[:, column] = np.tanh(row[:, column] + state @ weight[column])

    assert [each.explanation for each in rnn_report(step).findings] == ["state_in_place"]


@pytest.mark.parametrize(
    ("options", "suggests"),
    [
        ({"dtype": "flaot32"}, True),
        ({"dtype": "int8"}, False),
        ({"limits": {"gate_activation": "sigmiod"}}, True),
        ({"limits": {"gate_activation": "log_sigmoid"}}, False),
    ],
)
def test_only_a_slip_of_the_keys_gets_a_suggestion(options, suggests):
    with pytest.raises(seqparity.Error) as raised:
        seqparity.check(seqparity.run, "gru", **options)
    assert ("did you mean" in str(raised.value)) == suggests


def test_the_page_has_the_user_s_names_and_explains_its_headings(tmp_path):
    random = np.random.default_rng(1)
    shapes = {"X": (3, 2, 4), "W": (1, 15, 4), "R": (1, 15, 5)}
    case = seqparity.Case(
        "gru", {n: np.float32(random.normal(size=s)) for n, s in shapes.items()}, convention="onnx"
    )
    seqparity.judge(case, {"Y": seqparity.run(case)["Y"] + 1}).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Error over bound in Y:" in page and "<td>hidden</td>" not in page
    assert set(re.findall("<th>([^<]+)", page)) <= {"tensor", "meaning", "members (cases)"}
