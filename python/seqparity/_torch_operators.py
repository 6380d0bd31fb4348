"""One layer of a GRU or an LSTM on the `cpu` kernels, as PyTorch operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from . import _native
from ._errors import Error

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_TYPES = (torch.float32, torch.float64)
_PLAIN = {torch.Tensor, torch.nn.Parameter, type(None)}


class Sizes(NamedTuple):
    gates: int
    directions: int
    input_width: int
    width: int
    #: Less than the width if the layer has a projection.
    hidden_width: int
    steps: int
    sequences: int
    batch_first: int
    bias: int


def _input_shapes(sizes: Sequence[int], batch_sizes: Tensor | None) -> list[Shape]:
    """Those of input, h0, c0 and the weights."""
    gates, directions, inputs, width, hidden, steps, sequences, batch_first, bias = sizes
    if (
        gates not in (3, 4)
        or directions not in (1, 2)
        or not ((0 < hidden < width and gates == 4) or 0 < hidden == width)
    ):
        raise Error(f"no GRU or LSTM has {Sizes(*sizes)}")
    if steps < 1 or inputs < 1:
        raise Error(f"input needs at least 1 step and 1 feature, but has {steps} and {inputs}")
    rows = (sequences, steps) if batch_first else (steps, sequences)
    weights: list[Shape] = [(gates * width, inputs), (gates * width, hidden)]
    if bias:
        weights += [(gates * width,)] * 2
    if hidden != width:
        weights.append((hidden, width))
    return [
        (*rows, inputs) if batch_sizes is None else (_packed_rows(sizes, batch_sizes), inputs),
        (directions, sequences, hidden),
        (directions, sequences, width),
        *weights * directions,
    ]


def _packed_rows(sizes: Sequence[int], batch_sizes: Tensor) -> int:
    own, counts = Sizes(*sizes), batch_sizes.tolist()
    if (
        batch_sizes.dtype != torch.int64
        or not batch_sizes.is_cpu
        or own.batch_first
        or batch_sizes.shape != (own.steps,)
        or counts != sorted(counts, reverse=True)
        or not own.sequences == counts[0] >= counts[-1] > 0
    ):
        raise Error(f"batch_sizes must be int64 on the CPU, and fall from {own.sequences} to at least 1")
    return int(sum(counts))


def _output_shapes(sizes: Sequence[int], data: Tensor, training: bool) -> list[Shape | None]:
    """Those of output, h_n, c_n, and what backward needs. An operator gives an empty tensor for None."""
    gates, directions, _, width, hidden, _, sequences, _, _ = sizes
    rows = data.shape[:-1]
    kept = 4 if gates == 3 else 5 if hidden == width else 6
    return [
        (*rows, directions * hidden),
        (directions, sequences, hidden),
        (directions, sequences, width) if gates == 4 else None,
        (directions, *rows, kept * width) if training else None,
    ]


def _checked(
    tensors: Sequence[Tensor | None], shapes: list[Shape], dtype: Any, *names: str
) -> list[Tensor | None]:
    """Each as contiguous memory. Those beyond the names are weights."""
    if dtype not in _TYPES:
        raise Error(f"seqparity.nn computes in float32 and float64, but input is {dtype}")
    for place, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True)):
        if tensor is not None and (tensor.shape != shape or tensor.dtype != dtype or not tensor.is_cpu):
            name = names[place] if place < len(names) else "a weight"
            raise Error(
                f"{name} must be {dtype} {list(shape)} on the CPU, "
                f"but is {tensor.dtype} {list(tensor.shape)} on {tensor.device}"
            )
    return [tensor if tensor is None else tensor.contiguous().resolve_neg() for tensor in tensors]


def _run(sizes: Sequence[int], batch_sizes: Tensor | None, tensors: list[Tensor | None]) -> None:
    tensors = [batch_sizes if batch_sizes is None else batch_sizes.contiguous(), *tensors]
    data: Tensor = tensors[1]
    _native.run_module_layer(
        data.dtype == torch.float64,
        (*sizes, torch.get_num_threads()),
        [0 if tensor is None else tensor.data_ptr() for tensor in tensors],
    )


def _compute(
    data: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    weights: list[Tensor],
    batch_sizes: Tensor | None,
    sizes: Sequence[int],
    training: bool,
) -> list[Tensor | None]:
    inputs = _checked(
        [data, h0, c0, *weights],
        _input_shapes(sizes, batch_sizes),
        data.dtype,
        "input",
        "each layer's h_0",
        "each layer's c_0",
    )
    outputs = [shape and data.new_empty(*shape) for shape in _output_shapes(sizes, data, training)]
    _run(sizes, batch_sizes, inputs + outputs)
    return outputs


def _forward(data: Tensor, *others: Any) -> tuple[Tensor, ...]:
    return tuple(data.new_empty(0) if each is None else each for each in _compute(data, *others))


def _forward_shapes(data: Tensor, *others: Any) -> tuple[Tensor, ...]:
    h0, c0, weights, _, sizes, training = others
    # One tensor on the meta device is enough to get here.
    if any(each is not None and each.device != data.device for each in (h0, c0, *weights)):
        raise Error("the input, the states and the weights must all be on the CPU")
    return tuple(data.new_empty(shape or 0) for shape in _output_shapes(sizes, data, training))


def _gradient_shapes(
    data: Tensor, h0: Tensor | None, c0: Tensor | None, weights: list[Tensor], wanted: list[bool], *_: object
) -> list[Tensor]:
    return [
        data.new_empty(tensor.shape if is_wanted and tensor is not None else 0)
        for tensor, is_wanted in zip([data, h0, c0, *weights], wanted, strict=True)
    ]


def _backward(
    data: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    weights: list[Tensor],
    wanted: list[bool],
    output: Tensor,
    kept: Tensor,
    batch_sizes: Tensor | None,
    sizes: Sequence[int],
    *upstream: Tensor | None,
) -> list[Tensor]:
    inputs = [data, h0, c0, *weights]
    inputs = _checked(inputs, _input_shapes(sizes, batch_sizes), output.dtype, "input", "h_0", "c_0")
    shapes = [shape or (0,) for shape in _output_shapes(sizes, data, True)]
    names = "output", "kept", "grad_output", "grad_h_n", "grad_c_n"
    output, kept, *arriving = _checked(
        [output, kept, *upstream], shapes[::3] + shapes[:3], output.dtype, *names
    )
    gradients = _gradient_shapes(data, h0, c0, weights, wanted)
    _run(sizes, batch_sizes, [*inputs, output, None, None, kept, *arriving, *gradients])
    return gradients


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    data, h0, c0, weights, batch_sizes, ctx.sizes, _ = inputs
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(output[3])
    ctx.save_for_backward(batch_sizes, output[0], output[3], data, h0, c0, *weights)


def _differentiate(ctx: Any, *upstream: Tensor | None) -> tuple[Any, ...]:
    batch_sizes, output, kept, *inputs = ctx.saved_tensors
    wanted = [*ctx.needs_input_grad[:3], *ctx.needs_input_grad[3]]
    found = torch.ops.seqparity.recurrent_layer_backward(
        *inputs[:3], inputs[3:], wanted, output, kept, batch_sizes, ctx.sizes, *upstream[:3]
    )
    gradients = [gradient if is_wanted else None for gradient, is_wanted in zip(found, wanted, strict=True)]
    return *gradients[:3], gradients[3:], None, None, None


def _refuse_second_derivative(*_: object) -> None:
    raise Error("seqparity.nn has no second derivatives; torch.nn has")


_LAYER, _BACKWARD = "seqparity::recurrent_layer", "seqparity::recurrent_layer_backward"
torch.library.define(
    _LAYER,
    "(Tensor input, Tensor? h0, Tensor? c0, Tensor[] weights, Tensor? batch_sizes, SymInt[] sizes,"
    " bool training) -> (Tensor, Tensor, Tensor, Tensor)",
)
torch.library.impl(_LAYER, "default", _forward)
torch.library.register_fake(_LAYER, _forward_shapes)
torch.library.register_autograd(_LAYER, _differentiate, setup_context=_keep_for_backward)
# Autograd overlooks a list that holds a None, and would give second derivatives of zero.
torch.library.define(
    _BACKWARD,
    "(Tensor input, Tensor? h0, Tensor? c0, Tensor[] weights, bool[] wanted, Tensor output, Tensor kept,"
    " Tensor? batch_sizes, SymInt[] sizes, Tensor? grad_output, Tensor? grad_h_n, Tensor? grad_c_n)"
    " -> Tensor[]",
)
torch.library.impl(_BACKWARD, "default", _backward)
torch.library.register_fake(_BACKWARD, _gradient_shapes)
torch.library.register_autograd(_BACKWARD, _refuse_second_derivative)


def _is_observed() -> bool:
    """Whether anything traces the operators that run. Raises Error if it cannot follow ours."""
    if torch.compiler.is_compiling():
        return True
    if torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        raise Error("seqparity.nn works with neither torch.func nor forward-mode differentiation")
    if torch._C._get_tracing_state():
        raise Error("TorchScript and ONNX have no such operator; load the state_dict into torch.nn's module")
    return bool(torch._C._len_torch_dispatch_stack())


def recurrent_layer(
    data: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    weights: list[Tensor],
    batch_sizes: Tensor | None,
    sizes: Sizes,
) -> tuple[Tensor, ...]:
    """Gives output, h_n and c_n. `weights` are in PyTorch's order, and absent states are zeros."""
    tensors = (data, h0, c0, *weights)
    training = torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)
    # The dispatcher takes longer than a small layer, so plain inference goes around it.
    is_plain = not (_is_observed() or training) and _PLAIN.issuperset(map(type, tensors))
    run = _compute if is_plain else torch.ops.seqparity.recurrent_layer
    return tuple(run(data, h0, c0, weights, batch_sizes, list(sizes), training)[:3])
