"""seqparity.nn, and the example that streams a module's weights."""

import contextlib
import copy
import io
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.nn.utils import rnn

import seqparity
from seqparity import nn

CLAIMS = [
    f"same_bits_{how}"
    for how in (
        "on_rerun",
        "at_any_thread_count",
        "in_any_batch",
        "in_chunks",
        "in_inference",
        "for_any_gradient_subset",
    )
]
KINDS = [("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 18})]


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def states_for(module, *batch):
    parts, dtype = module.num_layers * (1 + module.bidirectional), module.weight_hh_l0.dtype
    widths = [module.proj_size or module.hidden_size, module.hidden_size][: 1 + (module.mode == "LSTM")]
    return [torch.randn(parts, *batch, width, dtype=dtype) for width in widths]


def everything(module, data, states=(), lengths=None):
    """Outputs, and the gradients of the input, the states and the parameters."""
    leaves = [each.detach().requires_grad_() for each in (data, *states)]
    batch = (
        leaves[0] if lengths is None else rnn.pack_padded_sequence(leaves[0], lengths, enforce_sorted=False)
    )
    output, finals = module(batch, tuple(leaves[1:]) if len(states) == 2 else leaves[1] if states else None)
    outputs = [output if lengths is None else rnn.pad_packed_sequence(output)[0]]
    outputs += finals if isinstance(finals, tuple) else [finals]
    upstream = [each.detach() * 3 + 1 for each in outputs]
    return [*outputs, *torch.autograd.grad(outputs, [*leaves, *module.parameters()], upstream)]


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "extra"), KINDS)
@pytest.mark.parametrize("form", ["padded", "batch_first", "packed", "unbatched", "strided"])
def test_it_computes_what_pytorch_does(kind, extra, form):
    for depth, both, bias in itertools.product((1, 3), (False, True), (False, True)):
        stock = getattr(torch.nn, kind)(
            21, 35, depth, bias, form == "batch_first", 0, both, dtype=torch.float64, **extra
        )
        ours = getattr(nn, kind)(
            21, 35, depth, bias, form == "batch_first", 0, both, dtype=torch.float64, **extra
        )
        ours.load_state_dict(stock.state_dict())
        data = torch.randn(6, 6, 21).double()
        data = {"batch_first": data[:, :5], "unbatched": data[0], "strided": data.transpose(0, 1)[:5]}.get(
            form, data[:5]
        )
        states = states_for(stock, *[6] * (form != "unbatched")) if bias else []
        arguments = data, states, [2, 5, 1, 5, 3, 3] if form == "packed" else None
        torch.testing.assert_close(
            everything(ours, *arguments), everything(stock, *arguments), rtol=1e-10, atol=1e-10
        )


@pytest.mark.parametrize("module", [nn.GRU, nn.LSTM])
def test_the_gate_passes_it_with_every_claim(module):
    seqparity.assert_conforms(module, quick=True, claims=CLAIMS)


@pytest.mark.parametrize(("kind", "extra"), KINDS)
@pytest.mark.parametrize("lengths", [[70], [40, 3, 17, 40, 1, 29] * 5])
def test_threads_change_no_bit_even_with_dropout(kind, extra, lengths):
    module = getattr(nn, kind)(50, 140, 2, dropout=0.3, bidirectional=True, **extra)
    data, results = torch.randn(max(lengths), len(lengths), 50), []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        torch.manual_seed(3)
        results.append(everything(module, data, lengths=lengths))
    assert_identical(results[1:], results[:1] * 2)


@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_a_sequence_is_the_same_alone(kind, extra):
    module, lengths = getattr(nn, kind)(9, 40, 2, bidirectional=True, **extra), [7, 30, 1, 12] * 8
    data = torch.randn(30, len(lengths), 9)
    together, count = everything(module, data, lengths=lengths), 3 + (kind == "LSTM")
    for place in (0, 1, 2, 31):
        alone = everything(module, data[: lengths[place], place])[:count]
        assert_identical(
            alone, [whole[: len(own), place] for whole, own in zip(together, alone, strict=False)]
        )


