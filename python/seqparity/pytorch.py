"""PyTorch's nn.GRU, nn.LSTM and nn.RNN, their cells, and any module with their interface."""

import contextlib
import copy
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils import rnn

from ._arrays import as_array, type_name
from ._calls import exit_raises, is_interruption
from ._case import Case
from ._errors import Error, Unsupported
from ._kernel import CONTRACT, Kernel
from ._models import layers_to_take
from ._state_dict import GATES, PARAMETERS, SUFFIX, cases_of, layer_of
from ._torch_modules import borrowed, compiled_like, dropout_of, dropping, is_alike, is_patched, uncompiled
from ._torch_quantised import dequantised, is_quantised, quantised_copy

__all__ = ["kernel", "weights"]

_PROJECTION = "weight_hr_l0"
_SINGLE_LAYER = {"num_layers": 1, "bidirectional": False, "dropout": None}
_MOST_LAYERS = 16
_STOCK = tuple(getattr(torch.nn, layer.upper() + kind) for layer in GATES for kind in ("", "Cell"))
#: Stock modules round the result of every operation.
_EAGER = {"float16": "float16-eager", "bfloat16": "bfloat16-eager"}
_TF32 = "cuDNN's use of TF32 was turned off, unless the contract is tf32."


def _suffixes(module: Any) -> list[str]:
    """What follows `weight_hh` for each layer and direction: "_l0", "_l1_reverse", or "" in a cell."""
    names = (re.fullmatch(f"weight_hh{SUFFIX}", name) for name in dir(module))
    return [match[1] for match in names if match]


def _projected_width(module: Any, suffix: str) -> int:
    """0 without a projection."""
    projection = getattr(module, f"weight_hr{suffix}", None)
    return 0 if projection is None else len(projection)


def _parameters(module: Any) -> dict[str, Any]:
    """As the module computes them, if it does."""
    names = (name + suffix for suffix in _suffixes(module) for name in PARAMETERS)
    return {name: getattr(module, name, None) for name in names}


def _layer_of(module: Any) -> str | None:
    suffixes = _suffixes(module)
    return layer_of(_parameters(module), suffixes[0]) if suffixes else None


def _nonlinearity(module: Any) -> str:
    return getattr(module, "nonlinearity", "tanh")


