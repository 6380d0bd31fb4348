"""Whether a model's own inputs and outputs reach a stack as they reach its source.

This can be told only of those that the graph passes on without computing.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from .._arrays import Array
from .._onnx_graph import PLUMBING
from .._onnx_nodes import STATES, Node
from .ledger import Fault
from .outputs import in_state_order
from .taps import inputs_of
from .wiring import Stack, graph_names, is_same, named, slips_in_rows, slips_in_states


def _extents(array: Array) -> list[int]:
    return sorted(np.squeeze(array).shape)


def _is_transposed(got: Array, expected: Array) -> bool:
    return any(
        is_same(got, expected.transpose(axes)) for axes in itertools.permutations(range(expected.ndim))
    )


def names_at_ends(stack: Stack) -> list[str]:
    """The graph's outputs that come straight from the stack, and its inputs that may go straight in."""
    scope = stack.nodes[0].scope
    own = {name for node in stack.nodes for name in node.proto.output}
    outputs = [
        v.name
        for v in scope.graph.output
        if own.issuperset(scope.trace(v.name, PLUMBING | {"Add", "ReduceSum"})[1])
    ]
    shapes = ((value.name, value.type.tensor_type.shape.dim) for value in inputs_of(scope))
    starts = scope.trace(stack.nodes[0].sources["X"], PLUMBING)[1]
    return outputs + [
        name
        for name, dims in shapes
        if [name] == starts or (len(dims) == 3 and dims[0].dim_value == len(stack.pairs))
    ]


class Ends:
    """`batch_first` is None unless the source is a stock module, whose layout is known."""

    def __init__(self, stack: Stack, batch_first: bool | None) -> None:
        self._stack, self._batch_first = stack, batch_first
        self._first, self._last = stack.pairs[0].node, stack.pairs[-1].node
        scope = self._first.scope
        self._inputs, self._outputs = (
            {
                name: stack.taps[name].astype(self._first.dtype)
                for name in in_state_order([v.name for v in values])
                if name in stack.taps
            }
            for values in (inputs_of(scope), scope.graph.output)
        )
        self._sides = len(stack.layers[0])

    def faults(self) -> Iterator[tuple[Node, Fault]]:
        for node, found in ((self._first, self._at_inputs()), (self._last, self._at_outputs())):
            for name, (explanation, words) in found:
                message = f"the model's {name} is not connected as in the source"
                yield node, Fault(explanation, f"wrong wiring at the model's {name}: {words}", message, name)

    def _rows_cause(self, got: Array, halves: list[Array]) -> tuple[str, str] | None:
        """For the model's view of some rows."""
        joined = np.concatenate(halves, 2)
        if self._batch_first is None:
            if _is_transposed(got, joined):
                return None
        elif is_same(got, expected := joined.swapaxes(0, 1) if self._batch_first else joined) and (
            got.shape == expected.shape or got.shape != expected.swapaxes(0, 1).shape
        ):
            return None
        elif _is_transposed(got, joined) and got.ndim == 3:
            return (
                "axes_swapped",
                f"steps and sequences are swapped: the source has batch_first={self._batch_first}. If a "
                "module around it does that on purpose, give that module as the source",
            )
        views = [got, got.swapaxes(0, 1)] if got.ndim == 3 else []
        causes = [cause for view in views if (cause := named(view, joined, slips_in_rows(halves)))]
        causes = [c for c in causes if c[0] == "halves_summed" or _extents(got) == _extents(joined)]
        return min(causes, key=lambda cause: cause[0] == "rearranged", default=None)

    def _at_inputs(self) -> Iterator[tuple[str, tuple[str, str]]]:
        stack, scope = self._stack, self._first.scope
        rows = stack.rows(stack.pairs[0], "X")
        starts = scope.trace(graph_names(self._first)["X"], PLUMBING)[1]
        for name in starts if len(starts) == 1 else ():
            if name in self._inputs and (cause := self._rows_cause(self._inputs[name], [rows])):
                yield name, cause
        states = [stack.states(state) for state in self._first.states]
        if states[0] is None:
            return
        given = {
            n: array
            for n, array in self._inputs.items()
            if n not in starts and array.shape == states[0].shape
        }
        # As in PyTorch, the hidden state comes before the cell.
        for (name, array), state, kind in zip(given.items(), states, STATES, strict=False):
            if state is None or is_same(state, array):
                continue
            if any(is_same(state, other) for other in given.values()):
                yield name, ("states_swapped", f"the nodes' {kind} gets another input than this")
            elif not state.any() and not scope.is_used(name):
                yield name, ("state_ignored", f"it never reaches the nodes' {kind}")
            elif cause := named(state, array, slips_in_states(array, self._sides)):
                yield name, cause
            elif any(is_same(part, other) for part in state for other in array):
                yield name, ("state_ignored", f"part of it never reaches the nodes' {kind}")

    def _at_outputs(self) -> Iterator[tuple[str, tuple[str, str]]]:
        stack = self._stack
        halves = stack.halves(len(stack.layers) - 1)
        finals = [state for name in self._first.states if (state := stack.states(STATES[name])) is not None]
        order = []
        for name, got in self._outputs.items():
            if matching := [index for index, state in enumerate(finals) if _is_transposed(got, state)]:
                order.append((matching[0], name))
                continue
            causes = [self._rows_cause(got, halves)] if halves else []
            if halves and causes == [None] and _is_transposed(got, np.concatenate(halves, 2)):
                continue
            causes += [named(got, s, slips_in_states(s, self._sides)) for s in finals if got.shape == s.shape]
            for depth, layer in enumerate(stack.layers[:-1]):
                if (inner := stack.halves(depth)) and _is_transposed(got, np.concatenate(inner, 2)):
                    causes.append(
                        (
                            "other_rows",
                            f"it is the output of {layer[0].node.name}, not of the last layer",
                        )
                    )
            if cause := next(filter(None, causes), None):
                yield name, cause
        if len(finals) == len(order) == 2 and [index for index, _ in order] != [0, 1]:
            yield order[0][1], ("states_swapped", "the final hidden state and cell are not in that order")
