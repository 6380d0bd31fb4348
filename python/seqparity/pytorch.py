"""PyTorch's nn.GRU, nn.LSTM and nn.RNN, their cells, and any module with their interface."""

import contextlib
import copy
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch.nn.utils import rnn

from ._arrays import as_array, type_name
from ._case import Case
from ._errors import Error, Unsupported
from ._kernel import CONTRACT, Kernel, exit_raises, is_interruption
from ._models import WIRING, layers_to_take

__all__ = ["kernel", "weights"]

_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_PROJECTION = "weight_hr_l0"
_GATES = {"rnn": 1, "gru": 3, "lstm": 4}
_STOCK = tuple(getattr(torch.nn, layer.upper() + kind) for layer in _GATES for kind in ("", "Cell"))
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_TF32 = "cuDNN's use of TF32 was turned off, unless the contract is tf32."


def _suffixes(module: Any) -> list[str]:
    """What follows `weight_hh` for each layer and direction: "_l0", "_l1_reverse", or "" in a cell."""
    names = (re.fullmatch(r"weight_hh((_l\d+(_reverse)?)?)", name) for name in dir(module))
    return [match[1] for match in names if match]


def _projected_width(module: Any, suffix: str) -> int:
    """0 without a projection."""
    projection = getattr(module, f"weight_hr{suffix}", None)
    return 0 if projection is None else len(projection)


def _layer_of(module: Any) -> str | None:
    for suffix in _suffixes(module)[:1]:
        if _projected_width(module, suffix):
            return "lstm"
        rows, width = getattr(module, f"weight_hh{suffix}").shape
        return {gates * width: layer for layer, gates in _GATES.items()}.get(rows)
    return None


def _nonlinearity(module: Any) -> str:
    return getattr(module, "nonlinearity", "tanh")


def weights(model: Any, layers: str | Sequence[str] | None = None) -> dict[str, Case]:
    """A case with the parameters of each layer and direction of the recurrent modules in a module.

    By default those are its GRUs and LSTMs or, if it has neither, its plain RNNs.
    """
    parts = [(path, module, _layer_of(module) or "") for path, module in model.named_modules()]
    taken = layers_to_take(layers, [layer for _, _, layer in parts], type(model).__name__)
    cases = {}
    for path, module, layer in parts:
        for suffix in _suffixes(module) if layer in taken else []:
            found = {f"{name}_l0": getattr(module, name + suffix, None) for name in _PARAMETERS}
            first: Any = found["weight_ih_l0"]
            found["input"] = np.zeros((1, 1, first.shape[1]))
            cases[(path + suffix).lstrip("_") or "cell"] = Case(
                layer,
                found,
                dtype=type_name(first.dtype),
                convention="pytorch",
                reverse=suffix.endswith("_reverse"),
                activation=_nonlinearity(module) if layer == "rnn" else None,
            )
    return cases


def _unroll(cell: Any, packed: Any, states: list[Any]) -> tuple[Any, list[Any]]:
    """A cell along packed sequences."""
    states = [state[0, packed.sorted_indices] for state in states]
    outputs, ended = [], []
    for rows in packed.data.split(packed.batch_sizes.tolist()):
        ended.append([state[len(rows) :] for state in states])
        live = [state[: len(rows)] for state in states]
        states = list(cell(rows, tuple(live))) if len(live) == 2 else [cell(rows, live[0])]
        outputs.append(states[0])
    finals = [
        torch.cat(parts)[None, packed.unsorted_indices] for parts in zip(states, *ended[::-1], strict=True)
    ]
    return rnn.PackedSequence(torch.cat(outputs), *packed[1:]), finals


