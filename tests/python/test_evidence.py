"""Exit 0 needs evidence, and a correct kernel gets no blame."""

import itertools
import json
import re

import numpy as np
import pytest
import torch

import seqparity
from seqparity import Case, Unsupported, judge, run

SMALL = {"dtype": "float32", "limits": {"max_width": 9}}


def check(kernel, layer="gru", limits=None, **options):
    limits = SMALL["limits"] | (limits or {})
    return seqparity.check(kernel, layer, quick=True, dtype="float32", limits=limits, **options)


def lengths(case):
    return np.diff(case.tensors["offsets"])


def assert_undecided(report, words):
    assert report.exit_code == 3, str(report)
    assert words in str(report)


def pytorch_case(module, **arguments):
    wanted = arguments.pop("wanted", ())
    layer = type(module).__name__.lower()
    return Case(layer, arguments | module.state_dict(), convention="pytorch", wanted=wanted)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(3)


@pytest.mark.parametrize("answers", [3, 120])
def test_a_kernel_that_stops_answering(answers):
    calls = itertools.count()

    def kernel(case):
        if next(calls) >= answers:
            raise Unsupported("device lost")
        return run(case)

    assert_undecided(check(kernel), "declined a case that it had taken (device lost)")


def test_a_kernel_that_stops_returning_gradients():
    calls = itertools.count()

    def kernel(case):
        tired = next(calls) > 120
        return {name: v for name, v in run(case).items() if not (tired and name.startswith("grad_"))}

    assert_undecided(check(kernel), "returned other tensors")


HARD = {
    "several steps": lambda case: lengths(case).max(initial=0) > 1,
    "several sequences": lambda case: np.count_nonzero(lengths(case)) > 1,
    "a width above 1": lambda case: len(case.tensors["state_weight"]) > 1,
    "ordinary values": lambda case: case.tensors["state_weight"].any(),
}


@pytest.mark.parametrize("way", ["declines", "returns nothing", "returns no gradient"])
@pytest.mark.parametrize("essential", HARD)
def test_a_kernel_that_avoids_an_essential_class(essential, way):
    def kernel(case):
        if not HARD[essential](case):
            return run(case)
        if way == "declines":
            raise Unsupported("too hard")
        kept = {name: v for name, v in run(case).items() if not name.startswith("grad_")}
        return {} if way == "returns nothing" else kept

    assert_undecided(check(kernel), f"on {essential}")


def test_a_declared_limit_conforms_and_stands_next_to_the_verdict():
    report = check(run, limits={"max_steps": 1, "max_sequences": 1})
    assert report.passed
    assert "Conforms.\nNot covered:\n  run: limits:" in str(report)


def without_weight_gradients(case):
    return {name: v for name, v in run(case).items() if not (name.startswith("grad_") and "weight" in name)}


def test_weight_gradients_are_needed_unless_declared_absent():
    assert_undecided(check(without_weight_gradients, backward=True), "grad_state_weight")
    absent = ["grad_gate_weight", "grad_state_weight", "grad_input_weight"]
    report = check(without_weight_gradients, backward=True, without=absent)
    assert report.passed
    assert "not judged: grad_" in str(report)


def test_fuzz_needs_what_was_declared():
    def forward_only(case):
        return {name: v for name, v in run(case).items() if not name.startswith("grad_")}

    report = seqparity.fuzz(forward_only, "gru", cases=30, backward=True, **SMALL)
    assert_undecided(report, "no gradient was judged")


@pytest.mark.parametrize("layer", ["gru", "lstm", "lstm_step", "seq_concat", "outer_product"])
def test_a_short_fuzz_run_draws_the_essential_cases_first(layer):
    for seed in range(10):
        assert seqparity.fuzz(run, layer, cases=5, seed=seed, dtype="float32", backward=True).passed


@pytest.fixture
def trained():
    """A case with upstream gradients, and all of PyTorch's results for it."""
    module, x, upstream = torch.nn.GRU(6, 8), torch.randn(3, 2, 6, requires_grad=True), torch.randn(3, 2, 8)
    output, h_n = module(x)
    output.backward(upstream)
    result = {"output": output.detach(), "h_n": h_n.detach(), "grad_input": x.grad}
    result |= {f"grad_{name}": weight.grad for name, weight in module.named_parameters()}
    return lambda *wanted: pytorch_case(module, input=x.detach(), grad_output=upstream, wanted=wanted), result


