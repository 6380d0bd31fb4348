"""ONNX's RNN, GRU and LSTM, written from its specification in PyTorch, with gradients from autograd."""

import torch
from torch.nn import functional

ACTIVATIONS = {
    "identity": lambda x, alpha, beta: x,
    "sigmoid": lambda x, alpha, beta: torch.sigmoid(x),
    "tanh": lambda x, alpha, beta: torch.tanh(x),
    "relu": lambda x, alpha, beta: torch.relu(x),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "leaky_relu": lambda x, alpha, beta: functional.leaky_relu(x, alpha),
    "thresholded_relu": lambda x, alpha, beta: torch.where(x < alpha, 0, x),
    "scaled_tanh": lambda x, alpha, beta: alpha * torch.tanh(beta * x),
    "hard_sigmoid": lambda x, alpha, beta: torch.clamp(alpha * x + beta, 0, 1),
    "elu": lambda x, alpha, beta: functional.elu(x, alpha),
    "softsign": lambda x, alpha, beta: functional.softsign(x),
    "softplus": lambda x, alpha, beta: functional.softplus(x, threshold=50),
}
PLACES = {
    "rnn": ["activation"],
    "gru": ["gate_activation", "activation"],
    "lstm": ["gate_activation", "activation", "state_activation"],
}


def all_limits(layer):
    limits = {"reverse": "any", "clip": "any"}
    for place in PLACES[layer]:
        limits |= {place: list(ACTIVATIONS), f"{place}_alpha": "any", f"{place}_beta": "any"}
    return limits | {"gru": {"linear_before_reset": "any"}, "lstm": {"input_forget": "any"}, "rnn": {}}[layer]


def step(case, x, h, c, weight, bias, peephole):
    """`x` is projected and has its bias. Gives the new hidden and cell rows."""
    attributes, clip = case.attributes, case.attributes.get("clip")

    def activate(place, argument):
        parameters = (attributes.get(f"{place}_{name}") for name in ("alpha", "beta"))
        return ACTIVATIONS[attributes[place]](argument.clamp(-clip, clip) if clip else argument, *parameters)

    if case.layer == "rnn":
        return activate("activation", x + h @ weight.T + bias), c
    if case.layer == "gru":
        (xz, xr, xh), (rz, rr, rh), (bz, br, bh) = x.chunk(3, 1), weight.chunk(3), bias.chunk(3)
        z = activate("gate_activation", xz + h @ rz.T + bz)
        r = activate("gate_activation", xr + h @ rr.T + br)
        carried = r * (h @ rh.T + bh) if attributes["linear_before_reset"] else (r * h) @ rh.T + bh
        return (1 - z) * activate("activation", xh + carried) + z * h, c

    def gate(total, index, cell):
        return activate("gate_activation", total if peephole is None else total + peephole[index] * cell)

    i, o, f, g = (x + h @ weight.T + bias).chunk(4, 1)
    i = gate(i, 0, c)
    c = (1 - i if attributes.get("input_forget") else gate(f, 2, c)) * c + i * activate("activation", g)
    return gate(o, 1, c) * activate("state_activation", c), c


def cell(case):
    """A kernel in the onnx convention."""
    lengths = torch.from_numpy(case.tensors["sequence_lens"])
    t = {
        name: torch.tensor(
            values, dtype=getattr(torch, case.dtype), requires_grad=f"grad_{name}" in case.wanted
        )
        for name, values in case.tensors.items()
    }
    (steps, count, _), (_, rows, width) = t["X"].shape, t["R"].shape
    zeros = t["X"].new_zeros(1, count, width)
    h, c = t.get("initial_h", zeros)[0], t.get("initial_c", zeros)[0]
    input_bias, bias = t.get("B", zeros.new_zeros(1, 2 * rows))[0].chunk(2)
    peephole = t["P"].reshape(3, width) if "P" in t else None
    outputs, inputs = [zeros] * steps, t["X"].unbind()
    for k in reversed(range(steps)) if case.attributes["reverse"] else range(steps):
        live = torch.nonzero(k < lengths)[:, 0]
        x = inputs[k][live] @ t["W"][0].T + input_bias
        new_h, new_c = step(case, x, h[live], c[live], t["R"][0], bias, peephole)
        h, c = h.index_copy(0, live, new_h), c.index_copy(0, live, new_c)
        outputs[k] = h[None]
    result = {"Y": torch.cat([zeros[:0], *outputs])[:, None], "Y_h": h[None]}
    if case.layer == "lstm":
        result["Y_c"] = c[None]

    seeded = [name for name in result if f"grad_{name}" in t and result[name].requires_grad]
    torch.autograd.backward([result[name] for name in seeded], [t[f"grad_{name}"] for name in seeded])
    for name, leaf in t.items():
        if leaf.requires_grad:
            result[f"grad_{name}"] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
    return result
