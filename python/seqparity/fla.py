"""PyTorch functions with the signatures of flash-linear-attention, whether in Triton, CUDA or PyTorch."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from ._arrays import as_array
from ._case import Case
from ._errors import Error, Unsupported
from ._kernel import Kernel

__all__ = ["kernel"]

_FIRST = ("q", "k", "v")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_OUTPUTS = ("o", "final_state")


def _gradients(case: Case, tensors: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """None at all if autograd does not follow the function."""
    leaves = {f"grad_{name}": tensor for name, tensor in tensors.items() if tensor.requires_grad}
    if not leaves or (outputs["o"].numel() and not outputs["o"].requires_grad):
        return {}
    ends = [name for name in outputs if f"grad_{name}" in tensors and outputs[name].requires_grad]
    upstream = [tensors[f"grad_{name}"].to(outputs[name].dtype) for name in ends]
    if ends:
        torch.autograd.backward([outputs[name] for name in ends], upstream)
    return {name: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for name, leaf in leaves.items()}


def kernel(function: Callable[..., Any], *, device: Any = None) -> Kernel:
    """For a function like chunk_gated_delta_rule: it takes q, k and v first, and returns (o, final_state).

    It gets those of g, beta, initial_state, cu_seqlens, scale and use_qk_l2norm_in_kernel that it names;
    **kwargs names none. Every case has a beta if it names one, since None often stands for ones, and a g if
    that has no default. With gk in place of g, the decay is for each key.

    Gradients come from autograd. The device is by default a GPU, if there is one.
    """
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError) as error:
        raise Error(f"expected a function with a signature, but found {function!r}") from error
    named = {name: each for name, each in signature.parameters.items() if each.kind not in _VARIADIC}
    if len(named) < len(_FIRST):
        raise Error(f"the function must name its parameters, from q, k and v on, but has {signature}")
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    theirs = {"g": "gk"} if "gk" in named and "g" not in named else {}
    switches = {name: named.get(theirs.get(name, name)) for name in ("g", "beta")}

    def compute(case: Case) -> dict[str, Any]:
        if case.dtype == "float64":
            raise Unsupported("these functions keep their state in float32")
        tensors = {}
        for name, array in case.tensors.items():
            dtype = getattr(torch, case.dtype) if name in _FIRST else None
            tensors[name] = torch.tensor(array, dtype=dtype, device=device)
            tensors[name].requires_grad_(f"grad_{name}" in case.wanted)
        before = {name: as_array(name, tensor).tobytes() for name, tensor in tensors.items()}
        options = {theirs.get(name, name): value for name, value in tensors.items() if name not in _FIRST}
        options |= case.attributes | {"output_final_state": True}
        returned = function(
            *(tensors[name] for name in _FIRST), **{n: options[n] for n in options if n in named}
        )
        values = returned if isinstance(returned, tuple | list) else [returned]
        outputs = {name: value for name, value in zip(_OUTPUTS, values, strict=False) if value is not None}
        if "output_final_state" in named and "final_state" not in outputs:
            raise ValueError("it returned no final state, although output_final_state is True")
        gradients = _gradients(case, tensors, outputs)
        # So that the gate sees an input that was changed.
        for name, array in case.tensors.items():
            if (after := as_array(name, tensors[name])).tobytes() != before[name]:
                array[...] = after
        return outputs | gradients

    limits: dict[str, object] = {
        name: "any" for name in ("scale", "use_qk_l2norm_in_kernel") if name in named
    }
    return Kernel(
        compute,
        "linear_attention",
        name=getattr(function, "__name__", type(function).__name__),
        version=f"PyTorch {torch.__version__} on {device}",
        convention="fla",
        layout="packed" if "cu_seqlens" in named else "batch_major",
        takes=[
            name for name, own in switches.items() if own and (name == "beta" or own.default is own.empty)
        ],
        without=[name for name, own in switches.items() if not own]
        + ["initial_state"] * ("initial_state" not in named),
        limits=limits | ({"decay_per_key": True} if theirs else {}),
    )