@pytest.mark.parametrize(
    ("wanted", "given", "lacking"),
    [
        ([], ["grad_bias_ih_l0"], "needs grad_input or grad_weight_hh_l0"),
        ([], ["output", "h_n"], "--forward-only"),
        ([], ["grad_input"], None),
        ([], ["output", "grad_weight_hh_l0"], None),
        (["output", "h_n"], ["output"], "the case wants h_n"),
        (["output", "grad_input", "grad_weight_ih_l0"], ["grad_input"], "the case wants grad_weight_ih_l0"),
        (["output", "grad_input"], ["grad_input"], None),
    ],
)
def test_judge_needs_what_the_case_asks_for(trained, wanted, given, lacking):
    case, result = trained
    report = judge(case(*wanted), {name: result[name] for name in given})
    if lacking is None:
        assert report.passed
    else:
        assert_undecided(report, lacking)


def test_judge_may_be_told_to_leave_out_the_gradients(trained):
    case, result = trained
    assert judge(case(), {"output": result["output"]}, forward_only=True).passed
    assert not judge(case(), {}, forward_only=True).passed


@torch.no_grad()
def test_a_few_unjudged_elements_may_not_hold_most_of_a_tensor():
    module = torch.nn.LSTM(16, 48)
    module.bias_ih_l0[48:51] += 7
    module.bias_ih_l0[96:99] += 2
    module, x = module.bfloat16(), torch.randn(260, 3, 16).bfloat16()
    output, (_, c_n) = module(x)
    assert c_n.max() > 30
    assert not judge(pytorch_case(module, input=x), {"output": output, "c_n": c_n.clamp(-10, 10)}).passed


@torch.no_grad()
def test_float32_that_is_two_percent_off_passes_at_no_length():
    module, statuses = torch.nn.GRU(24, 48), set()
    for steps in range(1, 30):
        x = torch.randn(steps, 1, 24)
        h_n = module(x)[1]
        statuses.add(judge(pytorch_case(module, input=x), {"h_n": h_n + 0.02 * h_n.std()}).status)
    assert statuses == {"fails"}


@torch.no_grad()
def test_a_kernel_that_meets_a_looser_contract_is_told_which():
    module = torch.nn.GRU(48, 96)
    for parameter in module.parameters():
        parameter *= 3
    module, x = module.half(), torch.randn(60, 4, 48).half()
    case, result = pytorch_case(module, input=x), {"output": module(x)[0]}
    assert judge(case, result).findings[0].explanation == "contract:float16-eager"
    assert judge(case, result, contract="float16-eager").passed


def masked_gru(blend):
    """Computes every step of every sequence, and then keeps or drops it with `blend`."""

    def kernel(case):
        t = {
            name: torch.tensor(v, requires_grad=f"grad_{name}" in case.wanted)
            for name, v in case.tensors.items()
        }
        x, weight = t["input"], t["weight_hh_l0"]
        h = t["h_0"][0] if "h_0" in t else x.new_zeros(x.shape[1], weight.shape[1])
        rows = [x.new_zeros(0, *h.shape)]
        for step, projected in enumerate(x @ t["weight_ih_l0"].T + t.get("bias_ih_l0", 0)):
            (xr, xz, xn), (hr, hz, hn) = (
                projected.chunk(3, 1),
                (h @ weight.T + t.get("bias_hh_l0", 0)).chunk(3, 1),
            )
            z, n = (xz + hz).sigmoid(), (xn + (xr + hr).sigmoid() * hn).tanh()
            h = blend(step < t["lengths"][:, None], (1 - z) * n + z * h, h)
            rows.append(h[None])
        result = {"output": torch.cat(rows), "h_n": h[None]}
        loss = sum((v * t[f"grad_{name}"]).sum() for name, v in result.items() if f"grad_{name}" in t)
        if torch.is_tensor(loss) and loss.requires_grad:
            loss.backward()
        for name, v in t.items():
            if v.requires_grad:
                result[f"grad_{name}"] = torch.zeros_like(v) if v.grad is None else v.grad
        return {name: v.detach() for name, v in result.items()}

    return kernel


@pytest.mark.parametrize("blend", [torch.where, lambda live, new, old: live * new + ~live * old])
def test_masking_conforms(blend):
    report = check(masked_gru(blend), convention="pytorch", backward=True, limits={"max_steps": 40})
    assert report.passed, str(report)