def _forward(module: Any, case: Case, leaves: dict[str, Any]) -> dict[str, Any]:
    """In the slot of the case's direction, if the module has two."""
    data, (rows, width) = leaves["input"], case.tensors["weight_hh_l0"].shape
    names = ["h_0", "c_0"] if case.layer == "lstm" else ["h_0"]
    # A projection narrows the hidden state, but not the cell.
    zeros = [data.new_zeros(1, data.shape[1], columns) for columns in (width, rows // 4)[: len(names)]]
    states = [leaves.get(name, zero) for name, zero in zip(names, zeros, strict=True)]
    is_cell, both = hasattr(module, "weight_hh"), hasattr(module, "weight_hh_l0_reverse")
    slot = int(case.attributes["reverse"])
    if both:
        states = [torch.cat(pair if slot else pair[::-1]) for pair in zip(zeros, states, strict=True)]

    lengths = case.tensors.get("lengths")
    batch_first = lengths is None and getattr(module, "batch_first", False)
    if lengths is not None:
        data = rnn.pack_padded_sequence(data, torch.from_numpy(lengths), enforce_sorted=False)
    if is_cell:
        output, finals = _unroll(module, data, states)
    else:
        given = [tuple(states) if len(states) == 2 else states[0]] if leaves.keys() & names else []
        output, final = module(data.transpose(0, 1) if batch_first else data, *given)
        finals = list(final) if len(states) == 2 else [final]
    if lengths is not None:
        output = rnn.pad_packed_sequence(output, total_length=len(leaves["input"]))[0]
    elif batch_first:
        output = output.transpose(0, 1)
    if both:
        output, finals = output.split(width, 2)[slot], [final[slot] for final in finals]
    return dict(zip(["output", "h_n", "c_n"], [output, *finals], strict=False))


def _compute(module: Any, case: Case, device: Any) -> dict[str, Any]:
    dtype = getattr(torch, case.dtype)
    real = {name: array for name, array in case.tensors.items() if name != "lengths"}
    leaves = {name: torch.from_numpy(array).to(device, dtype) for name, array in real.items()}
    own = "" if hasattr(module, "weight_hh") else "_l0_reverse" if case.attributes["reverse"] else "_l0"
    with torch.no_grad():
        for suffix in _suffixes(module):
            for name in _PARAMETERS:
                parameter = getattr(module, name + suffix, None)
                if parameter is None:
                    continue
                if suffix == own and f"{name}_l0" in leaves:
                    parameter.copy_(leaves[f"{name}_l0"])
                    leaves[f"{name}_l0"] = parameter
                else:
                    parameter.zero_()
    sources = [name.removeprefix("grad_") for name in case.wanted if name.startswith("grad_")]
    for name, leaf in leaves.items():
        leaf.requires_grad_(name in sources)

    with torch.set_grad_enabled(not case.inference):
        result = _forward(module.train(not case.inference), case, leaves)
        if sources:
            seeded = [name for name in result if f"grad_{name}" in leaves] or ["output"]
            seeds = [leaves.get(f"grad_{name}", torch.zeros_like(result[name])) for name in seeded]
            # After one step, the cell does not depend on the projection, so it may have no graph.
            targets = [
                result[name] if result[name].requires_grad else result[name].detach().requires_grad_()
                for name in seeded
            ]
            gradients = torch.autograd.grad(
                targets,
                [leaves[name] for name in sources],
                [seed.reshape(result[name].shape) for name, seed in zip(seeded, seeds, strict=True)],
                materialize_grads=True,
            )
            result |= {f"grad_{name}": gradient for name, gradient in zip(sources, gradients, strict=True)}
    return {name: as_array(name, tensor) for name, tensor in result.items()}


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def _cudnn_without_tf32() -> Iterator[None]:
    """Newer versions have a setting for each operator beside the old flag, and raise if the two disagree."""
    backends = torch.backends
    operators: list[Any] = [getattr(backends.cudnn, name, None) for name in ("conv", "rnn")]
    operators = [operator for operator in operators if hasattr(operator, "fp32_precision")]
    with contextlib.ExitStack() as restore:
        if hasattr(backends, "_get_fp32_precision_state"):
            # Only this brings back a setting that is inherited as one that is inherited.
            restore.callback(backends._set_fp32_precision_state, backends._get_fp32_precision_state())
        else:
            for operator in operators:
                restore.callback(setattr, operator, "fp32_precision", operator.fp32_precision)
        with contextlib.suppress(RuntimeError):
            restore.callback(torch._C._set_cudnn_allow_tf32, torch._C._get_cudnn_allow_tf32())
            torch._C._set_cudnn_allow_tf32(False)
        for operator in operators:
            operator.fp32_precision = "ieee"
        yield


def _uncompiled(module: Any) -> Any:
    """What torch.compile(module) wraps, or else the module."""
    return _uncompiled(module._orig_mod) if "dynamo_ctx" in vars(module) else module


def _compiled_like(original: Any, fresh: Any) -> Any:
    """Compiles the same parts of a copy or a new instance, with the same backend and options.

    A copy loses the effect of `module.compile()`, or keeps compiled methods that are bound to the original.
    """
    twins: dict[int, Any] = {}
    methods: list[tuple[Any, str, Any]] = []

    def visit(old: Any, new: Any) -> Any:
        if _uncompiled(old) is not old:
            return old.dynamo_ctx(visit(old._orig_mod, _uncompiled(new)))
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


def _is_patched(module: Any) -> bool:
    """Whether it has hooks or replaced methods, which its class lacks and a copy may lose."""

    def replaces(part: Any, name: str, value: Any) -> bool:
        if not callable(value) or not inspect.isfunction(getattr(type(part), name, None)):
            return False
        only_compiled = hasattr(value, "_torchdynamo_orig_callable") and inspect.unwrap(
            value, stop=inspect.ismethod
        ) == MethodType(getattr(type(part), name), part)
        return _uncompiled(part) is part and not only_compiled

    return any(weight._backward_hooks for weight in module.parameters()) or any(
        any(getattr(part, hooks) for hooks in _HOOKS)
        or any(replaces(part, *item) for item in vars(part).items())
        for part in module.modules()
    )


@contextlib.contextmanager
def _borrowed(module: Any) -> Iterator[None]:
    """Puts back what `_compute` changes in a module."""
    weights = [(weight, weight.detach().clone(), weight.requires_grad) for weight in module.parameters()]
    modes = [(part, part.training) for part in module.modules()]
    try:
        yield
    finally:
        for weight, values, requires_grad in weights:
            weight.requires_grad_(False).copy_(values).requires_grad_(requires_grad)
        for part, training in modes:
            part.training = training


def _obstacle(module: Any, suffixes: list[str]) -> str | None:
    """Why a patched module cannot be run on a case."""
    if "_l1" in suffixes:
        return (
            "a stack with hooks or replaced methods cannot be run; pass a function that makes one such layer"
        )
    found = (getattr(module, name + suffix, None) for name in _PARAMETERS for suffix in suffixes)
    if any(weight is not None and not isinstance(weight, torch.nn.Parameter) for weight in found):
        return "a hook computes its weights, so they cannot be set; pass its class, with weights=the module"
    return None


def _sample(factory: Callable[..., Any], **keywords: object) -> Any:
    try:
        with exit_raises():
            return factory(2, 2, **keywords)
    except BaseException as error:
        if isinstance(error, Exception) or is_interruption(error):
            raise
        raise Error(f"making the module raised {error!r}") from error


def _accepts(factory: Callable[..., Any], **keywords: object) -> bool:
    try:
        _sample(factory, **keywords)
    except TypeError:
        return False
    return True


def kernel(module: Any, *, packed: bool = True, device: Any = None) -> Kernel:
    """A kernel for a module, a module's class, or a function `(input_size, hidden_size)` that makes one.

    A class or a function is checked at every width, and also without bias and in reverse if it takes the
    keywords `bias` and `bidirectional`, and with tanh and relu if it takes `nonlinearity`. An LSTM's gets
    `proj_size` if the check takes "weight_hr_l0" or its weights have one.

    A module with hooks or replaced methods is run itself, at its own sizes and type. Otherwise a stock or
    stacked module stands for its class, with its own nonlinearity and with a projection if it has one. Any
    other is copied and checked at its own sizes.

    With `packed` false, it gets a plain tensor, and so sequences of one length. What is compiled in the
    module is compiled in its copies. cuDNN gets TF32 only under that contract.
    """
    is_instance = isinstance(module, torch.nn.Module)
    sample = _uncompiled(module if is_instance else _sample(module))
    layer, suffixes = _layer_of(sample), _suffixes(sample)
    if layer is None:
        inner = [path for path, part in sample.named_modules() if _layer_of(part)]
        hint = f"pass one of {', '.join(inner)}" if inner else "it needs weight_hh_l0 or weight_hh"
        raise Error(f"{type(sample).__name__} is not a GRU, an LSTM, an RNN or a cell of one: {hint}")
    own_weight = getattr(sample, f"weight_hh{suffixes[0]}")
    device, own_type = device or own_weight.device, type_name(own_weight.dtype)
    limits: dict[str, object] = {"empty_sequences": False}
    without = [] if packed or suffixes == [""] else ["lengths"]

    projected_width = _projected_width(sample, suffixes[0])
    if layer == "rnn":
        limits["activation"] = _nonlinearity(sample)

    patched = is_instance and _is_patched(module)
    obstacle = _obstacle(sample, suffixes) if patched else None

    keeps_sizes = patched or (is_instance and type(sample) not in _STOCK and "_l1" not in suffixes)

    if keeps_sizes:
        rows, columns = getattr(module, f"weight_ih{suffixes[0]}").shape
        limits |= {"widths": rows // _GATES[layer], "input_widths": columns}
        if projected_width:
            limits["projected_widths"] = projected_width
        if getattr(module, f"bias_ih{suffixes[0]}", None) is None:
            without += ["bias_ih_l0", "bias_hh_l0"]
        reverses, drops_bias, sets_nonlinearity = len(suffixes) == 2, False, False

        def factory(*sizes: int, **keywords: object) -> Any:
            return copy.deepcopy(sample)
    else:
        factory = type(sample) if is_instance else module
        reverses, drops_bias = _accepts(factory, bidirectional=True), _accepts(factory, bias=False)
        sets_nonlinearity = layer == "rnn" and _accepts(factory, nonlinearity="relu")
        if sets_nonlinearity and not is_instance:
            limits["activation"] = ["tanh", "relu"]
    limits["reverse"] = "any" if reverses else False

    sets_projection = functools.cache(lambda: _accepts(factory, proj_size=1))

    def keywords_for(case: Case, width: int) -> dict[str, object]:
        keywords: dict[str, object] = {}
        if drops_bias and "bias_ih_l0" not in case.tensors:
            keywords["bias"] = False
        if case.attributes["reverse"]:
            keywords["bidirectional"] = True
        if sets_nonlinearity:
            keywords["nonlinearity"] = case.attributes["activation"]
        if _PROJECTION in case.tensors and not keeps_sizes:
            if not sets_projection():
                raise Unsupported("it takes no keyword proj_size; pass an instance, or a function that does")
            if len(case.tensors[_PROJECTION]) >= width:
                raise Unsupported("PyTorch needs proj_size below hidden_size")
            keywords["proj_size"] = len(case.tensors[_PROJECTION])
        return keywords

    @functools.lru_cache(maxsize=8)
    def build(sizes: tuple[int, int], dtype: str, **keywords: object) -> Any:
        with torch.random.fork_rng(devices=[]):
            built = factory(*sizes, **keywords).to(device, getattr(torch, dtype))
        return _compiled_like(module, built) if is_instance else built

    def compute(case: Case) -> dict[str, Any]:
        rows, columns = case.tensors["weight_ih_l0"].shape
        width = rows // _GATES[layer]
        if obstacle:
            raise Unsupported(obstacle)
        allows_tf32 = CONTRACT.get().lower().partition(":")[0] == "tf32"
        with _threads(case.threads), contextlib.nullcontext() if allows_tf32 else _cudnn_without_tf32():
            if not patched:
                built = build((columns, width), case.dtype, **keywords_for(case, width))
                return _compute(built, case, device)
            if case.dtype != own_type or own_weight.device != torch.empty(0, device=device).device:
                raise Unsupported(f"a patched module runs only as it is: {own_type} on {own_weight.device}")
            with _borrowed(module):
                return _compute(module, case, device)

    notes = [WIRING] if len(suffixes) > 1 or reverses else []
    if torch.device(device).type == "cuda":
        notes.append(_TF32)

    return Kernel(
        compute,
        layer,
        name=type(sample).__name__,
        version=f"PyTorch {torch.__version__} on {device}",
        dtype=[own_type] if patched else ["float32", "float64"],
        convention="pytorch",
        backward=True,
        without=without,
        takes=[_PROJECTION] if projected_width else [],
        on_demand=[] if keeps_sizes else [_PROJECTION],
        limits=limits,
        threaded=True,
        notes=notes,
    )
