"""Usage: networks.py [COUNT [SEED]]

Holds the sensitivity bound to real kernels. Correct results must never fail or be suspect, and a float32
one that passes must not pass once its weights are rounded to TF32, or one gradient is 1% off. Exits with 1
otherwise.
"""

import collections
import random
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch.nn.utils import rnn

import seqparity

SOURCES = ["pytorch", "pytorch without oneDNN", "onnxruntime", "cpu", "openblas", "reference"]
ONNX_GATES = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}
Arrays = dict[str, Any]


@dataclass
class Trial:
    source: str
    dtype: str
    gain: float  # On PyTorch's initial weights.
    values: str
    module: Any
    lengths: list[int]
    inputs: Arrays

    @property
    def layer(self) -> str:
        return type(self.module).__name__.lower()


def draw(number: int, seed: int) -> Trial:
    chance = random.Random(f"{seed} {number}")
    torch.manual_seed(chance.getrandbits(31))
    source = SOURCES[number % len(SOURCES)]
    dtype = chance.choice(["float32", "float16", "bfloat16"]) if source.startswith("pytorch") else "float32"
    kind = chance.choice([torch.nn.GRU] * 4 + [torch.nn.LSTM] * 4 + [torch.nn.RNN] * 2)
    options: dict[str, Any] = {"num_layers": chance.randint(1, 4), "bidirectional": chance.random() < 0.5}
    if kind is torch.nn.RNN:
        options["nonlinearity"] = chance.choice(["tanh", "tanh", "relu"])
    steps, width = chance.choice([(5, 128), (20, 96), (20, 16), (50, 64), (50, 32), (150, 24), (500, 16)])
    if kind is torch.nn.LSTM and source != "onnxruntime" and chance.random() < 0.15:
        options["proj_size"] = width // 2
    module = kind(chance.choice([1, 13, 40]), width, **options)
    gain = chance.choice([1, 1, 1, 3])
    for weight in module.parameters():
        weight.data *= gain
    module = module.to(getattr(torch, dtype))

    lengths = [steps] + [
        chance.choice([steps, chance.randint(1, steps)]) for _ in range(chance.randint(0, 2))
    ]
    chance.shuffle(lengths)
    sides, rows = 1 + module.bidirectional, module.proj_size or width
    inputs = {
        "input": torch.randn(steps, len(lengths), module.input_size),
        "grad_output": torch.randn(steps, len(lengths), sides * rows),
    }
    values = chance.choice(["random"] * 4 + ["constant"])
    if values == "constant":
        inputs = {
            "input": inputs["input"][:1].repeat(steps, 1, 1),
            "grad_output": inputs["grad_output"] * 0 + 1,
        }
    if chance.random() < 0.5:
        for name, columns in [("h_0", rows), ("c_0", width)][: 1 + (kind is torch.nn.LSTM)]:
            inputs[name] = torch.randn(module.num_layers * sides, len(lengths), columns) / 2
    inputs = {name: tensor.to(getattr(torch, dtype)) for name, tensor in inputs.items()}
    return Trial(source, dtype, gain, values, module, lengths, inputs)


def case_of(trial: Trial, weights: Arrays) -> seqparity.Case:
    tensors = trial.inputs | weights | {"lengths": np.array(trial.lengths)}
    if trial.source == "onnxruntime":
        del tensors["grad_output"]
    activation = getattr(trial.module, "nonlinearity", None)
    contract = "" if trial.dtype == "float32" else f"{trial.dtype}-eager"
    return seqparity.Case(
        trial.layer, tensors, convention="pytorch", activation=activation, contract=contract
    )


def run_pytorch(trial: Trial, weights: Arrays) -> Arrays:
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in (trial.inputs | weights).items()}
    upstream, data = leaves.pop("grad_output"), leaves["input"]
    ragged = len(set(trial.lengths)) > 1
    if ragged:
        data = rnn.pack_padded_sequence(data, torch.tensor(trial.lengths), enforce_sorted=False)
    state = (leaves["h_0"], leaves["c_0"]) if "c_0" in leaves else leaves.get("h_0")
    torch.backends.mkldnn.enabled = trial.source == "pytorch"
    output, final = torch.func.functional_call(
        trial.module, {name: leaves[name] for name in weights}, (data, state)
    )
    if ragged:
        output = rnn.pad_packed_sequence(output)[0]
    output.backward(upstream.detach())
    result = dict(
        zip(["output", "h_n", "c_n"], [output, *(final if trial.layer == "lstm" else [final])], strict=False)
    )
    return result | {f"grad_{name}": leaf.grad for name, leaf in leaves.items()}


