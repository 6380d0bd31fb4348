"""A contender of attention.py, with the commands of worker.h and two more:

    save FILE    writes the output and final state of the job's first run
    memory       answers by how many MB that run raised the peak of the process

usage: attention_worker.py THREADS cpu LIBRARY | THREADS onnxruntime|transformers
"""

import ctypes
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from python_worker import shortest_run

Array = NDArray[np.float32]
# Continues from the state that the last run left, and gives the output and the new state.
Run = Callable[[], tuple[Any, Any]]


class Data(NamedTuple):
    query: Array  # [1, T, H, K]
    key: Array
    value: Array  # [1, T, H, V]
    decay: Array  # [1, T, H]
    beta: Array
    state: Array  # [1, H, K, V]
    output: Array


def aligned(values: Array) -> Array:
    """A copy that starts a cache line, as the libraries' own tensors do."""
    memory = np.empty(values.size + 16, np.float32)
    copy = memory[-memory.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


def draw(steps: int, heads: int, keys: int, values: int) -> Data:
    random = np.random.default_rng(1)

    def uniform(least: float, most: float, *shape: int) -> Array:
        return aligned(random.random((1, *shape), np.float32) * np.float32(most - least) + np.float32(least))

    query, key = uniform(-1, 1, steps, heads, keys), uniform(-1, 1, steps, heads, keys)
    for vectors in query, key:
        vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    value = uniform(-1, 1, steps, heads, values)
    decay, beta = uniform(-0.1, 0, steps, heads), uniform(0, 1, steps, heads)
    return Data(query, key, value, decay, beta, uniform(-1, 1, heads, keys, values), aligned(value * 0))


def prepare_cpu(data: Data, threads: int, library: str) -> Run:
    sizes = (*data.key.shape[1:], data.value.shape[-1], threads)
    call = (ctypes.c_int64 * 12)(*sizes, *(array.ctypes.data for array in data))
    function = ctypes.CDLL(library).gated_delta_rule

    def run() -> tuple[Array, Array]:
        if function(call) != 0:
            sys.exit(1)
        return data.output, data.state

    return run


def prepare_onnxruntime(data: Data, threads: int) -> Run:
    onnx, runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
    _, steps, heads, _ = data.key.shape
    given = {name: getattr(data, name).reshape(1, steps, -1) for name in ("query", "key", "value")}
    given |= {"state": data.state, "decay": data.decay, "beta": data.beta}
    outputs = {"output": data.output.reshape(1, steps, -1), "final_state": data.state}

    def describe(tensors: dict[str, Array]) -> list[object]:
        make = onnx.helper.make_tensor_value_info
        return [make(name, onnx.TensorProto.FLOAT, array.shape) for name, array in tensors.items()]

    node = onnx.helper.make_node(
        "LinearAttention",
        list(given),
        list(outputs),
        domain="com.microsoft",
        update_rule="gated_delta",
        q_num_heads=heads,
        kv_num_heads=heads,
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "attention", describe(given), describe(outputs)),
        opset_imports=[onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for bind, tensors in (binding.bind_input, given), (binding.bind_output, outputs):
        for name, array in tensors.items():
            bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)

    def run() -> tuple[Array, Array]:
        session.run_with_iobinding(binding)
        return data.output, data.state

    return run


def prepare_transformers(data: Data, threads: int) -> Run:
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    # It would say that the kernels for GPUs are absent.
    importlib.import_module("transformers").logging.set_verbosity_error()
    model = importlib.import_module("transformers.models.qwen3_next.modeling_qwen3_next")
    *inputs, state, _ = map(torch.from_numpy, data)
    # The model chooses in the same way.
    decodes = data.key.shape[1] == 1
    rule = model.torch_recurrent_gated_delta_rule if decodes else model.torch_chunk_gated_delta_rule

    def run() -> tuple[Any, Any]:
        nonlocal state
        with torch.inference_mode():
            output, state = rule(*inputs, initial_state=state, output_final_state=True)
        return output, state

    return run


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    threads, form = int(sys.argv[1]), sys.argv[2]
    print("this build" if form == "cpu" else importlib.import_module(form).__version__, flush=True)
    for line in sys.stdin:
        command, argument = (*line.strip().split(maxsplit=1), "")[:2]
        if command == "prepare":
            data = draw(*map(int, argument.split()))
            if form == "cpu":
                run = prepare_cpu(data, threads, sys.argv[3])
            elif form == "transformers":
                run = prepare_transformers(data, threads)
            else:
                run = prepare_onnxruntime(data, threads)
            Path("/proc/self/clear_refs").write_text("5")
            before = megabytes("VmRSS")
            result = run()
            growth = megabytes("VmHWM") - before
            first = [np.asarray(each).copy() for each in result]
            print("ready", flush=True)
        elif command == "save":
            np.savez(argument, *first)
            print("saved", flush=True)
        else:
            print(growth if command == "memory" else shortest_run(run, float(argument)), flush=True)


if __name__ == "__main__":
    main()
