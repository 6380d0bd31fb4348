"""A model against its source: the layers' pairs, what differs in each, and the wiring of each stack."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._arrays import Array, as_array
from .._errors import Error
from .._onnx_graph import PLUMBING, Scope, open_model
from .._onnx_nodes import Node, recurrent_nodes
from .._weights import is_torch_module, suffix_of
from .differences import differences
from .ends import Ends, names_at_ends
from .ledger import Fault, Ledger
from .source import Part, pair, parts_of
from .taps import CannotRun, inputs_of
from .wiring import Stack, graph_names, is_same, tensors_of

#: Beyond this many multiply-adds, judging a stack as a whole would take much of the budget.
_LARGEST_NETWORK = 2e9

Tap = Callable[[Scope, list[str]], Mapping[str, Array]]


def _sizes(layer: str, parameters: Mapping[str, Array]) -> str:
    return f"{layer.upper()} of {parameters['W'].shape[-1]} inputs and width {parameters['R'].shape[-1]}"


def _arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays_in(item)
    elif value is not None:
        yield as_array("the source's result", value)


class Comparison:
    def __init__(self, source: Any, prefix: str, nodes: list[Node], ledger: Ledger, tap: Tap) -> None:
        self._source, self._nodes, self._ledger, self._tap = source, nodes, ledger, tap
        self._parts = parts_of(source, prefix)
        self.pairs = pair(nodes, self._parts)
        #: The nodes of the stacks whose wiring was seen to be right.
        self.connected: list[Node] = []

    def compare_layers(self, *, is_complete: bool) -> None:
        """Unless the nodes are complete, the source's other layers may be in the model in another form."""
        for each in self.pairs:
            for fault in differences(each, self._parts, self._ledger.contract(each.node)):
                self._ledger.fail(each.node, fault)
        spare = [part for part in self._parts if not part.pairs]
        for node in self._nodes:
            self._account_for(node, spare)
        for part in spare:
            siblings = [other for other in self._parts if other.stack == part.stack and other.pairs]
            if siblings and is_complete:
                nearest = min(siblings, key=lambda other: abs(other.depth - part.depth))
                what = "direction" if nearest.depth == part.depth else "layer"
                words = f"a {what} is lost: no node has the source's {part.name}"
                self._ledger.fail(
                    nearest.pairs[0].node,
                    Fault(f"lost:{what}", words, f"the model has only part of {part.stack or 'the stack'}"),
                )
            elif is_complete:
                self._ledger.leave_open(
                    "",
                    f"no node has the source's {part.name}; if the model is only a part "
                    "of the source, name that part with --prefix",
                )

    def _account_for(self, node: Node, spare: list[Part]) -> None:
        paired = sum(each.node is node for each in self.pairs)
        if paired == len(node.directions):
            return
        own = _sizes(node.layer, node.parameters)
        if paired:
            words = (
                "its direction is wrong: it is bidirectional, but the source has only one of its directions"
            )
            self._ledger.fail(
                node, Fault("attribute:reverse", words, "the node has a direction too many", "direction")
            )
        elif spare:
            words = (
                f"it is a {own}, but the source's {spare[0].name} is a "
                f"{_sizes(spare[0].layer, spare[0].parameters)}"
            )
            self._ledger.fail(
                node, Fault("other_sizes", words, "no layer of the source has this node's sizes")
            )
        else:
            self._ledger.leave_open(node.name, f"the source has no further {own} to compare it with")

    def stacks(self) -> Iterator[Stack]:
        if isinstance(self._source, str | os.PathLike) and suffix_of(os.fspath(self._source)) == ".onnx":
            self._find_stacks_in(open_model(self._source))
        for name in dict.fromkeys(part.stack for part in self._parts):
            parts = sorted(
                (p for p in self._parts if p.stack == name), key=lambda part: (part.depth, part.side)
            )
            calls = {len(part.pairs) for part in parts}
            if len(calls) > 1 and 0 not in calls:
                self._ledger.leave_open(
                    "",
                    f"the layers of {name or 'the source'} are not called equally "
                    "often, so their wiring cannot be told",
                )
            for call in range(calls.pop() if len(calls) == 1 else 0):
                depths = dict.fromkeys(part.depth for part in parts)
                yield Stack(
                    name, [[part.pairs[call] for part in parts if part.depth == depth] for depth in depths]
                )

    def _find_stacks_in(self, top: Scope) -> None:
        """In an ONNX source, a node is a stack's next layer if it gets all the rows of the last one."""
        nodes = recurrent_nodes(top)
        for upper in nodes:
            starts = upper.scope.trace(upper.sources["X"], PLUMBING)[1]
            for lower in (node for node in nodes if starts == node.proto.output[:1]):
                with contextlib.suppress(CannotRun, StopIteration):
                    taps = self._tap(upper.scope, [starts[0], upper.sources["X"]])
                    rows = tensors_of(lower, taps)["Y"].swapaxes(1, 2)
                    below = next(part for part in self._parts if part.name == lower.name)
                    if is_same(tensors_of(upper, taps)["X"], rows.reshape(*rows.shape[:2], -1)):
                        for part in (part for part in self._parts if part.stack == upper.name):
                            part.stack, part.depth = below.stack, below.depth + 1

    def check_wiring(self, stack: Stack, *, judges_network: bool) -> None:
        ledger, is_whole_source = self._ledger, len({part.stack for part in self._parts}) == 1
        ends = names_at_ends(stack) if is_whole_source and all(len(p.pairs) == 1 for p in self._parts) else []
        found = (group for node in stack.nodes for group in ledger.findings(node.name) if not group["waiver"])
        # With a wrong direction, all else would seem to be in the wrong place too.
        if (len(stack.nodes) == 1 and not ends) or any(g["example"]["site"] == "direction" for g in found):
            return
        names = [name for node in stack.nodes for name in graph_names(node).values()]
        try:
            scopes = [node.scope for node in stack.nodes if node.scope.origins.keys() >= {*names, *ends}]
            if not scopes:
                raise CannotRun("its nodes lie in separate subgraphs")
            stack.taps = self._tap(scopes[0], names + ends)
        except CannotRun as error:
            reason = (
                "its wiring was not checked, since the graph did not run; give "
                f"a sample input with --inputs ({error})"
            )
            if len(stack.nodes) > 1 or not stack.name:
                ledger.leave_open(stack.nodes[-1].name, reason)
            else:
                ledger.note(f"{stack.nodes[0].name}: {reason}.")
            return
        faults = list(stack.faults(ledger.contract(stack.nodes[0])))
        faults += self._faults_at_ends(stack) if ends and not faults else []
        for node, fault in faults:
            ledger.fail(node, fault)
        if not faults and len(stack.nodes) > 1:
            self.connected += stack.nodes
            if judges_network:
                self._judge_network(stack)

    def _faults_at_ends(self, stack: Stack) -> list[tuple[Node, Fault]]:
        """A module around the stack may rearrange things on purpose."""
        is_stock = is_torch_module(self._source) and type(self._source).__module__ == "torch.nn.modules.rnn"
        faults = list(Ends(stack, getattr(self._source, "batch_first", False) if is_stock else None).faults())
        is_bare = is_stock or (not stack.name and not is_torch_module(self._source))
        agrees = self._source_agrees(stack) if faults and not is_bare else False
        for node, fault in faults if agrees is None else ():
            self._ledger.leave_open(
                node.name,
                f"unless the source does the same, there is {fault.diagnosis}; "
                "to tell, give its module as the source",
            )
        return faults if agrees is False else []

    def _source_agrees(self, stack: Stack) -> bool | None:
        """Whether the module itself gives roughly the graph's outputs. That only tells arrangements apart."""
        scope = stack.nodes[0].scope
        outputs = [stack.taps.get(value.name) for value in scope.graph.output]
        if not is_torch_module(self._source) or any(v.name not in stack.taps for v in inputs_of(scope)):
            return None
        torch = sys.modules["torch"]
        try:
            with torch.no_grad():
                theirs = list(
                    _arrays_in(self._source(*(torch.tensor(stack.taps[v.name]) for v in inputs_of(scope))))
                )
        except Exception:
            return None
        both = [(a, b) for a, b in zip(outputs, theirs, strict=False) if a is not None]
        if not both or self._source.training:
            return (
                True
                if both and all(a.shape == b.shape and np.allclose(a, b, atol=1e-3) for a, b in both)
                else None
            )
        return all(a.shape == b.shape and np.linalg.norm(a - b) <= 0.05 * np.linalg.norm(b) for a, b in both)

    def _judge_network(self, stack: Stack) -> None:
        """The nodes' own verdicts and their wiring imply this one, so it counts only if it is decided."""
        steps, count, _ = stack.rows(stack.pairs[0], "X").shape
        work = steps * count * sum(node.parameters[name].size for node in stack.nodes for name in "WR")
        if work > _LARGEST_NETWORK or any(self._ledger.findings(node.name) for node in stack.nodes):
            return
        with contextlib.suppress(Error):  # Not every chain of nodes is a network.
            if network := stack.as_network(self._ledger.contract(stack.nodes[0])):
                self._ledger.judge(self.name_of(stack), *network, needed=False)

    @staticmethod
    def name_of(stack: Stack) -> str:
        return f"stack from {stack.nodes[0].name}"