def run_onnxruntime(trial: Trial, weights: Arrays) -> Arrays:
    """A node for each layer, one after another."""
    module, rows = trial.module, trial.inputs["input"].numpy()
    sides = ["", "_reverse"][: 1 + module.bidirectional]
    options: dict[str, Any] = {"direction": "bidirectional" if module.bidirectional else "forward"}
    if trial.layer == "gru":
        options["linear_before_reset"] = 1
    if trial.layer == "rnn":
        options["activations"] = [module.nonlinearity.capitalize()] * len(sides)
    names = ["Y", "h_n", "c_n"][: 3 if trial.layer == "lstm" else 2]
    gates = ONNX_GATES[trial.layer]

    def stacked(name: str) -> Any:
        blocks = (weights[name + side].chunk(len(gates)) for side in sides)
        return torch.stack([torch.cat([each[gate] for gate in gates]) for each in blocks]).numpy()

    finals = []
    for k in range(module.num_layers):
        feed = {"X": rows, "W": stacked(f"weight_ih_l{k}"), "R": stacked(f"weight_hh_l{k}")}
        feed["B"] = np.concatenate([stacked(f"bias_ih_l{k}"), stacked(f"bias_hh_l{k}")], 1)
        feed["lengths"] = np.array(trial.lengths, np.int32)
        for name in sorted(trial.inputs.keys() & {"h_0", "c_0"}, reverse=True):
            feed[name] = trial.inputs[name].split(len(sides))[k].numpy()
        node = helper.make_node(
            trial.layer.upper(), list(feed), names, hidden_size=module.hidden_size, **options
        )
        given = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in feed.items()
        ]
        wanted = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph([node], "layer", given, wanted)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
        rows, *final = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
        rows = rows.transpose(0, 2, 1, 3).reshape(len(rows), len(trial.lengths), -1)
        finals.append(final)
    return {"output": rows} | dict(
        zip(names[1:], map(np.concatenate, zip(*finals, strict=True)), strict=True)
    )


def compute(trial: Trial, weights: Arrays) -> Arrays:
    if trial.source.startswith("pytorch"):
        return run_pytorch(trial, weights)
    if trial.source == "onnxruntime":
        return run_onnxruntime(trial, weights)
    return seqparity.run(case_of(trial, weights), trial.source)


def verdict_of(case: seqparity.Case, result: Arrays) -> tuple[str, float]:
    """With the coarsest resolution of its passes."""
    tensors = seqparity.judge(case, result).to_dict()["backends"][0]["rows"][0]["tensors"].values()
    order = ["fail", "suspect", "inconclusive", "pass"]
    worst = next(verdict for verdict in order if any(tensor["verdicts"][verdict] for tensor in tensors))
    return worst, max(tensor["resolution"] or 0 for tensor in tensors)


def spoiled(trial: Trial, weights: Arrays, result: Arrays, number: int) -> dict[str, Arrays]:
    def to_tf32(weight: Any) -> Any:
        return (weight.view(torch.int32) + (1 << 12) >> 13 << 13).view(torch.float32)

    results = {"TF32 weights": compute(trial, {name: to_tf32(weight) for name, weight in weights.items()})}
    if gradients := sorted(name for name in result if name.startswith("grad_")):
        name = random.Random(number).choice(gradients)
        results["a gradient 1% off"] = result | {name: result[name] * 1.01}
    return results


def main(count: int = 300, seed: int = 1) -> int:
    tally: collections.Counter[tuple[str, str]] = collections.Counter()
    for number in range(count):
        trial = draw(number, seed)
        weights = dict(trial.module.state_dict())
        case, result = case_of(trial, weights), compute(trial, weights)
        verdict, resolution = verdict_of(case, result)
        sharp = verdict == "pass" and resolution <= 1e-3
        group = f"correct, {trial.dtype}, {'default weights' if trial.gain == 1 else 'weights times 3'}"
        tally[group, "pass at 1e-3" if sharp else verdict] += 1
        remarks = []
        if trial.dtype == "float32" and trial.gain == 1 and verdict == "pass":
            for fault, wrong in spoiled(trial, weights, result, number).items():
                remarks.append(f"{fault}: {(found := verdict_of(case, wrong)[0])}")
                tally[fault, found] += 1
        about = f"{trial.source} {trial.dtype} {trial.module} x{trial.gain} {trial.values} {trial.lengths}"
        print(f"{number}: {about}: {verdict} {resolution:.2g}", *remarks, sep="; ", file=sys.stderr)
    for (group, verdict), cases in sorted(tally.items()):
        print(f"{group:38} {verdict:14} {cases:4}")
    return any(
        verdict in ("fail", "suspect") if group.startswith("correct") else verdict == "pass"
        for group, verdict in tally
    )


if __name__ == "__main__":
    sys.exit(int(main(*map(int, sys.argv[1:]))))