def _stack_of(suffixes: list[str]) -> dict[str, Any]:
    both = "_l0_reverse" in suffixes
    return {"num_layers": len(suffixes) // (1 + both), "bidirectional": both}


def _stack_in(case: Case) -> dict[str, Any]:
    """The keywords that make a module the case's network. None for a single layer."""
    return {
        key: case.attributes[key]
        for key, value in _SINGLE_LAYER.items()
        if case.attributes.get(key, value) != value
    }


def weights(model: Any, layers: str | Sequence[str] | None = None, *, whole: bool = False) -> dict[str, Case]:
    """A case with the parameters of each layer and direction of the recurrent modules in a module.

    By default those are its GRUs and LSTMs or, if it has neither, its plain RNNs. With `whole`, a stacked or
    bidirectional module gives one case, of its network.
    """
    modules = [(path, dequantised(module)) for path, module in model.named_modules()]
    parts = [(path, module, _layer_of(module) or "") for path, module in modules]
    taken = layers_to_take(layers, [layer for _, _, layer in parts], type(model).__name__)
    return {
        name: case
        for path, module, layer in parts
        if layer in taken
        for name, case in cases_of(
            path, _parameters(module), _suffixes(module), whole=whole, nonlinearity=_nonlinearity(module)
        )
    }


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
    """A single layer runs in the slot of its direction, if the module has two."""
    data, (rows, width) = leaves["input"], case.tensors["weight_hh_l0"].shape
    names = ["h_0", "c_0"] if case.layer == "lstm" else ["h_0"]
    # A projection narrows the hidden state, but not the cell.
    parts = sum(name.startswith("weight_hh") for name in case.tensors)
    zeros = [data.new_zeros(parts, data.shape[1], columns) for columns in (width, rows // 4)[: len(names)]]
    states = [leaves.get(name, zero) for name, zero in zip(names, zeros, strict=True)]
    is_bidirectional = (
        module.bidirectional if is_quantised(module) else hasattr(module, "weight_hh_l0_reverse")
    )
    is_cell, both = hasattr(module, "weight_hh"), parts == 1 and is_bidirectional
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


def _set_parameters(module: Any, case: Case, leaves: dict[str, Any]) -> None:
    """They take their values' places among the leaves."""
    own = "" if hasattr(module, "weight_hh") else "_l0_reverse" if case.attributes["reverse"] else "_l0"
    stack = _stack_in(case)
    with torch.no_grad():
        for suffix in _suffixes(module):
            for name in PARAMETERS:
                parameter = getattr(module, name + suffix, None)
                if parameter is None:
                    continue
                ours = name + suffix if stack else f"{name}_l0" if suffix == own else None
                if ours in leaves:
                    parameter.copy_(leaves[ours])
                    leaves[ours] = parameter
                else:
                    parameter.zero_()


def _compute(module: Any, case: Case, device: Any) -> dict[str, Any]:
    dtype, stack = getattr(torch, case.dtype), _stack_in(case)
    real = {name: array for name, array in case.tensors.items() if name != "lengths"}
    leaves = {name: torch.from_numpy(array).to(device, dtype) for name, array in real.items()}
    _set_parameters(module, case, leaves)
    sources = [name.removeprefix("grad_") for name in case.wanted if name.startswith("grad_")]
    for name, leaf in leaves.items():
        leaf.requires_grad_(name in sources)

    masks = dropping(module, stack.get("dropout", 0.0), device) if stack else contextlib.nullcontext()
    with torch.set_grad_enabled(not case.inference), masks:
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


def _obstacle(module: Any, suffixes: list[str]) -> str | None:
    """Why a patched module cannot be run on a case."""
    found = (getattr(module, name + suffix, None) for name in PARAMETERS for suffix in suffixes)
    if any(weight is not None and not isinstance(weight, torch.nn.Parameter) for weight in found):
        return "a hook computes its weights, so they cannot be set; pass its class, with weights=the module"
    return None


def _sample(factory: Callable[..., Any], **keywords: object) -> Any:
    try:
        with torch.random.fork_rng(devices=[]), exit_raises():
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


def _can_rebuild(module: Any, suffixes: list[str], keywords: dict[str, object]) -> bool:
    """Whether its class makes the same stack from PyTorch's usual arguments."""
    rows, columns = module.weight_ih_l0.shape
    known = {name + suffix for name in PARAMETERS for suffix in suffixes}
    if not known.issuperset(name for name, _ in module.named_parameters()):
        return False
    own = {key: value for key, value in _stack_of(suffixes).items() if value is not False}
    extras = {"proj_size": _projected_width(module, "_l0"), "dropout": dropout_of(module)}
    own |= keywords | {key: value for key, value in extras.items() if value}
    if getattr(module, "bias_ih_l0", None) is None:
        own["bias"] = False
    if _nonlinearity(module) != "tanh":
        own["nonlinearity"] = _nonlinearity(module)
    try:
        with torch.random.fork_rng(devices=[]), exit_raises():
            return is_alike(module, type(module)(columns, rows // GATES[_layer_of(module) or ""], **own))
    except (Exception, SystemExit):
        return False


class _Stacks:
    """The depths and directions in which a module can be had, found by making it in each."""

    def __init__(self, factory: Callable[..., Any], depths: set[int]) -> None:
        self._factory, self._usual = factory, _stack_of(_suffixes(uncompiled(_sample(factory))))
        self.depths = [depth for depth in sorted(depths) if self._makes("num_layers", depth)]
        self.directions = [both for both in (False, True) if self._makes("bidirectional", both)]
        self._sets_dropout = (
            len(depths) > 1
            and self.depths[-1] > 1
            and _accepts(factory, **self._shape(self.depths[-1]), dropout=0.5)
        )
        self.dropout = "any" if self._sets_dropout else dropout_of(_sample(factory))

    def _makes(self, key: str, value: object) -> bool:
        keyword = {key: value}
        if value == self._usual[key] or not _accepts(self._factory, **keyword):
            return bool(value == self._usual[key])
        return _stack_of(_suffixes(uncompiled(_sample(self._factory, **keyword)))) == self._usual | keyword

    def _shape(self, depth: int, both: bool | None = None) -> dict[str, object]:
        wanted = {
            "num_layers": depth,
            "bidirectional": self._usual["bidirectional"] if both is None else both,
        }
        return {key: value for key, value in wanted.items() if value != self._usual[key]}

    def limits(self) -> dict[str, object]:
        """One direction alone can run in a module that has both, but a stack of one direction cannot."""
        if self.depths == [1]:
            return {"bidirectional": "any", "reverse": "any"} if True in self.directions else {}
        limits: dict[str, object] = {"num_layers": self.depths, "bidirectional": self.directions}
        if 1 in self.depths and len(self.directions) == 2:
            limits["reverse"] = "any"
        return limits | ({"dropout": self.dropout} if self.dropout else {})

    def keywords(self, case: Case) -> dict[str, object]:
        stack = _stack_in(case)
        both = "bidirectional" in stack or case.attributes["reverse"] or False not in self.directions
        keywords = self._shape(stack.get("num_layers", 1), both)
        if self._sets_dropout and "num_layers" in stack:
            keywords["dropout"] = stack.get("dropout", 0.0)
        return keywords


def _quantised_kernel(module: Any, packed: bool) -> Kernel:
    """It stands for its class, like a stock module: each case's weights are quantised as PyTorch does it."""
    plain = dequantised(module)
    stock = kernel(plain, packed=packed)

    def compute(case: Case) -> dict[str, Any]:
        if case.attributes["reverse"] and _stack_in(case):
            raise Unsupported("PyTorch has no stack that runs only in reverse")
        leaves = {name: torch.from_numpy(array) for name, array in case.tensors.items() if name != "lengths"}
        rows, columns = leaves["weight_ih_l0"].shape
        shape = _stack_in(case) | ({"bidirectional": True} if case.attributes["reverse"] else {})
        with torch.random.fork_rng(devices=[]), torch.no_grad(), _threads(case.threads):
            built = type(plain)(columns, rows // GATES[case.layer], **shape)
            _set_parameters(built, case, leaves)
            return _forward(quantised_copy(built), case, leaves)

    return dataclasses.replace(
        stock,
        function=compute,
        name=f"quantised {stock.name}",
        dtype="float32",
        contract="int8-dynamic",
        backward=False,
        on_demand=[],
        limits={key: value for key, value in stock.limits.items() if key != "dropout"}
        | {"finite_inputs": True},
    )


def kernel(module: Any, *, packed: bool = True, device: Any = None) -> Kernel:
    """A kernel for a module, a module's class, or a function `(input_size, hidden_size)` that makes one.

    A class or a function is checked at every width, and also without bias and in reverse if it takes the
    keywords `bias` and `bidirectional`, and with tanh and relu if it takes `nonlinearity`. An LSTM's gets
    `proj_size` if the check takes "weight_hr_l0" or its weights have one. With `num_layers`,
    `bidirectional` and `dropout`, it is checked as a network too.

    A module with hooks or replaced methods is run itself, at its own sizes and type. Otherwise a stock
    module, or a stack that its class makes again from PyTorch's usual arguments, stands for that class, with
    its own nonlinearity and with a projection if it has one; its depth and directions vary if it has several.
    Any other is copied and checked at its own sizes.

    With `packed` false, it gets a plain tensor, and so sequences of one length. What is compiled in the
    module is compiled in its copies. cuDNN gets TF32 only under that contract.
    """
    if is_quantised(module):
        return _quantised_kernel(module, packed)
    is_instance = isinstance(module, torch.nn.Module)
    sample = uncompiled(module if is_instance else _sample(module))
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

    patched = is_instance and is_patched(module)
    obstacle = _obstacle(sample, suffixes) if patched else None

    stack = _stack_of(suffixes)
    if stack["num_layers"] > _MOST_LAYERS:
        raise Error(f"a network has at most {_MOST_LAYERS} layers, but this has {stack['num_layers']}")
    is_custom = is_instance and type(sample) not in _STOCK
    fixed: dict[str, object] = (
        {"batch_first": True} if is_custom and getattr(sample, "batch_first", False) else {}
    )
    keeps_sizes = patched or (is_custom and not ("_l1" in suffixes and _can_rebuild(sample, suffixes, fixed)))

    if keeps_sizes:
        rows, columns = getattr(module, f"weight_ih{suffixes[0]}").shape
        limits |= {"widths": rows // GATES[layer], "input_widths": columns}
        if projected_width:
            limits["projected_widths"] = projected_width
        if getattr(module, f"bias_ih{suffixes[0]}", None) is None:
            without += ["bias_ih_l0", "bias_hh_l0"]
        drops_bias = sets_nonlinearity = False

        def factory(*sizes: int, **keywords: object) -> Any:
            return sample if patched else copy.deepcopy(sample)
    else:
        factory = type(sample) if is_instance else module
        drops_bias = _accepts(factory, bias=False)
        sets_nonlinearity = layer == "rnn" and _accepts(factory, nonlinearity="relu")
        if sets_nonlinearity and not is_instance:
            limits["activation"] = ["tanh", "relu"]
    stacks = _Stacks(factory, {stack["num_layers"]} | (set() if keeps_sizes else {1, 2, 3, 4}))
    limits |= {"reverse": False} | stacks.limits()
    if is_instance and len(suffixes) == 1:
        limits = {key: value for key, value in limits.items() if key not in _SINGLE_LAYER}

    sets_projection = functools.cache(lambda: _accepts(factory, proj_size=1))

    def keywords_for(case: Case, width: int) -> dict[str, object]:
        keywords = fixed | stacks.keywords(case)
        if case.attributes["reverse"] and _stack_in(case):
            raise Unsupported("PyTorch has no stack that runs only in reverse")
        if drops_bias and "bias_ih_l0" not in case.tensors:
            keywords["bias"] = False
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
        return compiled_like(module, built) if is_instance else built

    def compute(case: Case) -> dict[str, Any]:
        rows, columns = case.tensors["weight_ih_l0"].shape
        width = rows // GATES[layer]
        if obstacle:
            raise Unsupported(obstacle)
        allows_tf32 = CONTRACT.get().lower().partition(":")[0] == "tf32"
        with _threads(case.threads), contextlib.nullcontext() if allows_tf32 else _cudnn_without_tf32():
            if not patched:
                built = build((columns, width), case.dtype, **keywords_for(case, width))
                return _compute(built, case, device)
            if case.dtype != own_type or own_weight.device != torch.empty(0, device=device).device:
                raise Unsupported(f"a patched module runs only as it is: {own_type} on {own_weight.device}")
            with borrowed(module):
                return _compute(module, case, device)

    return Kernel(
        compute,
        layer,
        name=type(sample).__name__,
        version=f"PyTorch {torch.__version__} on {device}",
        dtype=[own_type] if patched or (is_instance and own_type in _EAGER) else ["float32", "float64"],
        _contracts=_EAGER if type(sample) in _STOCK else {},
        convention="pytorch",
        backward=True,
        without=without,
        takes=[_PROJECTION] if projected_width else [],
        on_demand=[] if keeps_sizes else [_PROJECTION],
        limits=limits,
        threaded=True,
        notes=[_TF32] if torch.device(device).type == "cuda" else [],
    )
