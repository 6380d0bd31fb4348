"""A blind benchmark of diagnosis: 40 one-line slips in the formulas of a numpy GRU and LSTM.

The faults and their labels were written by a model without sight of the search that diagnoses them. It read
only docs/layers.md, docs/python.md and examples/python/numpy_gru.py, and fixed the labels before any run.

A fault's `sites` are the right answers to "where is it?": an equation or a tensor. A slip in backward belongs
to the equation whose result gets a wrong gradient, so a wrong gradient handed to the previous step belongs to
that state's equation; or else to the parameter's gradient. There is a second site only where the same
function can be written as a slip in another equation, or where the slip concerns just one named tensor.

    python formula_faults.py [NAME ...]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import seqparity

Tensors = dict[str, NDArray[Any]]

# In both kernels, d_y is the gradient of y, and da_y that of y before its activation.
GRU = """
def gru(tensors, attributes):
    offsets, x, state_weight = tensors["offsets"], tensors["input"], tensors["state_weight"]
    origin_mode, linear_before_reset = attributes["origin_mode"], attributes["linear_before_reset"]
    T, N, D = len(x), len(offsets) - 1, len(state_weight)
    w_u, w_r = np.split(tensors["gate_weight"], 2, axis=1)
    b_u, b_r, b_c = np.split(tensors.get("bias", zeros(3 * D)), 3)
    state_bias, h0 = tensors.get("state_bias", zeros(D)), tensors.get("h0", zeros(N, D))
    grad_hidden = tensors.get("grad_hidden", zeros(T, D))
    grad_final_hidden = tensors.get("grad_final_hidden", zeros(N, D))
    hidden, final_hidden, grad_input, grad_h0 = zeros(T, D), zeros(N, D), zeros(T, 3 * D), zeros(N, D)
    grad_gate_weight, grad_state_weight, grad_state_bias = zeros(D, 2 * D), zeros(D, D), zeros(D)

    for s in range(N):
        steps = range(offsets[s], offsets[s + 1])
        h, saved = h0[s], []
        for t in reversed(steps) if attributes["reverse"] else steps:
            h_prev = h
            x_u, x_r, x_c = x[t].reshape(3, D)
            u = sigmoid(x_u + b_u + h_prev @ w_u)
            r = sigmoid(x_r + b_r + h_prev @ w_r)
            if linear_before_reset:
                c = tanh(x_c + b_c + r * (h_prev @ state_weight + state_bias))
            else:
                c = tanh(x_c + b_c + (r * h_prev) @ state_weight)
            h = u * h_prev + (1 - u) * c if origin_mode else (1 - u) * h_prev + u * c
            hidden[t] = h
            saved.append((t, h_prev, u, r, c, h))
        final_hidden[s] = h

        d_h = grad_final_hidden[s]
        for t, h_prev, u, r, c, h in reversed(saved):
            d_h = d_h + grad_hidden[t]
            d_u = d_h * (h_prev - c) if origin_mode else d_h * (c - h_prev)
            d_c = d_h * (1 - u) if origin_mode else d_h * u
            d_h_prev = d_h * u if origin_mode else d_h * (1 - u)
            da_c = d_c * (1 - c * c)
            if linear_before_reset:
                d_r = da_c * (h_prev @ state_weight + state_bias)
                d_h_prev += (da_c * r) @ state_weight.T
                grad_state_weight += outer(h_prev, da_c * r)
                grad_state_bias += da_c * r
            else:
                d_reset_hidden = da_c @ state_weight.T
                d_r = d_reset_hidden * h_prev
                d_h_prev += d_reset_hidden * r
                grad_state_weight += outer(r * h_prev, da_c)
            da_u = d_u * u * (1 - u)
            da_r = d_r * r * (1 - r)
            d_h_prev += da_u @ w_u.T + da_r @ w_r.T
            grad_gate_weight += outer(h_prev, concatenate([da_u, da_r]))
            grad_input[t] = concatenate([da_u, da_r, da_c])
            d_h = d_h_prev
        grad_h0[s] = d_h

    return dict(
        hidden=hidden, final_hidden=final_hidden, grad_input=grad_input, grad_h0=grad_h0,
        grad_gate_weight=grad_gate_weight, grad_state_weight=grad_state_weight,
        grad_bias=grad_input.sum(axis=0), grad_state_bias=grad_state_bias,
    )
