import json
import os
import signal
import threading

import numpy as np
import pytest

import seqparity
from seqparity import Unsupported, run


def check(kernel, layer="lstm_step", **options):
    return seqparity.check(kernel, layer, **{"quick": True, "dtype": "float32"} | options)


def only(*names):
    return lambda case: {name: values for name, values in run(case).items() if name in names}


def test_a_correct_kernel_passes_both_ways():
    report = seqparity.assert_conforms(run, "lstm_step", quick=True)
    rows = report.to_dict()["backends"][0]["rows"]
    assert [row["dtype"] for row in rows] == ["float32", "float64"]
    assert all(row["backward"]["verdicts"]["pass"] > 50 for row in rows)
    assert not report.not_judged
    for row in rows:
        assert not row["properties"].keys() & {"no_crash", "backward_twice", "same_bits_at_any_thread_count"}
        assert not row["skipped"] and not row["evidence"]["limits"]


def test_a_fault_is_diagnosed_shrunk_and_replayed(tmp_path):
    def wrong_blend(case):
        case.attributes["origin_mode"] = True
        return run(case)

    report = seqparity.fuzz(wrong_blend, "gru", cases=10, dtype="float32", backward=False, output=tmp_path)
    finding = report.findings[0]
    assert "origin_mode=true" in finding.diagnosis
    assert len(finding.case.tensors["input"]) <= 2
    saved = next(tmp_path.iterdir())
    assert f"seqparity.replay(kernel, {str(saved)!r})" in str(report)
    assert seqparity.replay(wrong_blend, saved).status == "fails"
    assert seqparity.replay(run, finding.case).passed


def test_a_wrong_gradient_fails():
    def kernel(case):
        return {name: values * (1.001 if name == "grad_c0" else 1) for name, values in run(case).items()}

    with pytest.raises(AssertionError, match="grad_c0"):
        seqparity.assert_conforms(kernel, "lstm_step", quick=True, dtype="float32")


def test_what_is_not_returned_is_listed():
    report = check(only("hidden"))
    assert report.passed
    assert {"cell", "grad_input"} <= set(report.not_judged)
    assert "only forward was checked" in str(report)
    assert check(only("hidden"), backward=True).status == "undecided"


def test_a_kernel_with_only_the_final_state_is_judged():
    assert check(only("final_hidden"), "gru", backward=False, limits={"max_width": 9}).passed


def test_a_kernel_that_declines_gradients_is_asked_for_less():
    def kernel(case):
        if any(name.startswith("grad_") for name in [*case.wanted, *case.tensors]):
            raise Unsupported("forward only")
        return run(case)

    report = check(kernel)
    assert report.passed
    assert not report.skipped


def test_unsupported_cases_are_counted():
    def kernel(case):
        if case.dtype != "float32" or case.attributes["activation"] != "tanh":
            raise Unsupported("only tanh in float32")
        return run(case)

    report = check(kernel, dtype=None)
    assert report.passed
    assert report.skipped["only tanh in float32"] > 100
    assert check(kernel, dtype="float64").status == "undecided"


def test_deciding_nothing_is_no_pass():
    def declines(case):
        raise Unsupported

    assert check(declines, dtype=None).exit_code == 3
    assert check(lambda case: {}, dtype=None).exit_code == 3


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda case: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda case: None, "expected a dict of arrays by name, but found NoneType"),
        (lambda case: {"outpt": np.zeros(1)}, 'did you mean "output"'),
        (lambda case: {"output": np.zeros((2, 999))}, "output as 2 x 999"),
        (lambda case: {"output": "text"}, "output must be an array"),
    ],
)
def test_exceptions_and_malformed_results_are_findings(result, message):
    report = seqparity.fuzz(result, "outer_product", cases=5)
    assert report.status == "fails"
    assert message in report.findings[0].message


def test_a_changed_input_is_found():
    def kernel(case):
        result = run(case)
        case.tensors["left"] += 1
        return result

    assert {finding.property for finding in check(kernel, "outer_product").findings} == {"inputs_unchanged"}


def test_a_cache_keyed_on_the_array_is_found():
    last = [None, None]

    def kernel(case):
        if case.tensors["right"] is not last[0]:
            last[:] = case.tensors["right"], case.tensors["right"].copy()
        case.tensors["right"] = last[1]
        return run(case)

    assert check(kernel, "outer_product").findings[0].property == "weights_in_place"


@pytest.mark.parametrize("convention", ["onnx", "pytorch", "keras"])
def test_a_kernel_gets_its_convention(convention):
    names = set()

    def kernel(case):
        names.update(case.tensors)
        return run(case)

    assert seqparity.fuzz(kernel, "lstm", cases=30, convention=convention).passed
    assert {"onnx": "R", "pytorch": "weight_hh_l0", "keras": "recurrent_kernel"}[convention] in names


def test_fixed_weights_reach_the_kernel(gru_case):
    seen = []

    def kernel(case):
        seen.append(np.array_equal(case.tensors["state_weight"], gru_case.tensors["state_weight"]))
        return run(case)

    assert seqparity.fuzz(kernel, weights=gru_case, cases=20).passed
    assert sum(seen) >= 20


def test_shards_divide_the_cases():
    counts = [seqparity.fuzz("cpu", "outer_product", cases=21, shard=(i, 2)).cases for i in (1, 2)]
    assert counts == [11, 10]


def test_waivers_and_saved_reports(tmp_path):
    def fails(case):
        raise ValueError("broken")

    waiver = {"backend": "fails", "layer": "outer_product", "property": "no_refusal", "reason": "known"}
    (tmp_path / "waivers.json").write_text(json.dumps({"format": "seqparity-waivers/1", "waivers": [waiver]}))
    report = seqparity.fuzz(fails, "outer_product", cases=3, waivers=tmp_path / "waivers.json")
    assert all(finding.waived for finding in report.findings)
    report.save(tmp_path / "report.html")
    report.save(tmp_path / "report.json")
    assert "no_refusal" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()


@pytest.mark.parametrize("kernel", [run, "cpu"])
def test_ctrl_c_ends_the_run_with_its_report(kernel):
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            seqparity.fuzz(kernel, "outer_product", seconds=60)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert raised.value.report.to_dict()["reasons"].count("interrupted") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs its layer"),
        ({"layer": "gur"}, 'did you mean "gru"'),
        ({"layer": "gru", "seed": -1}, "seed must be a whole number"),
        ({"layer": "gru", "without": ["bais"]}, 'did you mean "bias"'),
        ({"layer": "gru", "limits": {"width": 4}}, 'did you mean "widths"'),
        ({"layer": "gru", "contract": "tf33"}, 'did you mean "tf32"'),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(seqparity.Error, match=message):
        seqparity.check(run, **options)


def test_none_means_an_options_default_and_one_note_needs_no_list():
    options = dict.fromkeys(["output", "waivers", "threads"])
    report = seqparity.fuzz(run, "outer_product", cases=4, notes="one note", **options)
    assert "one note" in report.to_dict()["notes"]


@pytest.mark.parametrize(("keyword", "value"), [("limits", "reverse=any"), ("shard", "1/2")])
def test_the_commands_spelling_is_refused_by_name(keyword, value):
    with pytest.raises(seqparity.Error, match=f"{keyword} must be a .*, but is '{value}'"):
        seqparity.fuzz(run, "gru", cases=1, **{keyword: value})
