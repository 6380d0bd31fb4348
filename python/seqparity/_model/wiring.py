"""Whether the nodes of a stack are connected as the source's layers are.

A source's stack computes nothing between its layers, so each tensor must hold the very values of another.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import Array
from .._case import Case
from .._onnx_nodes import OUTPUTS, STATES, Node
from .differences import rounding_room
from .ledger import Fault
from .source import Pair


def graph_names(node: Node) -> dict[str, str]:
    """Of the tensors that go in and out at run time."""
    inputs = {name: node.sources[name] for name in ("X", "sequence_lens", *STATES) if name in node.sources}
    return inputs | {ours: name for ours, name in zip(OUTPUTS, node.proto.output, strict=False) if name}


def tensors_of(node: Node, taps: Mapping[str, Array]) -> dict[str, Array]:
    return node.in_own_layout(
        {ours: taps[name] for ours, name in graph_names(node).items() if name in taps}, back=True
    )


def is_same(got: Array, expected: Array, contract: str = "float64") -> bool:
    """Axes of size 1 aside, and up to a rounding that the contract allows."""
    got, expected = np.squeeze(got).astype(np.float64), np.squeeze(expected).astype(np.float64)
    room = rounding_room(expected, contract)
    return got.shape == expected.shape and bool(((np.abs(got - expected) <= room) | (got == expected)).all())


def slips_in_rows(halves: Sequence[Array]) -> Iterator[tuple[str, str, Array]]:
    """Wrong ways to join a layer's directions, each of [steps, sequences, width]."""
    joined = np.concatenate(halves, 2)
    steps, count, _ = joined.shape
    if len(halves) == 2:
        yield "halves_swapped", "the two directions' halves are swapped", np.concatenate(halves[::-1], 2)
        for total in (halves[0] + halves[1], np.tile(halves[0] + halves[1], 2)):
            yield "halves_summed", "the two directions are summed, not put side by side", total
        for half, way in zip(halves, ("forward", "reverse"), strict=True):
            yield "half_repeated", f"both halves are the {way} direction's", np.tile(half, 2)
        yield (
            "halves_interleaved",
            "the two directions' columns are interleaved",
            np.stack(halves, 3).reshape(joined.shape),
        )
        yield (
            "transpose_lost",
            "Y is reshaped without the Transpose that must come first",
            np.stack(halves, 1).reshape(joined.shape),
        )
        yield (
            "steps_reversed",
            "the reverse direction's steps are reversed",
            np.concatenate([halves[0], halves[1][::-1]], 2),
        )
    yield "steps_reversed", "the steps are reversed", joined[::-1]
    for mixed in (
        joined.swapaxes(0, 1),
        joined.swapaxes(0, 1).reshape(joined.shape),
        joined.reshape(count, steps, -1),
    ):
        yield "axes_swapped", "steps and sequences are mixed up", mixed


def slips_in_states(states: Array, sides: int) -> Iterator[tuple[str, str, Array]]:
    """Wrong orders of a stack's states, of [layers * directions, sequences, width]."""
    grid = states.reshape(-1, sides, *states.shape[1:])
    slips = {
        "state_directions_swapped": ("the two directions are swapped", grid[:, ::-1]),
        "state_layers_swapped": ("the layers are swapped", grid[::-1]),
        "state_by_direction": ("the states are ordered by direction, not by layer", grid.swapaxes(0, 1)),
    }
    for explanation, (words, array) in slips.items():
        yield explanation, words, array.reshape(states.shape)
    for depth, layer in enumerate(grid):
        yield "state_shared", f"every layer has the state of layer {depth}", np.tile(layer, (len(grid), 1, 1))


def named(got: Array, expected: Array, slips: Iterator[tuple[str, str, Array]]) -> tuple[str, str] | None:
    """An explanation and its words, if `got` is made of the expected values."""
    for explanation, words, array in slips:
        if is_same(got, array):
            return explanation, words
    return (
        ("rearranged", "the right values are in the wrong places")
        if np.isin(got, expected).all() and got.any()
        else None
    )