"""

LSTM = """
def lstm(tensors, attributes):
    offsets, x, weight = tensors["offsets"], tensors["input"], tensors["weight"]
    T, N, D = len(x), len(offsets) - 1, len(weight)
    w_g, w_i, w_f, w_o = np.split(weight, 4, axis=1)
    b_g, b_i, b_f, b_o = np.split(tensors.get("bias", zeros(4 * D)), 4)
    p_i, p_f, p_o = np.split(tensors.get("peephole", zeros(3 * D)), 3)
    h0, c0 = tensors.get("h0", zeros(N, D)), tensors.get("c0", zeros(N, D))
    grad_hidden, grad_cell = tensors.get("grad_hidden", zeros(T, D)), tensors.get("grad_cell", zeros(T, D))
    grad_final_hidden = tensors.get("grad_final_hidden", zeros(N, D))
    grad_final_cell = tensors.get("grad_final_cell", zeros(N, D))
    hidden, cell, final_hidden, final_cell = zeros(T, D), zeros(T, D), zeros(N, D), zeros(N, D)
    grad_input, grad_h0, grad_c0 = zeros(T, 4 * D), zeros(N, D), zeros(N, D)
    grad_weight, grad_peephole = zeros(D, 4 * D), zeros(3 * D)

    for s in range(N):
        steps = range(offsets[s], offsets[s + 1])
        h, c, saved = h0[s], c0[s], []
        for t in reversed(steps) if attributes["reverse"] else steps:
            h_prev, c_prev = h, c
            x_g, x_i, x_f, x_o = x[t].reshape(4, D)
            g = tanh(x_g + b_g + h_prev @ w_g)
            i = sigmoid(x_i + b_i + h_prev @ w_i + p_i * c_prev)
            f = sigmoid(x_f + b_f + h_prev @ w_f + p_f * c_prev)
            c = i * g + f * c_prev
            o = sigmoid(x_o + b_o + h_prev @ w_o + p_o * c)
            h = o * tanh(c)
            hidden[t], cell[t] = h, c
            saved.append((t, h_prev, c_prev, g, i, f, o, c, h))
        final_hidden[s], final_cell[s] = h, c

        d_h, d_c = grad_final_hidden[s], grad_final_cell[s]
        for t, h_prev, c_prev, g, i, f, o, c, h in reversed(saved):
            d_h = d_h + grad_hidden[t]
            d_c = d_c + grad_cell[t]
            da_o = d_h * tanh(c) * o * (1 - o)
            d_c = d_c + d_h * o * (1 - tanh(c) ** 2) + da_o * p_o
            da_g = d_c * i * (1 - g * g)
            da_i = d_c * g * i * (1 - i)
            da_f = d_c * c_prev * f * (1 - f)
            grad_input[t] = da = concatenate([da_g, da_i, da_f, da_o])
            grad_weight += outer(h_prev, da)
            grad_peephole += concatenate([da_i * c_prev, da_f * c_prev, da_o * c])
            d_h = da @ weight.T
            d_c = d_c * f + da_i * p_i + da_f * p_f
        grad_h0[s], grad_c0[s] = d_h, d_c

    return dict(
        hidden=hidden, cell=cell, final_hidden=final_hidden, final_cell=final_cell,
        grad_input=grad_input, grad_h0=grad_h0, grad_c0=grad_c0, grad_weight=grad_weight,
        grad_bias=grad_input.sum(axis=0), grad_peephole=grad_peephole,
    )