def test_a_nan_that_reaches_another_sequence_still_fails():
    def kernel(case):
        result = run(case)
        if np.isnan(case.tensors["input"]).any():
            result["hidden"] = np.full_like(result["hidden"], np.nan)
        return result

    assert check(kernel, backward=False, limits={"max_steps": 40}).status == "fails"


def test_shrinking_keeps_the_fault_that_it_started_from(tmp_path):
    def kernel(case):
        result = run(case)
        if "final_cell" in result:
            result["final_cell"] += 1
        if "hidden" in result and lengths(case).max(initial=0) > 20:
            result["hidden"] *= 0.9
        return result

    waiver = {"backend": "kernel", "layer": "lstm", "property": "forward_bound", "tensor": "final_cell"}
    (tmp_path / "waivers.json").write_text(json.dumps([waiver | {"reason": "known"}]))
    options = {"backward": False, "waivers": tmp_path / "waivers.json"}
    failures = [finding for finding in check(kernel, "lstm", **options).findings if not finding.waived]
    assert failures
    for finding in failures:
        assert lengths(finding.case).max() > 20
        assert seqparity.replay(kernel, finding.case, **options).status == "fails"


def reversed_case(case):
    return case.attributes["reverse"]


@pytest.mark.parametrize(
    ("avoided", "words"),
    [
        (reversed_case, "reverse=true"),
        (lambda case: "h0" in case.tensors, "h0"),
        (lambda case: 0 in lengths(case), "an empty sequence"),
        (lambda case: len(set(lengths(case))) > 1, "unequal lengths"),
    ],
)
def test_what_a_kernel_leaves_out_is_named(avoided, words):
    def silent(case):
        return {} if avoided(case) else run(case)

    def forward_only(case):
        return {name: v for name, v in run(case).items() if not (avoided(case) and name.startswith("grad_"))}

    assert re.search(f"gru float32: never judged with .*{words}", str(check(silent, backward=True)))
    assert re.search(f"backward was never judged with .*{words}", str(check(forward_only, backward=True)))


def test_what_a_run_did_not_draw_is_named():
    assert "never judged with" not in str(check(run, backward=True))
    assert (
        "reverse=true" in str(seqparity.fuzz(run, "gru", cases=2, **SMALL)).partition("never judged with")[2]
    )


def test_a_kernel_that_takes_only_squares_is_told_so():
    def kernel(case):
        if case.tensors["left"].shape != case.tensors["right"].shape:
            raise Unsupported("only squares")
        return run(case)

    assert "unequal widths" not in str(check(run, "outer_product"))
    assert "never judged with unequal widths" in str(check(kernel, "outer_product"))


def test_one_answer_is_too_little():
    first = []

    def kernel(case):
        rows = case.tensors["left"]
        if not first and rows.shape == (4, 5):
            first.append(rows.copy())
        return run(case) if first and np.array_equal(rows, first[0]) else {}

    report = seqparity.fuzz(kernel, "outer_product", cases=200, dtype="float32", backward=False)
    assert_undecided(report, "forward was decided in only 1 case")


def test_a_waiver_does_not_make_up_for_calls_without_a_result(tmp_path):
    def kernel(case):
        raise ValueError("broken")

    waiver = {"backend": "kernel", "layer": "gru", "property": "no_refusal", "reason": "known"}
    (tmp_path / "waivers.json").write_text(json.dumps([waiver]))
    assert_undecided(check(kernel, waivers=tmp_path / "waivers.json"), "ended without a result")


def test_a_pass_with_nothing_to_compute_says_so(trained):
    module, x = torch.nn.GRU(6, 8), torch.randn(3, 2, 6)
    report = judge(pytorch_case(module, input=x, grad_output=torch.zeros(3, 2, 8)), {"grad_input": 0 * x})
    assert "grad_input must be empty, zero or NaN throughout" in str(report)
    assert "resolution  the smallest" not in str(report)
    case, result = trained
    assert "must be empty" not in str(judge(case(), result))


def test_advice_asks_only_for_what_was_not_returned():
    torch.manual_seed(1)
    module, x = torch.nn.GRU(24, 48), torch.randn(400, 1, 24) / 10
    module.weight_hh_l0.data *= 20
    assert "steps, beyond which" in str(judge(pytorch_case(module, input=x), {"h_n": module(x)[1].detach()}))
    assert_undecided(
        judge(pytorch_case(module, input=x), {"h_n": module(x)[1].detach()}), "; return output, so"
    )