@pytest.mark.parametrize(("kind", "extra"), [*KINDS, ("LSTM", {"proj_size": 48})])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_step_a_call_gives_the_bits_of_the_whole(kind, extra, dtype):
    module = getattr(nn, kind)(32, 320, 2, dtype=dtype, **extra)
    data, state = torch.randn(3, 1, 32, dtype=dtype), None
    for expected, step in zip(module(data)[0], data, strict=True):
        output, state = module(step[None], state)
        assert_identical(output[0], expected)


def test_every_instruction_set_gives_the_same_bits(tmp_path):
    module, data = nn.LSTM(21, 35, 2, bidirectional=True, proj_size=18), torch.randn(9, 4, 21)
    torch.save((module, data), tmp_path / "given.pt")
    script = (
        "import torch; module, data = torch.load('given.pt', weights_only=False); output = module(data)[0];"
        "torch.save([output, *torch.autograd.grad(output, module.parameters(), output)], 'found.pt')"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"SEQPARITY_SIMD": "portable"},
        check=True,
    )
    output = module(data)[0]
    assert_identical(
        torch.load(tmp_path / "found.pt"), [output, *torch.autograd.grad(output, module.parameters(), output)]
    )


def test_dropout_keeps_the_mean_and_is_off_in_evaluation():
    dropped = nn._dropout(torch.ones(100_000), 0.2)
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    module, data = nn.GRU(3, 4, 2, dropout=0.5), torch.randn(5, 2, 3)
    assert not torch.equal(module(data)[0], module(data)[0])
    assert torch.equal(module.eval()(data)[0], module(data)[0])


@torch.no_grad()
def test_it_sees_every_change_of_a_weight():
    stock = torch.nn.LSTM(4, 6)
    ours, data = nn.swap(copy.deepcopy(stock)), torch.randn(3, 2, 4)
    for change in (
        lambda module: module.weight_hh_l0.data.mul_(3),
        lambda module: module.bias_hh_l0.detach().numpy().fill(1),
        lambda module: setattr(module.weight_ih_l0, "data", module.weight_ih_l0.T.contiguous().T * 2),
        lambda module: torch.nn.utils.parametrize.register_parametrization(
            module, "weight_hh_l0", torch.nn.Tanh()
        ),
    ):
        ours(data)
        change(stock), change(ours)
        torch.testing.assert_close(ours(data), stock(data))


def test_swap_keeps_parameters_and_hooks_or_changes_nothing():
    model = torch.nn.ModuleDict({"a": torch.nn.GRU(2, 3), "b": torch.nn.Sequential(torch.nn.LSTM(2, 3))})
    parameters, calls = list(model.parameters()), []
    model.a.register_forward_hook(lambda *_: calls.append(1))
    model["own"] = type("Own", (torch.nn.GRU,), {})(2, 3)
    with pytest.raises(seqparity.Error, match="own is a Own"):
        nn.swap(model)
    assert type(model.a) is torch.nn.GRU
    del model["own"]
    model.b[0].forward = model.b[0].forward
    with pytest.raises(seqparity.Error, match=r"forward of b\.0"):
        nn.swap(model)
    del model.b[0].forward
    assert nn.swap(model) is model
    assert (type(model.a), type(model.b[0])) == (nn.GRU, nn.LSTM)
    assert all(ours is theirs for ours, theirs in zip(model.parameters(), parameters, strict=True))
    model.a(torch.ones(1, 2))
    assert calls == [1]


@pytest.mark.parametrize("module", [nn.GRU, nn.LSTM])
def test_it_compiles_into_one_graph_for_any_length(module):
    module = module(4, 6, 2, bidirectional=True)
    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((5, 3, 4), (9, 7, 4)):
            data = torch.randn(shape)
            assert_identical(everything(compiled, data), everything(module, data))
    packed = torch.compile(module, backend="aot_eager")
    assert_identical(
        everything(packed, data[:3, :2], lengths=[2, 3]), everything(module, data[:3, :2], lengths=[2, 3])
    )


def test_the_operator_passes_pytorch_s_own_checks():
    module = nn.LSTM(3, 4)
    arguments = (
        torch.randn(5, 2, 3),
        *states_for(module, 2),
        list(module.parameters()),
        None,
        [4, 1, 3, 4, 4, 5, 2, 0, 1],
        True,
    )
    assert set(torch.library.opcheck(torch.ops.seqparity.recurrent_layer, arguments).values()) == {"SUCCESS"}


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_a_trace_or_an_export_computes_and_does_not_replay():
    module, first, second = nn.GRU(3, 4), torch.randn(5, 2, 3), torch.randn(5, 2, 3)
    assert_identical(torch.export.export(module, (first,)).module()(second), module(second))
    with pytest.raises(seqparity.Error, match="state_dict"):
        torch.onnx.export(module, (first,), io.BytesIO(), dynamo=False)


