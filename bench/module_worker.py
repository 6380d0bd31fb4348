"""A recurrent module as a contender of modules.py, with the commands of worker.h and a Job in JSON.

usage: module_worker.py seqparity|packed|padded|onnxruntime THREADS

It also answers `memory JOB` with the megabytes by which its peak grows in three runs.
"""

import io
import json
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from modules import Job
from python_worker import Run, shortest_run

import seqparity


def session_for(module: Any, batch: Any, state: Any, threads: int) -> Run:
    """The recurrent node of the module's export alone, without the reshaping around it."""
    import onnx
    import onnxruntime

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (batch, state), file, dynamo=False)
    model = onnx.load_from_string(file.getvalue())
    node = next(node for node in model.graph.node if node.op_type in ("GRU", "LSTM"))
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
    )
    model.graph.node.remove(next(each for each in model.graph.node if each.op_type == "Squeeze"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    tensors = [batch, *state] if isinstance(state, tuple) else [batch, state]
    feed = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), tensors, strict=True)}
    return lambda: session.run(None, feed)


def swapped(module: Any, batch: Any, state: Any) -> Any:
    """Ours, once it has shown that it computes the same, also after a change that PyTorch does not record."""
    stock = type(module)
    with torch.no_grad():
        seqparity.nn.swap(module)(batch, state)
        module.weight_hh_l0.data.neg_()
        ours = module(batch, state)[0].data
        module.__class__ = stock
        torch.testing.assert_close(ours, module(batch, state)[0].data, rtol=0, atol=1e-4)
    return seqparity.nn.swap(module)


def prepare(job: Job, form: str, threads: int, verify: bool = True) -> Run | None:
    if form == ("onnxruntime" if job.training else "packed") or (
        form == "onnxruntime" and max(job.lengths) == 1
    ):
        return None
    torch.manual_seed(1)
    stack = {"num_layers": 2, "bidirectional": True} if job.training else {}
    module = getattr(torch.nn, job.layer.upper())(job.inputs, job.width, **stack).train(job.training)
    batch = torch.randn(max(job.lengths), len(job.lengths), job.inputs)
    state = None if job.training else torch.randn(1, len(job.lengths), job.width)
    if job.layer == "lstm" and state is not None:
        state = state, state.clone()
    if form == "onnxruntime":
        return session_for(module, batch, state, threads)
    is_packed = job.training and form != "padded"
    if is_packed:
        batch = torch.nn.utils.rnn.pack_padded_sequence(batch, job.lengths, enforce_sorted=False)
    if form == "seqparity":
        module = swapped(module, batch, state) if verify else seqparity.nn.swap(module)
    data = batch.data if is_packed else batch
    upstream = torch.randn(*data.shape[:-1], 2 * job.width)

    def infer() -> None:
        with torch.inference_mode():
            module(batch, state)

    def train() -> None:
        module.zero_grad()
        data.grad = None
        output = module(batch)[0]
        (output.data if is_packed else output).backward(upstream)

    data.requires_grad_(job.training)
    return train if job.training else infer


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def peak_growth(job: Job, form: str, threads: int) -> float:
    # What a library needs once, whatever the job, does not count.
    first, run = (
        prepare(each, form, threads, False) for each in (job._replace(inputs=2, width=2, lengths=[2, 1]), job)
    )
    assert first and run
    first()
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    for _ in range(3):
        run()
    return megabytes("VmHWM") - before


def main() -> None:
    form, threads = sys.argv[1], int(sys.argv[2])
    torch.set_num_threads(threads)
    print(torch.__version__, flush=True)
    run = None
    for line in sys.stdin:
        command, argument = line.split(maxsplit=1)
        if command == "time" and run:
            print(shortest_run(run, float(argument)), flush=True)
        elif command == "memory":
            print(peak_growth(Job(*json.loads(argument)), form, threads), flush=True)
        else:
            run = prepare(Job(*json.loads(argument)), form, threads)
            if run:
                run()
            print("ready" if run else "skip", flush=True)


if __name__ == "__main__":
    main()