class Stack:
    """One call of a source's module: for each of its layers, the pair of each direction."""

    def __init__(self, name: str, layers: list[list[Pair]]) -> None:
        self.name, self.layers = name, layers
        self.pairs = [pair for layer in layers for pair in layer]
        self.nodes = list(dict.fromkeys(pair.node for pair in self.pairs))
        self.taps: Mapping[str, Array] = {}

    def rows(self, pair: Pair, name: str) -> Array:
        """Its X or Y, as [steps, sequences, columns] in the source's order of steps."""
        tensors = tensors_of(pair.node, self.taps)
        rows = tensors["X"] if name == "X" else tensors["Y"][:, pair.side]
        return rows[::-1] if pair.is_mirrored else rows

    def halves(self, depth: int) -> list[Array] | None:
        """None if the graph does not use that layer's rows."""
        if any("Y" not in pair.node.outputs for pair in self.layers[depth]):
            return None
        return [self.rows(pair, "Y") for pair in self.layers[depth]]

    def states(self, name: str) -> Array | None:
        """As PyTorch holds them. None if they do not all show."""
        found = []
        for pair in self.pairs:
            tensors = tensors_of(pair.node, self.taps)
            if name not in tensors and name not in STATES:
                return None
            zeros = np.zeros((tensors["X"].shape[1], pair.node.width), pair.node.dtype)
            found.append(tensors[name][pair.side] if name in tensors else zeros)
        return np.stack(found) if len({state.shape for state in found}) == 1 else None

    def faults(self, contract: str) -> Iterator[tuple[Node, Fault]]:
        """Between the nodes."""
        first = self.pairs[0]
        for depth, layer in enumerate(self.layers):
            for pair in (pair for pair in layer if pair.node is not first.node or depth > 0):
                halves = self.halves(depth - 1) if depth > 0 else [self.rows(first, "X")]
                giver = (
                    f"the {'output' if depth > 0 else 'input'} of "
                    f"{self.layers[max(depth - 1, 0)][0].node.name}"
                )
                got = self.rows(pair, "X")
                if halves is None or not is_same(got, np.concatenate(halves, 2), contract):
                    explanation, words = self._cause(got, halves, depth)
                    yield (
                        pair.node,
                        Fault(
                            explanation,
                            f"wrong wiring into it: {words}",
                            f"its X must be {giver}, but is not",
                            "X",
                        ),
                    )
                elif not np.array_equal(self._lengths(pair), self._lengths(first)):
                    words = f"wrong wiring into it: its sequence_lens are not those of {first.node.name}"
                    yield (
                        pair.node,
                        Fault(
                            "other_lengths",
                            words,
                            "the layers of a stack must share their lengths",
                            "sequence_lens",
                        ),
                    )

    def _lengths(self, pair: Pair) -> Array:
        tensors = tensors_of(pair.node, self.taps)
        steps, count, _ = tensors["X"].shape
        return tensors.get("sequence_lens", np.full(count, steps))

    def _cause(self, got: Array, halves: list[Array] | None, depth: int) -> tuple[str, str]:
        for other, layer in enumerate(self.layers):
            given = self.halves(other)
            if other != depth and given and is_same(got, np.concatenate(given, 2)):
                return "other_rows", f"it gets the output of {layer[0].node.name}"
            if other != depth and is_same(got, self.rows(layer[0], "X")):
                return (
                    "other_rows",
                    f"it gets the input of {layer[0].node.name}, so a layer is skipped",
                )
        if halves is None:
            return "wiring", "the rows of the layer below are not used"
        joined = np.concatenate(halves, 2)
        off = (
            f", by up to {np.abs(got - joined).max():.3g}"
            if got.shape == joined.shape
            else f", of the shape {list(got.shape)}"
        )
        return named(got, joined, slips_in_rows(halves)) or (
            "wiring",
            f"it gets other values{off}, where the source passes them on unchanged",
        )

    def as_network(self, contract: str) -> tuple[Case, dict[str, Array]] | None:
        """The call as one case, with its result. None unless each layer is one node, and all are alike."""
        attributes = [pair.node.own_attributes(pair.side) | {"reverse": False} for pair in self.pairs]
        first = self.nodes[0]
        alike = all((node.directions, node.width) == (first.directions, first.width) for node in self.nodes)
        if (
            len(self.nodes) != len(self.layers)
            or not alike
            or any(each != attributes[0] for each in attributes)
        ):
            return None
        tensors, result = dict[str, Array](), dict[str, Array]()
        for suffix, node in zip(
            itertools.chain([""], (f"_l{k}" for k in itertools.count(1))), self.nodes, strict=False
        ):
            seen = tensors_of(node, self.taps)
            tensors |= {name + suffix: array for name, array in node.parameters.items()}
            tensors |= {
                name + suffix: array
                for name, array in seen.items()
                if name in STATES or (not suffix and name not in OUTPUTS)
            }
            result |= {name + suffix: seen[name] for name in STATES.values() if name in seen}
        settings: dict[str, Any] = attributes[0] | {"reverse": first.directions[0], "contract": contract}
        rows = {"Y": seen["Y"]} if "Y" in seen else {}
        return Case(first.layer, tensors, convention="onnx", **settings), result | rows
