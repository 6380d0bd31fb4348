import os
import subprocess
import sys

import pytest
import torch

import seqparity
import seqparity.pytorch

SMALL = {"limits": {"max_steps": 2, "max_width": 4}, "dtype": "float32", "threads": 1}


class Backend:
    """Runs graphs as they are, and is 1% off from the given graph on."""

    def __init__(self, wrong_from=None):
        self.graphs, self.runs, self.wrong_from = 0, 0, wrong_from

    def __call__(self, graph, example_inputs):
        self.graphs += 1
        scale = 1.01 if self.wrong_from and self.graphs >= self.wrong_from else 1

        def run(*inputs):
            self.runs += 1
            return [value * scale if torch.is_floating_point(value) else value for value in graph(*inputs)]

        return run


def product(left, right):
    return (left[:, :, None] * right[:, None, :]).flatten(1)


def kernel_of(function):
    def kernel(case):
        kernel.calls += 1
        return {"output": function(*(torch.from_numpy(case.tensors[name]) for name in ("left", "right")))}

    kernel.calls = 0
    return kernel


def fuzz(kernel, cases=4):
    return seqparity.fuzz(kernel, "outer_product", cases=cases, dtype="float32", backward=False)


def assert_judged(report):
    """All that a few cases can show of a correct kernel."""
    assert report.cases and not report.findings, str(report)
    assert "torch.compile" not in str(report)


def assert_undecided(report, words):
    assert report.exit_code == 3 and not report.findings, str(report)
    assert any(words in reason for reason in report.to_dict()["undecided"]), str(report)


@pytest.fixture(autouse=True)
def low_limit():
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=1, accumulated_recompile_limit=2):
        yield


@pytest.mark.parametrize("fullgraph", [False, True])
def test_every_case_runs_compiled_beyond_the_recompile_limit(fullgraph):
    backend, hook = Backend(), torch._dynamo.eval_frame._callback_from_stance
    compiled = torch.compile(product, backend=backend, dynamic=False, fullgraph=fullgraph)
    kernel = kernel_of(compiled)
    report = fuzz(kernel, 6)
    assert_judged(report)
    assert backend.graphs > 2 and backend.runs == kernel.calls
    assert torch._dynamo.config.recompile_limit == 1
    assert torch._dynamo.eval_frame._callback_from_stance is hook
    compiled(torch.ones(77, 1), torch.ones(77, 1))
    assert backend.runs == kernel.calls + 1


def test_compiled_code_that_is_wrong_only_on_late_cases_fails():
    compiled = torch.compile(product, backend=Backend(wrong_from=4), dynamic=False)
    for size in (2, 3):  # The user has already reached the limit.
        compiled(torch.ones(size, 1), torch.ones(size, 1))
    assert fuzz(kernel_of(compiled)).status == "fails"


def test_a_call_with_nothing_to_compute_does_not_leave_the_rest_eager():
    compiled = torch.compile(lambda a, b: a if b is None else product(a, b), backend=Backend(wrong_from=1))
    assert fuzz(kernel_of(lambda a, b: compiled(compiled(a, None), b)), 1).status == "fails"


def test_a_graph_break_is_no_fallback():
    def broken(left, right):
        left = left * 2
        torch._dynamo.graph_break()
        return product(left, right) / 2

    assert_judged(fuzz(kernel_of(torch.compile(broken, backend=Backend())), 2))


def test_what_a_compiled_function_raises_counts_as_usual():
    @torch.compile(backend=Backend())
    def kernel(case):
        if "grad_output" in case.tensors:
            raise seqparity.Unsupported("forward only")
        left, right = torch.from_numpy(case.tensors["left"]), torch.from_numpy(case.tensors["right"])
        if len(left) > 1:
            raise IndexError("one row only")
        return {"output": product(left, right)}

    for rows, status in (1, "conforms"), (2, "fails"):
        tensors = dict.fromkeys(["left", "right", "grad_output"], torch.ones(rows, 1))
        assert seqparity.replay(kernel, seqparity.Case("outer_product", tensors)).status == status


def test_a_frame_that_the_compiler_gives_up_is_undecided():
    def loop(left, right):
        for _ in range(2):
            torch._dynamo.graph_break()
        return product(left, right)

    assert_undecided(fuzz(kernel_of(torch.compile(loop, backend=Backend()))), "gave up on")


def test_a_suppressed_error_on_one_case_is_undecided():
    backend = Backend()

    def fragile(graph, example_inputs):
        run = backend(graph, example_inputs)
        assert backend.graphs != 2
        return run

    with torch._dynamo.config.patch(suppress_errors=True):
        report = fuzz(kernel_of(torch.compile(product, backend=fragile, dynamic=False)))
    assert_undecided(report, "suppress_errors")
    assert report.cases > 1


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_function_s_own_recompile_limit_is_undecided(fullgraph):
    compiled = torch.compile(
        product, backend=Backend(), dynamic=False, recompile_limit=1, fullgraph=fullgraph
    )
    assert_undecided(fuzz(kernel_of(compiled)), "recompile_limit")