"""

SOURCES = {"gru": GRU, "lstm": LSTM}


@dataclass(frozen=True)
class Fault:
    """The kernel of `layer`, with its line `before` replaced by `after`."""

    name: str
    layer: str
    before: str
    after: str
    sites: tuple[str, ...]


FAULTS = [
    # GRU, forward
    Fault(
        "gru_update_hard_sigmoid",
        "gru",
        "u = sigmoid(x_u + b_u + h_prev @ w_u)",
        "u = np.clip(0.2 * (x_u + b_u + h_prev @ w_u) + 0.5, 0, 1)",
        ("update",),
    ),
    Fault(
        "gru_update_reads_initial_state",
        "gru",
        "u = sigmoid(x_u + b_u + h_prev @ w_u)",
        "u = sigmoid(x_u + b_u + h0[s] @ w_u)",
        ("update",),
    ),
    Fault(
        "gru_reset_takes_update_bias",
        "gru",
        "r = sigmoid(x_r + b_r + h_prev @ w_r)",
        "r = sigmoid(x_r + b_u + h_prev @ w_r)",
        ("reset", "bias"),
    ),
    Fault(
        "gru_reset_bracket_closed_early",
        "gru",
        "r = sigmoid(x_r + b_r + h_prev @ w_r)",
        "r = sigmoid(x_r + b_r) + h_prev @ w_r",
        ("reset",),
    ),
    Fault(
        "gru_state_weight_transposed",
        "gru",
        "c = tanh(x_c + b_c + (r * h_prev) @ state_weight)",
        "c = tanh(x_c + b_c + state_weight @ (r * h_prev))",
        ("candidate", "state_weight"),
    ),
    Fault(
        "gru_candidate_gated_by_update",
        "gru",
        "c = tanh(x_c + b_c + (r * h_prev) @ state_weight)",
        "c = tanh(x_c + b_c + (u * h_prev) @ state_weight)",
        ("candidate", "reset"),
    ),
    Fault(
        "gru_state_bias_outside_reset",
        "gru",
        "c = tanh(x_c + b_c + r * (h_prev @ state_weight + state_bias))",
        "c = tanh(x_c + b_c + r * (h_prev @ state_weight) + state_bias)",
        ("candidate", "state_bias"),
    ),
    Fault(
        "gru_input_bias_inside_reset",
        "gru",
        "c = tanh(x_c + b_c + r * (h_prev @ state_weight + state_bias))",
        "c = tanh(x_c + r * (h_prev @ state_weight + state_bias + b_c))",
        ("candidate", "bias"),
    ),
    Fault(
        "gru_blend_keeps_reset_state",
        "gru",
        "h = u * h_prev + (1 - u) * c if origin_mode else (1 - u) * h_prev + u * c",
        "h = u * r * h_prev + (1 - u) * c if origin_mode else (1 - u) * r * h_prev + u * c",
        ("hidden",),
    ),
    Fault(
        "gru_blend_without_complement",
        "gru",
        "h = u * h_prev + (1 - u) * c if origin_mode else (1 - u) * h_prev + u * c",
        "h = u * h_prev + (1 - u) * c if origin_mode else u * h_prev + u * c",
        ("hidden",),
    ),
    # GRU, backward
    Fault(
        "gru_back_tanh_applied_twice",
        "gru",
        "da_c = d_c * (1 - c * c)",
        "da_c = d_c * (1 - tanh(c) ** 2)",
        ("candidate",),
    ),
    Fault(
        "gru_back_update_uses_new_state",
        "gru",
        "d_u = d_h * (h_prev - c) if origin_mode else d_h * (c - h_prev)",
        "d_u = d_h * (h - c) if origin_mode else d_h * (c - h)",
        ("update",),
    ),
    Fault(
        "gru_back_update_sign_of_other_mode",
        "gru",
        "d_u = d_h * (h_prev - c) if origin_mode else d_h * (c - h_prev)",
        "d_u = d_h * (h_prev - c)",
        ("update",),
    ),
    Fault(
        "gru_back_reset_slope_mixes_gates",
        "gru",
        "da_r = d_r * r * (1 - r)",
        "da_r = d_r * r * (1 - u)",
        ("reset",),
    ),
    Fault(
        "gru_back_reset_forgets_state_bias",
        "gru",
        "d_r = da_c * (h_prev @ state_weight + state_bias)",
        "d_r = da_c * (h_prev @ state_weight)",
        ("reset",),
    ),
    Fault(
        "gru_back_direct_path_overwritten",
        "gru",
        "d_h_prev += d_reset_hidden * r",
        "d_h_prev = d_reset_hidden * r",
        ("hidden",),
    ),
    Fault(
        "gru_back_gate_weights_not_transposed",
        "gru",
        "d_h_prev += da_u @ w_u.T + da_r @ w_r.T",
        "d_h_prev += da_u @ w_u + da_r @ w_r",
        ("hidden",),
    ),
    Fault(
        "gru_back_state_weight_without_reset",
        "gru",
        "grad_state_weight += outer(r * h_prev, da_c)",
        "grad_state_weight += outer(h_prev, da_c)",
        ("grad_state_weight",),
    ),
    Fault(
        "gru_back_state_bias_without_reset",
        "gru",
        "grad_state_bias += da_c * r",
        "grad_state_bias += da_c",
        ("grad_state_bias",),
    ),
    Fault(
        "gru_back_gate_weight_not_summed",
        "gru",
        "grad_gate_weight += outer(h_prev, concatenate([da_u, da_r]))",
        "grad_gate_weight = outer(h_prev, concatenate([da_u, da_r]))",
        ("grad_gate_weight",),
    ),
    # LSTM, forward
    Fault(
        "lstm_candidate_bias_twice",
        "lstm",
        "g = tanh(x_g + b_g + h_prev @ w_g)",
        "g = tanh(x_g + b_g + h_prev @ w_g + b_g)",
        ("candidate", "bias"),
    ),
    Fault(
        "lstm_candidate_recurs_on_cell",
        "lstm",
        "g = tanh(x_g + b_g + h_prev @ w_g)",
        "g = tanh(x_g + b_g + c_prev @ w_g)",
        ("candidate",),
    ),
    Fault(
        "lstm_input_peephole_added",
        "lstm",
        "i = sigmoid(x_i + b_i + h_prev @ w_i + p_i * c_prev)",
        "i = sigmoid(x_i + b_i + h_prev @ w_i + p_i + c_prev)",
        ("input_gate",),
    ),
    Fault(
        "lstm_forget_plus_one",
        "lstm",
        "f = sigmoid(x_f + b_f + h_prev @ w_f + p_f * c_prev)",
        "f = sigmoid(x_f + b_f + h_prev @ w_f + p_f * c_prev + 1)",
        ("forget_gate",),
    ),
    Fault(
        "lstm_forget_takes_input_peephole",
        "lstm",
        "f = sigmoid(x_f + b_f + h_prev @ w_f + p_f * c_prev)",
        "f = sigmoid(x_f + b_f + h_prev @ w_f + p_i * c_prev)",
        ("forget_gate", "peephole"),
    ),
    Fault(
        "lstm_output_peeps_at_old_cell",
        "lstm",
        "o = sigmoid(x_o + b_o + h_prev @ w_o + p_o * c)",
        "o = sigmoid(x_o + b_o + h_prev @ w_o + p_o * c_prev)",
        ("output_gate",),
    ),
    Fault(
        "lstm_gates_coupled",
        "lstm",
        "c = i * g + f * c_prev",
        "c = (1 - f) * g + f * c_prev",
        ("cell", "input_gate"),
    ),
    Fault(
        "lstm_cell_stored_squashed",
        "lstm",
        "c = i * g + f * c_prev",
        "c = tanh(i * g + f * c_prev)",
        ("cell",),
    ),
    Fault("lstm_hidden_from_old_cell", "lstm", "h = o * tanh(c)", "h = o * tanh(c_prev)", ("hidden",)),
    Fault("lstm_output_gate_inside_tanh", "lstm", "h = o * tanh(c)", "h = tanh(o * c)", ("hidden",)),
    # LSTM, backward
    Fault(
        "lstm_back_candidate_sigmoid_slope",
        "lstm",
        "da_g = d_c * i * (1 - g * g)",
        "da_g = d_c * i * g * (1 - g)",
        ("candidate",),
    ),
    Fault(
        "lstm_back_input_gate_without_slope",
        "lstm",
        "da_i = d_c * g * i * (1 - i)",
        "da_i = d_c * g",
        ("input_gate",),
    ),
    Fault(
        "lstm_back_forget_uses_new_cell",
        "lstm",
        "da_f = d_c * c_prev * f * (1 - f)",
        "da_f = d_c * c * f * (1 - f)",
        ("forget_gate",),
    ),
    Fault(
        "lstm_back_output_gate_without_tanh",
        "lstm",
        "da_o = d_h * tanh(c) * o * (1 - o)",
        "da_o = d_h * c * o * (1 - o)",
        ("output_gate",),
    ),
    Fault(
        "lstm_back_output_peephole_path_lost",
        "lstm",
        "d_c = d_c + d_h * o * (1 - tanh(c) ** 2) + da_o * p_o",
        "d_c = d_c + d_h * o * (1 - tanh(c) ** 2)",
        ("cell",),
    ),
    Fault(
        "lstm_back_square_misplaced",
        "lstm",
        "d_c = d_c + d_h * o * (1 - tanh(c) ** 2) + da_o * p_o",
        "d_c = d_c + d_h * o * (1 - tanh(c)) ** 2 + da_o * p_o",
        ("cell",),
    ),
    Fault(
        "lstm_back_carry_without_forget",
        "lstm",
        "d_c = d_c * f + da_i * p_i + da_f * p_f",
        "d_c = d_c + da_i * p_i + da_f * p_f",
        ("cell",),
    ),
    Fault(
        "lstm_back_hidden_carry_dropped",
        "lstm",
        "d_h = d_h + grad_hidden[t]",
        "d_h = grad_hidden[t]",
        ("hidden",),
    ),
    Fault(
        "lstm_back_weight_uses_new_state",
        "lstm",
        "grad_weight += outer(h_prev, da)",
        "grad_weight += outer(h, da)",
        ("grad_weight",),
    ),
    Fault(
        "lstm_back_peephole_uses_old_cell",
        "lstm",
        "grad_peephole += concatenate([da_i * c_prev, da_f * c_prev, da_o * c])",
        "grad_peephole += concatenate([da_i * c_prev, da_f * c_prev, da_o * c_prev])",
        ("grad_peephole",),
    ),
]


def sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-x)))


def zeros(*shape: int) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)


def make_kernel(layer: str, fault: Fault | None = None) -> Callable[[seqparity.Case], Tensors]:
    """The kernel of `layer`: the correct one, or the one with `fault`."""
    lines = SOURCES[layer].splitlines()
    if fault:
        (index,) = (n for n, line in enumerate(lines) if line.strip() == fault.before)
        lines[index] = lines[index].replace(fault.before, fault.after)
    scope: dict[str, Any] = {"np": np, "sigmoid": sigmoid, "zeros": zeros}
    scope |= {"tanh": np.tanh, "outer": np.outer, "concatenate": np.concatenate}
    exec("\n".join(lines), scope)

    def kernel(case: seqparity.Case) -> Tensors:
        with np.errstate(all="ignore"):
            results = scope[layer](case.tensors, case.attributes)
        return {name: value for name, value in results.items() if name in case.wanted}

    return kernel


def check(layer: str, fault: Fault | None = None) -> seqparity.Report:
    """Runs the quick gate on the kernel of `layer`, with default activations and small shapes."""
    limits: dict[str, Any] = {"max_width": 32, "max_steps": 40, "max_sequences": 20}
    limits |= {"gate_activation": "sigmoid", "activation": "tanh"}
    without = ["input_weight"]
    if layer == "gru":
        without += ["batch_gate", "batch_reset_hidden_prev", "batch_hidden"]
    else:
        limits["state_activation"] = "tanh"
    kernel = make_kernel(layer, fault)
    return seqparity.check(
        kernel, layer, dtype="float32", quick=True, backward=True, limits=limits, without=without
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Counts the faults that are caught, and rightly placed.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="the faults to run (default: all)")
    names = parser.parse_args().names
    if unknown := set(names) - {fault.name for fault in FAULTS}:
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    faults = [fault for fault in FAULTS if not names or fault.name in names]

    totals: Counter[str] = Counter()
    for fault in faults:
        report = check(fault.layer, fault)
        outcome, details = "missed", ""
        if report.findings and not report.passed:
            finding = report.findings[0]
            site = finding.site
            outcome = "placed" if site in fault.sites else "misplaced" if site else "unplaced"
            details = f"  site={site!r}  explanation={finding.explanation!r}  diagnosis={finding.diagnosis!r}"
        totals[outcome] += 1
        print(f"{fault.name:<38} exit {report.exit_code}  {outcome:<9}{details}", flush=True)
    print(
        f"caught {len(faults) - totals['missed']} of {len(faults)}: placed {totals['placed']}, "
        f"misplaced {totals['misplaced']}, unplaced {totals['unplaced']}"
    )


if __name__ == "__main__":
    main()