def test_other_threads_run_meanwhile():
    module, data, ticks = nn.LSTM(256, 512), torch.randn(300, 16, 256), []
    interval = sys.getswitchinterval()
    call = threading.Thread(target=lambda: ticks.append(module(data)))
    sys.setswitchinterval(1000)
    try:
        # This thread gets the interpreter back only when the other lets go of it.
        call.start()
        while call.is_alive() and sys._current_frames()[call.ident].f_code.co_name != "_run":
            call.join(1e-4)
        assert not ticks
    finally:
        sys.setswitchinterval(interval)
        call.join()


@pytest.mark.parametrize("saving", [contextlib.nullcontext, torch.autograd.graph.save_on_cpu])
def test_its_output_may_be_changed_in_place(saving):
    module, data = nn.GRU(3, 4), torch.randn(5, 2, 3)
    with saving():
        loss = module(data)[0].relu_().sum()
    expected = torch.autograd.grad(module(data)[0].relu().sum(), module.weight_hh_l0)
    assert_identical(torch.autograd.grad(loss, module.weight_hh_l0), expected)


@torch.no_grad()
def test_it_takes_autocast_s_results_and_lazily_negated_ones():
    module, data = nn.GRU(3, 4), torch.randn(5, 2, 3).bfloat16()
    expected = module(data.float())
    with torch.autocast("cpu"):
        assert_identical(module(data), expected)
    assert_identical(module(torch._neg_view(-data.float())), expected)


def test_no_sequences():
    found = everything(nn.LSTM(3, 4, bidirectional=True), torch.randn(5, 0, 3))
    assert [list(each.shape) for each in found[:2]] == [[5, 0, 8], [2, 0, 4]]
    assert not any(gradient.any() for gradient in found[4:])


def second_derivative(module, data):
    (first,) = torch.autograd.grad(module(data.requires_grad_())[0].sum(), data, create_graph=True)
    first.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda module, data: module(data[..., :2]), r"3 features, not \[5, 2, 2\]"),
        (lambda module, data: module(data[None]), "2 or 3 dimensions"),
        (lambda module, data: module(data[:0]), "at least 1 step"),
        (lambda module, data: module(data, torch.ones(2, 2, 4)), r"h_0 must be \[1, 2, 4\]"),
        (lambda module, data: module(data.double()), "input is torch.float64"),
        (lambda module, data: module.bfloat16()(data.bfloat16()), "float32 and float64"),
        (lambda module, data: module.to("meta")(data), "on the CPU"),
        (lambda module, data: module(rnn.PackedSequence(data[:, 0], torch.tensor([2, 3]))), "batch_sizes"),
        (lambda module, data: module(rnn.PackedSequence(data[:, 0], torch.tensor([3, 3]))), "input must be"),
        (second_derivative, "second derivatives"),
        (lambda module, data: torch.autograd.functional.jvp(module, data, data), "second derivatives"),
        (lambda module, data: torch.autograd.functional.jvp(lambda x: module(x)[0], data, data), "second"),
        (lambda module, data: nn.swap([module]), "not a list"),
        (lambda module, data: torch.func.jvp(module, (data,), (data,)), "forward-mode"),
        (lambda module, data: torch.func.vmap(module)(data), "torch.func"),
    ],
)
def test_what_it_cannot_do_is_named(call, message):
    with pytest.raises(seqparity.Error, match=message):
        call(nn.GRU(3, 4), torch.randn(5, 2, 3))


def test_the_stream_example_runs_a_saved_model(tmp_path):
    model, data = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(3, 20, 2)}), torch.randn(30, 3)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    program = Path(seqparity._native.__file__).parent.parent / "stream_example"
    text = " ".join(map(str, data.flatten().tolist()))
    printed = subprocess.check_output(
        [program, tmp_path / "model.safetensors", "lstm."], input=text, text=True
    )
    found = torch.tensor([[float(word) for word in line.split()] for line in printed.splitlines()])
    torch.testing.assert_close(found, model.lstm(data)[0])
