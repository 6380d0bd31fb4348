import sys

import pytest
import torch
from torch.nn.utils import prune

import seqparity
import seqparity.pytorch


@pytest.mark.parametrize(
    "kind", [torch.nn.GRU, torch.nn.LSTM, torch.nn.RNN, torch.nn.GRUCell, torch.nn.LSTMCell, torch.nn.RNNCell]
)
def test_stock_modules_conform(kind):
    report = seqparity.fuzz(kind, cases=60, limits={"max_steps": 20, "max_width": 33}, threads=1)
    assert report.passed, str(report)
    assert all(row["backward"]["verdicts"]["pass"] > 5 for row in report.to_dict()["backends"][0]["rows"])
    assert not report.not_judged


def classes_in(report):
    assert report.passed, str(report)
    (row,) = report.to_dict()["backends"][0]["rows"]
    return row["classes"].keys() | row["tensors"].keys()


QUICKLY = {"dtype": "float32", "limits": {"max_steps": 12, "max_width": 17}, "threads": 1}


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
def test_an_rnn_is_checked_with_its_own_nonlinearity(nonlinearity):
    seen = classes_in(seqparity.check(torch.nn.RNN(4, 4, nonlinearity=nonlinearity), quick=True, **QUICKLY))
    assert {name for name in seen if name.startswith("activation:")} == {f"activation:{nonlinearity}"}


def test_an_rnn_s_class_is_checked_with_both():
    assert {"activation:tanh", "activation:relu"} <= classes_in(
        seqparity.fuzz(torch.nn.RNN, cases=40, **QUICKLY)
    )


class Projected(torch.nn.LSTM):
    def __init__(self):
        super().__init__(3, 5, proj_size=2, bidirectional=True)


@pytest.mark.parametrize(
    ("module", "options", "projects"),
    [
        (torch.nn.LSTM(4, 6, proj_size=3), {}, True),
        (Projected(), {}, True),
        (torch.nn.LSTM, {"takes": ["weight_hr_l0?"]}, True),
        (torch.nn.LSTM, {"weights": torch.nn.LSTM(4, 6, proj_size=3)}, True),
        (torch.nn.LSTM, {}, False),
    ],
    ids=["stock", "own sizes", "takes", "weights", "not named"],
)
def test_an_lstm_s_projection_is_checked(module, options, projects):
    seen = classes_in(seqparity.fuzz(module, cases=60, **QUICKLY, **options))
    assert ("grad_projection_weight" in seen) == projects


def test_a_result_need_not_depend_on_what_is_differentiated():
    module = torch.nn.LSTM(2, 3, proj_size=1)
    tensors = module.state_dict() | {"input": torch.ones(1, 1, 2), "grad_c_n": torch.ones(1, 1, 3)}
    case = seqparity.Case("lstm", tensors, convention="pytorch", wanted=["output", "grad_weight_hr_l0"])
    assert not seqparity.replay(module, case).findings


class Scaled(torch.nn.LSTM):
    """Its constructor is not PyTorch's, so only the instance can be checked."""

    def __init__(self, scale):
        super().__init__(3, 5, batch_first=True)
        self.scale = scale

    def forward(self, data, state=None):
        output, state = super().forward(data, state)
        return output * self.scale, state


def test_an_instance_is_checked_as_it_is_and_left_alone():
    module = Scaled(1)
    before = module.weight_hh_l0.clone()
    assert seqparity.fuzz(seqparity.pytorch.kernel(module, packed=False), cases=20).passed
    assert torch.equal(module.weight_hh_l0, before)
    report = seqparity.fuzz(seqparity.pytorch.kernel(Scaled(1.001), packed=False), cases=3, backward=False)
    assert report.status == "fails"


def replace_forward(module, scale):
    original = module.forward

    def forward(*arguments):
        output, state = original(*arguments)
        return output * scale, state

    module.forward = forward


def hook_forward(module, scale):
    module.register_forward_hook(lambda _module, _inputs, result: (result[0] * scale, result[1]))


def hook_gradient(module, scale):
    module.weight_hh_l0.register_hook(lambda gradient: gradient * scale)


