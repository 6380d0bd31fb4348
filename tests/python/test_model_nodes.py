"""Finding a model's nodes, running them on a runtime, and the command."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exports import change, export, one_node, stack
from onnx import TensorProto, helper

import seqparity


def command(*arguments, folder=None):
    words = [sys.executable, "-m", "seqparity", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, cwd=folder)


def right(model, inputs, threads):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def in_branches(model):
    graph = model.graph
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    result = helper.make_tensor_value_info("result", TensorProto.FLOAT, None)
    choice = helper.make_node("If", ["flag"], ["result"], then_branch=branch, else_branch=branch)
    inputs = [*graph.input, helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    graph.CopyFrom(helper.make_graph([choice], "outer", inputs, [result], graph.initializer))
    return model


def in_function(model):
    names = ["X", "W", "R", "B"]
    model.functions.append(
        helper.make_function("own", "Layer", names, ["Y"], model.graph.node, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.graph.node[0].CopyFrom(helper.make_node("Layer", names, ["Y"], domain="own"))
    return model


@pytest.mark.parametrize(("wrap", "count"), [(in_branches, 2), (in_function, 1)])
def test_nodes_are_found_wherever_they_are(wrap, count):
    report = seqparity.check_model(wrap(one_node()), seqparity.onnx.weights(one_node()))
    assert report.passed and len(report.to_dict()["summary"]) == count, report


class Unrolled(torch.nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.first, self.cell = torch.nn.GRU(4, 4), cell

    def forward(self, x):
        state = None
        for row in self.first(x)[0]:
            state = self.cell(row, state)
        return state


@pytest.mark.parametrize("cell", [torch.nn.GRUCell, torch.nn.LSTMCell, torch.nn.RNNCell])
def test_an_unrolled_cell_is_never_passed_even_beside_a_node(cell):
    report = seqparity.check_model(export(Unrolled(cell(4, 5)), torch.randn(3, 2, 4)))
    assert report.exit_code == 3 and "unrolled" in str(report), report


def test_gates_without_a_recurrence_are_no_cell():
    class Gated(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Conv1d(4, 8, 1) for _ in range(3))

        def forward(self, x):
            for layer in self.layers:
                a, b = layer(x).chunk(2, 1)
                x = x + torch.tanh(a) * torch.sigmoid(b)
            return x

    report = seqparity.check_model(export(Gated(), torch.randn(1, 4, 3)))
    assert report.exit_code == 3 and "no recurrent node, and no unrolled cell" in str(report)


def test_weights_that_are_inputs_or_not_finite():
    model = one_node()
    change(model, "R", lambda array: array * np.nan)
    assert [finding.property for finding in seqparity.check_model(model).findings] == ["finite_weights"]
    del model.graph.initializer[1]
    model.graph.input.append(helper.make_tensor_value_info("R", TensorProto.FLOAT, None))
    assert "R is not a constant" in str(report := seqparity.check_model(model)) and report.exit_code == 3


@pytest.mark.parametrize(
    ("fault", "model"),
    [
        ("empty_sequence", one_node(inputs=["sequence_lens", "initial_h"])),
        ("unclipped_cell", one_node("LSTM", clip=1.0)),
        ("default_alpha", one_node(activations=["Sigmoid", "ThresholdedRelu"])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_known_fault_fails_only_a_model_that_meets_it(fault, model):
    report = seqparity.check_model(model)
    met = [note for note in report.to_dict()["notes"] if "model can meet" in note]
    assert report.exit_code == 1 and len(met) == 1 and fault in met[0], report
    for other in (one_node(inputs=["sequence_lens"]), one_node("LSTM", ["initial_h", "initial_c"])):
        report = seqparity.check_model(other)
        assert report.passed and f"[{fault}]" in str(report) and "model can meet" not in str(report)


def forgets_the_state(model, inputs, threads):
    return right(model, inputs | {name: 0 * inputs[name] for name in inputs.keys() & {"initial_h"}}, threads)


def crashes(model, inputs, threads):
    os.kill(os.getpid(), signal.SIGKILL)


def wrong_late(model, inputs, threads):
    rows, *rest = right(model, inputs, threads)
    rows[50:] *= 1.01
    return [rows, *rest]


@pytest.mark.parametrize(
    ("runtime", "words"),
    [
        (forgets_the_state, "with streaming in chunks"),
        (wrong_late, "with a long sequence"),
        (crashes, "the runtime crashed"),
        (lambda *_: time.sleep(60), "did not return within 1 s"),
        (lambda *_: 1 / 0, "raised ZeroDivisionError"),
        (lambda *given: right(*given)[:1], "shapes"),
    ],
)
def test_a_faulty_runtime_fails(runtime, words):
    report = seqparity.check_model(one_node(), runtime=runtime, timeout=1 if "return" in words else 30)
    assert report.exit_code == 1 and words in report.findings[0].message and report.findings[0].case, report


def test_a_sample_shows_what_drawn_inputs_miss():
    def wrong_on_zeros(model, inputs, threads):
        return [array + (not inputs["X"].any()) for array in right(model, inputs, threads)]

    assert seqparity.check_model(one_node(), runtime=wrong_on_zeros).passed
    assert (
        seqparity.check_model(one_node(), runtime=wrong_on_zeros, inputs=np.zeros((4, 1, 5))).exit_code == 1
    )


def test_without_time_nothing_passes():
    report = seqparity.check_model(one_node(), seconds=1e-6)
    assert report.exit_code == 3 and "--seconds" in str(report).splitlines()[0]


def test_one_waiver_covers_all_parts(tmp_path):
    waiver = {"backend": "onnxruntime", "layer": "gru", "property": "matches_source", "reason": "meant"}
    (tmp_path / "waivers.json").write_text(json.dumps([waiver]))
    module, model = stack()
    report = seqparity.check_model(model, stack(bias=False)[0], waivers=tmp_path / "waivers.json")
    assert report.passed and len({finding.backend for finding in report.findings}) == 2, report
    assert len(report.to_dict()["waivers"]) == 1 and not report.to_dict()["stale_waivers"]

    (tmp_path / "waivers.json").write_text(json.dumps([waiver | {"property": "inputs_unchanged"}]))

    def scribbles(case):
        result = seqparity.run(case)
        case.tensors["input"][...] = 7
        return result

    options = {"weights": module, "name": "onnxruntime", "waivers": tmp_path / "waivers.json", "cases": 3}
    findings = seqparity.fuzz(scribbles, dtype="float32", **options).findings
    assert len(findings) == 4 and all(finding.waived for finding in findings)


def test_the_command_saves_a_reproducer_that_replays(tmp_path):
    model = one_node("LSTM", clip=1.0)
    model.graph.node[0].name = "../<b>\x1b"
    onnx.save(model, tmp_path / "model.onnx")
    done = command("model", "model.onnx", "--report", "report.json", folder=tmp_path)
    assert done.returncode == 1 and done.stdout.startswith("../<b>\\x1b (LSTM, 5 to 6, float32) fails"), done
    report = json.loads((tmp_path / "report.json").read_text())
    replay = report["backends"][0]["rows"][0]["findings"][0]["example"]["replay"]
    assert command(*shlex.split(replay)[1:], folder=tmp_path).returncode == 1
    assert (
        command("report", "html", "report.json", "--output", "report.html", folder=tmp_path).returncode == 0
    )
    assert "&#60;b&#62;" in (tmp_path / "report.html").read_text()


def test_a_bad_file_gets_one_line(tmp_path):
    content = one_node().SerializeToString()
    wrong_shape = one_node()
    change(wrong_shape, "R", lambda array: array[:, 1:])
    files = {
        "truncated": content[:-99],
        "is empty": b"",
        "another kind": b"<html></html>",
        "zip archive": b"PK\x03\x04",
        "node node": wrong_shape.SerializeToString(),
        "less than 2 GB": content,
    }
    for words, content in files.items():
        (tmp_path / "model.onnx").write_bytes(content)
        os.truncate(tmp_path / "model.onnx", 2**33 if "GB" in words else len(content))
        with pytest.raises(seqparity.Error, match=words):
            seqparity.check_model(tmp_path / "model.onnx")
    done = command("model", tmp_path / "model.onnx")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_the_plain_program_says_what_to_install(tmp_path):
    onnx.save(one_node(), tmp_path / "model.onnx")
    for words in (["model"], ["check", "--weights"]):
        done = subprocess.run(
            [seqparity._paths.PROGRAM, *words, tmp_path / "model.onnx"], capture_output=True, text=True
        )
        assert done.returncode == 2 and "pip install" in done.stderr


def test_the_command_takes_a_model_s_weights(tmp_path):
    np.savez(
        tmp_path / "weights.npz", **{k: v.numpy() for k, v in stack(num_layers=1)[0].state_dict().items()}
    )
    done = command("fuzz", "--cases", 30, "--backend", "cpu", "--weights", "weights.npz", folder=tmp_path)
    assert (
        done.returncode == 0
        and "cpu l0: conforms" in done.stdout
        and "cpu l0_reverse: conforms" in done.stdout
    ), done