@pytest.mark.parametrize("stance", ["force_eager", "eager_on_recompile", "fail_on_recompile"])
def test_a_stance_is_undecided_and_leaves_eager_kernels_alone(stance):
    compiled = torch.compile(product, backend=Backend())
    with torch.compiler.set_stance(stance):
        assert_undecided(fuzz(kernel_of(compiled)), "set_stance")
        assert_judged(fuzz(kernel_of(product)))


def test_a_disabled_compiler_is_undecided(monkeypatch):
    with torch._dynamo.config.patch(disable=True):
        assert_undecided(fuzz(kernel_of(torch.compile(product, backend=Backend()))), "TORCH_COMPILE_DISABLE")
    nothing = torch.compile(lambda a, b: eager(a, b), backend=Backend())
    eager = torch.compiler.disable(product)
    assert_undecided(fuzz(kernel_of(nothing)), "compiled nothing")
    with torch.utils.flop_counter.FlopCounterMode(display=False):
        assert_undecided(fuzz(kernel_of(torch.compile(product, backend=Backend()))), "TorchDispatchMode")
    earlier = torch.compile(product, backend=Backend(), fullgraph=True)
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    assert_judged(fuzz(kernel_of(earlier)))
    assert_undecided(fuzz(kernel_of(torch.compile(product, backend=Backend()))), "TORCHDYNAMO_DISABLE")
    assert_judged(fuzz(seqparity.run))


def test_a_version_that_cannot_be_watched_is_undecided(monkeypatch):
    monkeypatch.setattr("seqparity._torch_compile._is_observable", lambda dynamo: False)
    assert_undecided(fuzz(kernel_of(torch.compile(product, backend=Backend())), 1), "version of PyTorch")


def test_the_first_use_of_torch_compile_may_be_inside_the_kernel():
    script = """if True:
        import sys, seqparity
        case = seqparity.Case("outer_product", {"left": [[2.0]], "right": [[3.0]]})
        assert seqparity.replay(seqparity.run, case).passed and "torch" not in sys.modules
        import torch
        def kernel(case, wrap=lambda function: function):
            return {"output": wrap(torch.mul)(*map(torch.tensor, case.tensors.values()))}
        assert seqparity.replay(kernel, case).passed and "torch._dynamo" not in sys.modules
        compiled = lambda function: torch.compile(function, backend="eager")
        report = seqparity.replay(lambda case: kernel(case, compiled), case)
        assert report.exit_code == 3 and "TORCHDYNAMO_DISABLE" in str(report), report
    """
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TORCHDYNAMO_DISABLE": "1"}, check=True)


class Cell(torch.nn.GRUCell):
    def forward(self, data, state):
        return super().forward(data, state)


def wrapped(module, backend):
    return torch.compile(module, backend=backend)


def in_place(module, backend):
    module.compile(backend=backend)
    return module


def method(module, backend):
    module.forward = torch.compile(module.forward, backend=backend)
    return module


def factory(module, backend):
    return lambda *sizes: torch.compile(type(module)(*sizes), backend=backend)


@pytest.mark.parametrize("kind", [torch.nn.GRUCell, Cell])
@pytest.mark.parametrize("compiled", [wrapped, in_place, method, factory])
def test_a_compiled_module_is_checked_compiled(kind, compiled):
    case = seqparity.pytorch.weights(torch.nn.GRUCell(2, 3))["cell"]
    case.tensors["input"] += 1
    for backend, status in (Backend(), "conforms"), (Backend(wrong_from=1), "fails"):
        report = seqparity.replay(seqparity.pytorch.kernel(compiled(kind(2, 3), backend)), case)
        assert report.status == status and backend.runs, str(report)


def test_a_compiled_cell_conforms_with_its_gradients():
    report = seqparity.fuzz(torch.compile(torch.nn.LSTMCell(2, 3), backend=Backend()), cases=6, **SMALL)
    assert_judged(report)


@pytest.mark.parametrize("compiled", [wrapped, in_place, method, factory])
def test_a_recurrent_module_that_is_not_traced_is_undecided(compiled):
    kernel = seqparity.pytorch.kernel(compiled(torch.nn.GRU(2, 3, num_layers=2), Backend()))
    assert_undecided(seqparity.fuzz(kernel, cases=2, **SMALL), "allow_rnn")


def test_a_subclass_with_its_own_loop_is_told_why_it_is_not_traced():
    class Loop(torch.nn.GRU):
        def forward(self, data, state=None):
            for rows in data:
                rows @ self.weight_ih_l0.T
            return torch.compiler.disable(super().forward)(data, state)

    kernel = seqparity.pytorch.kernel(torch.compile(Loop(2, 3), backend=Backend()), packed=False)
    assert_undecided(seqparity.fuzz(kernel, cases=1, **SMALL), "allow_rnn")


def test_a_recurrent_module_is_traced_as_advised():
    backend = Backend()
    module = torch.compile(torch.nn.GRU(2, 3), backend=backend)
    with torch._dynamo.config.patch(allow_rnn=True):
        report = seqparity.fuzz(seqparity.pytorch.kernel(module, packed=False), cases=4, **SMALL)
        assert_judged(report)
        assert backend.runs
        assert_undecided(seqparity.fuzz(module, cases=4, **SMALL), "no packed sequences")
