"""A model's outputs beside those of a source that can be run: a PyTorch module or an ONNX model.

There is no bound for a whole graph, so this only tells one arrangement from another. A difference proves no
fault by itself, but it rules out a pass.
"""

import contextlib
import copy
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import Array, as_array
from .._errors import Error
from .._onnx_graph import Scope
from .taps import CannotRun, GraphRuns, inputs_of, samples_for, tap

#: Gives the outputs for the inputs, both in order. Raises CannotRun.
Runner = Callable[[list[Array]], list[Array]]


def in_state_order(names: Sequence[str]) -> list[str]:
    """As in PyTorch, a hidden state comes before its cell, if their names tell them apart."""
    kinds = [re.search(r"(?<![a-z])(h|c)(?:idden|ell|[nx])?(?![a-z])", name.lower()) for name in names[-2:]]
    is_swapped = [kind and kind[1] for kind in kinds] == ["c", "h"]
    return [*names[:-2], names[-1], names[-2]] if is_swapped else list(names)


def _arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays_in(item)
    elif value is not None:
        yield as_array("the source's result", value)


def module_runner(module: Any) -> Runner:
    torch = sys.modules["torch"]

    def run(arrays: list[Array]) -> list[Array]:
        # An export has an input for each tensor of a pair of states.
        for grouped in (False, True):
            with contextlib.suppress(Exception), torch.no_grad():
                own = copy.deepcopy(module).cpu().float().eval()
                given = [
                    torch.tensor(np.float32(each) if each.dtype.kind == "f" else each) for each in arrays
                ]
                return list(_arrays_in(own(*given[:-2], tuple(given[-2:])) if grouped else own(*given)))
        raise CannotRun

    return run


def graph_runner(top: Scope, timeout: float) -> Runner:
    def run(arrays: list[Array]) -> list[Array]:
        names = in_state_order([value.name for value in top.graph.output])
        inputs = in_state_order([value.name for value in inputs_of(top)])
        try:
            taps = tap(top, names, samples_for(top, dict(zip(inputs, arrays, strict=True))), 0, timeout)
        except (Error, ValueError):
            raise CannotRun from None
        return [taps[name] for name in names]

    return run


def _gap(ours: Array, theirs: Array) -> float:
    ours, theirs = np.squeeze(ours).astype(np.float64), np.squeeze(theirs).astype(np.float64)
    if ours.shape != theirs.shape:
        return np.inf
    ours, theirs = ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    return float(np.nan_to_num(np.linalg.norm(ours - theirs), nan=1e30) / (np.linalg.norm(theirs) or 1))


def _runs(graphs: GraphRuns, names: list[str]) -> Iterator[Mapping[str, Array]]:
    top = graphs.top
    inputs = [value.name for value in inputs_of(top)]
    with contextlib.suppress(CannotRun):
        yield (taps := graphs.tap_on(top, names + inputs, None))
        # Drawn lengths descend, which would hide a lost sort.
        lists = {
            name: taps[name][::-1].copy()
            for name in inputs
            if taps[name].ndim == 1 and taps[name].dtype.kind == "i"
        }
        if lists:
            yield graphs.tap_on(top, names + inputs, taps | lists)
    if graphs.samples is not None:
        with contextlib.suppress(CannotRun):
            yield graphs.tap_on(top, names + inputs, graphs.samples)


def first_difference(graphs: GraphRuns, names: list[str], source: Runner, room: float) -> str | None:
    """In words, or "" if those outputs agree within the share `room`. None if nothing could be compared."""
    top = graphs.top
    order = in_state_order([value.name for value in top.graph.output])
    found = None
    for taps in _runs(graphs, names):
        given = [taps[name] for name in in_state_order([value.name for value in inputs_of(top)])]
        try:
            theirs, again = source(given), source(given)
        except CannotRun:
            continue
        # An export may leave out some of the outputs, so then each may be any of them.
        for place, name in enumerate(order):
            places = [place] if len(theirs) == len(order) else range(len(theirs))
            # Neither a choice, such as an argmax, nor noise can be compared by its size.
            if (
                name not in names
                or not places
                or taps[name].dtype.kind != "f"
                or any(_gap(again[i], theirs[i]) > room / 2 for i in places)
            ):
                continue
            gap, other = min((_gap(taps[name], theirs[i]), i) for i in places)
            if gap == np.inf:
                return (
                    f"the model's output {name} has the shape {list(taps[name].shape)}, but the source's "
                    f"has {list(theirs[other].shape)}"
                )
            if gap > room:
                return f"the model's output {name} differs from the source's by {min(gap, 9.99):.0%}"
            found = ""
    return found