@pytest.mark.parametrize("patch", [replace_forward, hook_forward, hook_gradient])
@pytest.mark.parametrize(("scale", "status"), [(1, "conforms"), (1.01, "fails")])
def test_a_patched_module_does_not_stand_for_its_class(patch, scale, status):
    module = torch.nn.GRU(3, 5).eval()
    module.bias_ih_l0.requires_grad = False
    patch(module, scale)
    before = module.weight_hh_l0.clone()
    assert seqparity.fuzz(seqparity.pytorch.kernel(module, packed=False), cases=20).status == status
    assert torch.equal(module.weight_hh_l0, before)
    assert [weight.requires_grad for weight in module.parameters()] == [True, True, False, True]
    assert not module.training


def test_a_patched_module_that_cannot_be_run_is_undecided():
    report = seqparity.fuzz(prune.identity(torch.nn.GRU(3, 5), "weight_hh_l0"), cases=10)
    assert report.exit_code == 3
    assert "a hook computes its weights" in str(report)


def test_a_stacked_module_is_checked_part_by_part_and_whole():
    module = torch.nn.LSTM(3, 4, num_layers=2, bidirectional=True)
    report = seqparity.fuzz(module, weights=module, cases=15, dtype="float32")
    assert report.passed, str(report)
    names = [backend["name"] for backend in report.to_dict()["backends"]]
    assert names == ["LSTM l0", "LSTM l0_reverse", "LSTM l1", "LSTM l1_reverse", "LSTM network"]
    assert "wiring" not in str(report)
    assert "The wiring between them was not checked" in str(seqparity.fuzz("cpu", weights=module, cases=8))


def test_weights_give_the_module_s_own_result():
    module = torch.nn.GRU(3, 4, bidirectional=True)
    data = torch.randn(5, 2, 3)
    case = seqparity.pytorch.weights(module)["l0_reverse"]
    case.tensors |= {"input": data, "lengths": torch.tensor([5, 5])}
    output = module(data)[0]
    assert seqparity.judge(case, {"output": output[..., 4:]}).passed
    assert not seqparity.judge(case, {"output": output[..., :4]}).passed


def test_bfloat16_tensors_keep_their_type():
    left, right = torch.randn(2, 2, 3).bfloat16()
    case = seqparity.Case("outer_product", {"left": left, "right": right})
    assert case.dtype == "bfloat16"
    assert seqparity.judge(case, {"output": (left[:, :, None] * right[:, None]).flatten(1)}).passed


def test_other_modules_are_refused():
    with pytest.raises(seqparity.Error, match="pass one of 1"):
        seqparity.check(torch.nn.Sequential(torch.nn.ReLU(), torch.nn.GRU(2, 2)))
    with pytest.raises(seqparity.Error, match="Linear has no GRU or LSTM or RNN"):
        seqparity.pytorch.weights(torch.nn.Linear(2, 4))


def test_a_constructor_that_exits_is_bad_input():
    with pytest.raises(seqparity.Error, match="SystemExit"):
        seqparity.pytorch.kernel(lambda *sizes: sys.exit())


@pytest.mark.parametrize("contract", ["", "float32:act=1e-5", "tf32", "TF32:act=1e-5"])
def test_cudnn_uses_tf32_only_under_that_contract(contract):
    cudnn, seen = torch.backends.cudnn, set()

    class Spy(torch.nn.GRU):
        def forward(self, *arguments):
            seen.add((cudnn.allow_tf32, cudnn.rnn.fp32_precision))
            return super().forward(*arguments)

    before = torch.backends._get_fp32_precision_state()
    assert not seqparity.fuzz(Spy, cases=3, dtype="float32", contract=contract, backward=False).findings
    assert seen == {(True, "tf32") if "tf32" in contract.lower() else (False, "ieee")}
    assert torch.backends._get_fp32_precision_state() == before


def test_tf32_is_turned_off_and_back_on_whichever_way_it_was_set(request):
    cudnn = torch.backends.cudnn

    class Failing(torch.nn.GRU):
        def forward(self, *arguments):
            raise RuntimeError(cudnn.rnn.fp32_precision)

    before = torch.backends._get_fp32_precision_state()
    request.addfinalizer(lambda: torch.backends._set_fp32_precision_state(before))
    cudnn.conv.fp32_precision = "ieee"  # Now reading allow_tf32 raises.
    assert "RuntimeError: ieee" in seqparity.fuzz(Failing, cases=1, dtype="float32").findings[0].message
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("ieee", "tf32")
