"""PyTorch or ONNX Runtime as a contender. worker.h describes the commands.

usage: python_worker.py pytorch packed|padded THREADS
       python_worker.py onnxruntime vanilla|lbr THREADS

The input has width 1, so that only the recurrence counts.
"""

import importlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

Run = Callable[[], object]


@dataclass(frozen=True)
class Job:
    layer: str
    training: bool
    width: int
    lengths: list[int]


def prepare_pytorch(job: Job, form: str, threads: int) -> Run | None:
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    module = (torch.nn.GRU if job.layer == "gru" else torch.nn.LSTM)(1, job.width)
    batch = torch.randn(max(job.lengths), len(job.lengths), 1)
    if form == "packed":
        batch = torch.nn.utils.rnn.pack_padded_sequence(batch, sorted(job.lengths, reverse=True))
    upstream = torch.randn_like(module(batch)[0].data)

    def infer() -> None:
        with torch.inference_mode():
            module(batch)

    def train() -> None:
        module.zero_grad()
        output = module(batch)[0]
        (output.data if form == "packed" else output).backward(upstream)

    return train if job.training else infer


def prepare_onnxruntime(job: Job, form: str, threads: int) -> Run | None:
    if job.training or (form == "lbr" and job.layer != "gru"):
        return None
    numpy, onnx, runtime = map(importlib.import_module, ("numpy", "onnx", "onnxruntime"))
    random = numpy.random.default_rng(1)
    columns = job.width * (3 if job.layer == "gru" else 4)
    shapes = {"W": (1, columns, 1), "R": (1, columns, job.width), "B": (1, 2 * columns)}
    weights = [
        onnx.numpy_helper.from_array((random.uniform(-1, 1, shape) / job.width**0.5).astype("float32"), name)
        for name, shape in shapes.items()
    ]
    feed = {
        "X": random.normal(size=(max(job.lengths), len(job.lengths), 1)).astype("float32"),
        "lengths": numpy.array(job.lengths, "int32"),
    }
    attributes = {"hidden_size": job.width} | ({"linear_before_reset": 1} if form == "lbr" else {})
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(job.layer.upper(), ["X", *shapes, "lengths"], ["Y"], **attributes)],
        job.layer,
        [
            describe("X", onnx.TensorProto.FLOAT, feed["X"].shape),
            describe("lengths", onnx.TensorProto.INT32, feed["lengths"].shape),
        ],
        [describe("Y", onnx.TensorProto.FLOAT, None)],
        weights,
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 14)], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def shortest_run(run: Run, seconds: float) -> float:
    times: list[float] = []
    total = 0.0
    while total < seconds or (len(times) < 2 and total < 0.1):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return min(times)


def main() -> None:
    library, form, threads = sys.argv[1:]
    module, prepare = ("torch", prepare_pytorch) if library == "pytorch" else (library, prepare_onnxruntime)
    print(importlib.import_module(module).__version__, flush=True)
    run = None
    for line in sys.stdin:
        command, *words = line.split()
        if command == "time" and run:
            print(shortest_run(run, float(words[0])), flush=True)
            continue
        layer, mode, width, *lengths = words
        run = prepare(Job(layer, mode == "training", int(width), list(map(int, lengths))), form, int(threads))
        if run:
            run()
        print("ready" if run else "skip", flush=True)


if __name__ == "__main__":
    main()
