"""A model against its source: the layers' pairs, what differs in each, and the wiring of each stack."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .._arrays import Array
from .._errors import Error
from .._onnx_graph import PLUMBING, Scope, open_model
from .._onnx_nodes import Node, recurrent_nodes
from .._weights import is_torch_module, suffix_of
from .differences import differences
from .ends import Ends, names_at_ends
from .ledger import Fault, Ledger
from .outputs import first_difference, graph_runner, module_runner
from .source import Part, pair, parts_of
from .taps import CannotRun, GraphRuns, inputs_of
from .wiring import Stack, graph_names, is_same, tensors_of

#: Beyond this many multiply-adds, judging a stack as a whole would take much of the budget.
_LARGEST_NETWORK = 2e9


def _sizes(layer: str, parameters: Mapping[str, Array]) -> str:
    return f"{layer.upper()} of {parameters['W'].shape[-1]} inputs and width {parameters['R'].shape[-1]}"


def _is_stock(module: Any) -> bool:
    return type(module).__module__ == "torch.nn.modules.rnn" and hasattr(module, "batch_first")


class Comparison:
    def __init__(
        self, source: Any, prefix: str, nodes: list[Node], ledger: Ledger, graphs: GraphRuns
    ) -> None:
        self._nodes, self._ledger, self._graphs = nodes, ledger, graphs
        self._parts = parts_of(source, prefix)
        is_onnx = isinstance(source, str | os.PathLike) and suffix_of(os.fspath(source)) == ".onnx"
        #: The source, or its part, in a form that can be run.
        self._graph = open_model(source) if is_onnx else None
        self._module = (
            dict(source.named_modules()).get(prefix.rstrip(".")) if is_torch_module(source) else None
        )
        self._has_prefix = bool(prefix)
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
        if self._graph is not None:
            self._find_stacks_in(self._graph)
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
                    taps = self._graphs.tap(upper.scope, [starts[0], upper.sources["X"]])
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
            stack.taps = self._graphs.tap(scopes[0], names + ends)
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
        is_stock = _is_stock(self._module)
        faults = list(
            Ends(stack, self._module.batch_first if self._module is not None and is_stock else None).faults()
        )
        if is_stock or not faults or (not stack.name and self._module is None and self._graph is None):
            return faults
        for node, fault in faults if self._difference is None else ():
            self._ledger.leave_open(
                node.name,
                f"unless the source does the same, there is {fault.diagnosis}; "
                "to tell, give the module that was exported as the source",
            )
        return faults if self._difference else []

    @functools.cached_property
    def _difference(self) -> str | None:
        top = self._graphs.top
        names = [value.name for value in top.graph.output]
        if _is_stock(self._module):
            # It may be only a part of the model, which then computes something before or after it.
            own = {name for node in self._nodes for name in node.proto.output}
            names = [name for name in names if own.issuperset(top.trace(name, PLUMBING)[1])]
            direct = own | {value.name for value in inputs_of(top)}
            if any(
                node.scope is not top or not direct.issuperset(top.trace(node.sources["X"], PLUMBING)[1])
                for node in self._nodes
            ):
                return None
        if not names or (self._module is None and (self._graph is None or self._has_prefix)):
            return None
        runner = (
            module_runner(self._module)
            if self._graph is None
            else graph_runner(self._graph, self._graphs.timeout)
        )
        contracts = {self._ledger.contract(node).partition(":")[0] for node in self._nodes}
        is_quantised = "int8-dynamic" in contracts or any("Quant" in node.op_type for node, _ in top.walk())
        room = 0.25 if is_quantised else 0.01 if contracts <= {"float32", "float64"} else 0.05
        return first_difference(self._graphs, names, runner, room)

    def compare_outputs(self) -> None:
        """For a model in which nothing else was found."""
        if self._difference:
            self._ledger.leave_open(
                "",
                f"on the same input, {self._difference}. The nodes match, so look at the initial "
                "states, the lengths, "
                "the layout and the other operators. If the source is not what was exported, give "
                "its weights instead",
            )
        elif self._difference is None:
            self._ledger.note(
                "Not checked: what weights do not say, such as batch_first, learnt initial states, "
                "lengths, how separate modules are connected, and an "
                "RNN's choice of tanh or relu. For that, the source must be the module or the ONNX "
                "model as a whole."
            )
        else:
            self._ledger.note("The model's outputs are roughly those of the source, on the same input.")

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
