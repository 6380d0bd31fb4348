"""The recurrent layers among parameters that have PyTorch's names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import type_name
from ._case import Case
from ._errors import Error
from ._models import layers_to_take

PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
#: What follows a parameter's name for each layer and direction: "_l0", "_l1_reverse", or nothing in a cell.
SUFFIX = r"((?:_l\d+(?:_reverse)?)?)"


def layer_of(own: Mapping[str, Any], suffix: str) -> str | None:
    if own.get(f"weight_hr{suffix}") is not None:
        return "lstm"
    shape = tuple(np.shape(own[f"weight_hh{suffix}"]))
    return (
        next((layer for layer, gates in GATES.items() if shape[:1] == (gates * shape[-1],)), None)
        if len(shape) == 2
        else None
    )


def cases_of(
    path: str, own: Mapping[str, Any], suffixes: Sequence[str], *, whole: bool, nonlinearity: str = "tanh"
) -> Iterator[tuple[str, Case]]:
    """For one module: each layer and direction by name or, with `whole`, its network."""
    layer = layer_of(own, suffixes[0]) or ""
    is_network = whole and len(suffixes) > 1
    for suffix in [""] if is_network else suffixes:
        names = {f"{name}_l0": name + suffix for name in PARAMETERS}
        if is_network:
            names = {name + each: name + each for name in PARAMETERS for each in suffixes}
        found = {ours: own.get(theirs) for ours, theirs in names.items()}
        part = (path + suffix).lstrip("_") or ("network" if is_network else "cell")
        first = found["weight_ih_l0"]
        if first is None:
            raise Error(f"{part} has no weight_ih")
        found["input"] = np.zeros((1, 1, first.shape[-1]))
        try:
            yield (
                part,
                Case(
                    layer,
                    found,
                    dtype=type_name(first.dtype),
                    convention="pytorch",
                    reverse=suffix.endswith("_reverse"),
                    activation=nonlinearity if layer == "rnn" else None,
                ),
            )
        except Error as error:
            raise Error(f"{part}: {error}") from None


def _flat(nested: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A checkpoint may hold its state_dict under a key."""
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_needed(name: str) -> bool:
    """Whether a tensor's values matter here."""
    return any(parameter in name for parameter in PARAMETERS)


def weights(
    state: Mapping[str, Any], layers: Sequence[str] | None, source: str, *, whole: bool = False
) -> dict[str, Case]:
    """A state_dict does not hold a plain RNN's nonlinearity, so that is taken to be tanh."""
    modules: dict[str, dict[str, Any]] = {}
    for name, value in _flat(state):
        path, _, own = name.rpartition(".")
        if re.fullmatch(f"({'|'.join(PARAMETERS)}){SUFFIX}", own):
            modules.setdefault(path, {})[own] = value
        elif re.search(
            r"(^|\.)(weight_(ih|hh)\w*(_g|_v|_orig|_raw|\.original\d*)|_all_weight_values\..*)$", name
        ):
            raise Error(
                f"{source}: {name} is a weight only once its module has computed it; pass that module"
            )
    found = []
    for path, own_tensors in modules.items():
        matches = (re.fullmatch(f"weight_hh{SUFFIX}", name) for name in own_tensors)
        suffixes = sorted(
            (match[1] for match in matches if match), key=lambda s: (int(re.sub(r"\D", "", s) or 0), s)
        )
        layer = layer_of(own_tensors, suffixes[0]) if suffixes else None
        if layer is None:
            raise Error(
                f"{source}: {path or 'it'} has no weight_hh in the shape of a GRU's, an LSTM's or an RNN's"
            )
        found.append((path, own_tensors, suffixes, layer))
    taken = layers_to_take(layers, [layer for *_, layer in found], source)
    return {
        name: case
        for path, own_tensors, suffixes, layer in found
        if layer in taken
        for name, case in cases_of(path, own_tensors, suffixes, whole=whole)
    }
