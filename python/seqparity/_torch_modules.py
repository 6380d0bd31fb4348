"""Copying, rebuilding and borrowing a user's PyTorch module."""

import contextlib
import inspect
from collections.abc import Iterator
from types import MethodType
from typing import Any

import torch

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
#: What PyTorch itself keeps in a recurrent module.
_PYTORCH_S_OWN = {
    *vars(torch.nn.Module()),
    "_all_weights",
    "_flat_weights",
    "_flat_weights_names",
    "_flat_weight_refs",
    "_compiled_call_impl",
}


def uncompiled(module: Any) -> Any:
    """What torch.compile(module) wraps, or else the module."""
    return uncompiled(module._orig_mod) if "dynamo_ctx" in vars(module) else module


def compiled_like(original: Any, fresh: Any) -> Any:
    """Compiles the same parts of a copy or a new instance, with the same backend and options.

    A copy loses the effect of `module.compile()`, or keeps compiled methods that are bound to the original.
    """
    twins: dict[int, Any] = {}
    methods: list[tuple[Any, str, Any]] = []

    def visit(old: Any, new: Any) -> Any:
        if uncompiled(old) is not old:
            return old.dynamo_ctx(visit(old._orig_mod, uncompiled(new)))
        twins[id(old)] = new
        methods.extend((new, *item) for item in vars(old).items() if inspect.isfunction(item[1]))
        for name, child in old._modules.items():
            if child is not None and new._modules.get(name) is not None:
                new._modules[name] = visit(child, new._modules[name])
        return new

    fresh = visit(original, fresh)
    for owner, name, wrapper in methods:
        method = inspect.unwrap(wrapper, stop=inspect.ismethod)
        twin = twins.get(id(getattr(method, "__self__", None)))
        if twin is not None and hasattr(wrapper, "_torchdynamo_orig_callable"):
            compile_again = inspect.getclosurevars(wrapper).nonlocals["self"]
            vars(owner)[name] = compile_again(MethodType(method.__func__, twin))
    return fresh


def is_patched(module: Any) -> bool:
    """Whether it has hooks or replaced methods, which its class lacks and a copy may lose."""

    def replaces(part: Any, name: str, value: Any) -> bool:
        if not callable(value) or not inspect.isfunction(getattr(type(part), name, None)):
            return False
        only_compiled = hasattr(value, "_torchdynamo_orig_callable") and inspect.unwrap(
            value, stop=inspect.ismethod
        ) == MethodType(getattr(type(part), name), part)
        return uncompiled(part) is part and not only_compiled

    return any(weight._backward_hooks for weight in module.parameters()) or any(
        any(getattr(part, hooks) for hooks in _HOOKS)
        or any(replaces(part, *item) for item in vars(part).items())
        for part in module.modules()
    )


@contextlib.contextmanager
def borrowed(module: Any) -> Iterator[None]:
    """Puts back a module's weights and modes."""
    weights = [(weight, weight.detach().clone(), weight.requires_grad) for weight in module.parameters()]
    modes = [(part, part.training) for part in module.modules()]
    try:
        yield
    finally:
        for weight, values, requires_grad in weights:
            weight.requires_grad_(False).copy_(values).requires_grad_(requires_grad)
        for part, training in modes:
            part.training = training


def is_alike(module: Any, rebuilt: Any) -> bool:
    """Whether a new instance has all the settings of the user's, so that it can stand for it."""

    def settings(whole: Any) -> list[Any]:
        return [
            (path, type(part), name, value)
            for path, part in whole.named_modules()
            for name, value in vars(part).items()
            if name not in _PYTORCH_S_OWN and not inspect.isfunction(getattr(type(part), name, None))
        ]

    own = settings(module)
    has_tensors = any(module.named_buffers()) or any(isinstance(entry[3], torch.Tensor) for entry in own)
    return not has_tensors and own == settings(rebuilt)


def _dropout_settings(module: Any) -> list[tuple[Any, str]]:
    return [
        (part, name)
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, float)
        and ("drop" in name.lower() or (name == "p" and "Dropout" in type(part).__name__))
    ]


def dropout_of(module: Any) -> float:
    return max((getattr(*setting) for setting in _dropout_settings(module)), default=0.0)


@contextlib.contextmanager
def dropping(module: Any, rate: float, device: Any) -> Iterator[None]:
    """Gives a stack a rate of dropout, with the same masks in every call."""
    with contextlib.ExitStack() as restore:
        for part, name in _dropout_settings(module):
            restore.callback(setattr, part, name, getattr(part, name))
            setattr(part, name, rate)
        on_gpu = torch.device(device).type == "cuda"
        restore.enter_context(torch.random.fork_rng(devices=[device] if on_gpu else []))
        torch.default_generator.manual_seed(0)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(0)
        yield
