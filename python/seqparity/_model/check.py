"""The order of work on a model, within its time."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx

from .._arrays import Array, as_array
from .._errors import Error, needed, one_of
from .._gate import Examination
from .._kernel import CONTRACT
from .._onnx_attention import attention_nodes, described_tensors
from .._onnx_graph import name_of, open_model
from .._onnx_nodes import Node, NotConstant, recurrent_nodes
from .._report import Interrupted, Report
from .._runtime import NamedRuntime
from .._worker import Worker
from . import attention, summary
from .budget import Budget
from .comparison import Comparison
from .ledger import Fault, Ledger
from .probes import NodeCheck, Probe
from .taps import CannotRun, GraphRuns, samples_for
from .unrolled import other_recurrences

_ADAPTERS = {"onnxruntime": "onnxruntime", "openvino": "openvino", "ncnn": "ncnn", "onnx-reference": "onnx"}
_OUT_OF_TIME = "the time ran out before it was checked; allow more with --seconds"


def _runtime_for(runtime: str | Callable[..., Any]) -> NamedRuntime:
    if callable(runtime):
        name = getattr(runtime, "__name__", "runtime")
        return NamedRuntime(name, name, "", runtime)
    adapter = _ADAPTERS[one_of("the runtime", str(runtime).lower(), _ADAPTERS)]
    named: NamedRuntime = needed(f".{adapter}", adapter, f"the runtime {runtime}")._RUNTIME
    return named


class ModelCheck:
    def __init__(
        self, examination: Examination, model: Any, runtime: Any, contract: str, seconds: float
    ) -> None:
        self._budget, self._examination = Budget(seconds), examination
        self._name, self._top = name_of(model), open_model(model)
        self._runtime = _runtime_for(runtime)
        self._ledger = Ledger(examination, self._runtime.name, contract)
        self._worker = Worker(self._run_in_worker, examination.timeout)
        self._seed = int(examination.data["seed"])
        self._recurrent = recurrent_nodes(self._top)
        self._attention = attention_nodes(self._top, [node.name for node in self._recurrent])
        self._nodes = [*self._recurrent, *self._attention]
        self._others = list(other_recurrences(self._top))
        self._checks: dict[str, NodeCheck] = {}
        #: For a node without weights that is like an earlier one: the name of that.
        self._twins: dict[str, str] = {}
        self._graphs = GraphRuns(self._top, None, self._seed, examination.timeout)
        self._comparison: Comparison | None = None
        self._stacks: list[str] = []

    def run(self, source: Any, prefix: str, inputs: Any) -> Report:
        if prefix and source is None:
            raise Error("a prefix chooses among the layers of a source, but there is no source")
        try:
            with contextlib.closing(self._worker), np.errstate(all="ignore"):
                self._graphs.samples = None if inputs is None else samples_for(self._top, inputs)
                for node in self._recurrent:
                    self._admit(node)
                nodes = [check.node for check in self._checks.values()]
                self._admit_attention(has_source=source is not None)
                if source is not None and (self._recurrent or not self._attention):
                    self._comparison = Comparison(source, prefix, nodes, self._ledger, self._graphs)
                    self._comparison.compare_layers(
                        is_complete=len(nodes) == len(self._recurrent) and not self._others and bool(nodes)
                    )
                self._work()
        except KeyboardInterrupt:
            for part in ("", *self._checks):
                self._ledger.leave_open(part, "interrupted")
            raise Interrupted(self._report()) from None
        finally:
            self._budget.clear()
        return self._report()

    def _run_in_worker(self, model: bytes, inputs: dict[str, Array], avoided: str) -> list[Array]:
        CONTRACT.set(self._ledger.stated_contract)
        run = (
            next((f.run_without for f in self._runtime.faults if f.name == avoided), None)
            or self._runtime.run
        )
        values = run(onnx.load_model_from_string(model), inputs, 1)
        return [as_array("an output", value) for value in values]

    def _admit(self, node: Node) -> None:
        """Reads its parameters. A node that is not valid is bad input."""
        self._budget.show(f"reading node {self._nodes.index(node) + 1} of {len(self._nodes)}")
        try:
            for side in range(len(node.directions)):
                node.case(side)
        except NotConstant as error:
            self._ledger.leave_open(node.name, str(error))
            return
        except (Error, AttributeError, TypeError) as error:
            raise Error(f"{self._name}: node {node.name}: {error}") from None
        check = self._checks[node.name] = NodeCheck(
            node, self._worker, self._runtime, self._ledger, self._seed, self._examination.output
        )
        for name, array in node.parameters.items():
            if count := int((~np.isfinite(array)).sum()):
                self._ledger.fail(
                    node,
                    Fault("", "", f"{count} elements of {name} are NaN or infinite", name, "finite_weights"),
                )
                check.is_over = True

    def _admit_attention(self, *, has_source: bool) -> None:
        described = described_tensors(self._top) if self._attention else {}
        for node in self._attention:
            self._budget.show(f"reading node {self._nodes.index(node) + 1} of {len(self._nodes)}")
            try:
                if reason := attention.measure(node, described, self._graphs):
                    self._ledger.leave_open(node.name, reason)
                    continue
                node.case(0)
            except (Error, AttributeError, TypeError) as error:
                raise Error(f"{self._name}: node {node.name}: {error}") from None
            like = [other for other in self._attention if other.name in self._checks and node.is_like(other)]
            if like:
                self._twins[node.name] = like[0].name
            else:
                self._checks[node.name] = attention.AttentionCheck(
                    node, self._worker, self._runtime, self._ledger, self._seed, self._examination.output
                )
            if "states" in node.results:
                self._ledger.leave_open(node.name, "its optional output states is not judged")
            if has_source:
                self._ledger.leave_open(
                    node.name,
                    "it has no weights to compare with the source; without --source, it is judged alone",
                )

    def _work(self) -> None:
        """What a verdict needs comes first, for every node."""
        pace = {}
        for check in self._checks.values():
            start = time.monotonic()
            for probe in check.first_probes():
                self._probe(check, probe, is_optional=False)
            pace[check.node.name] = time.monotonic() - start
        for stack in self._comparison.stacks() if self._comparison else ():
            self._budget.show("the wiring between the nodes")
            if self._budget.left <= 0:
                self._ledger.leave_open(stack.nodes[-1].name, f"its wiring: {_OUT_OF_TIME}")
            elif self._comparison:
                self._comparison.check_wiring(stack, judges_network=self._runtime.name == "onnxruntime")
                self._stacks.append(Comparison.name_of(stack))
        if self._comparison and self._checks and self._ledger.is_clean():
            self._budget.show("the model's outputs")
            if self._budget.left > 0:
                self._comparison.compare_outputs()
            else:
                self._ledger.leave_open("", f"the model's outputs: {_OUT_OF_TIME}")
        for check, probe in self._sample_probes():
            self._probe(check, probe, is_optional=False)
        further = [
            (i, check, p) for check in self._checks.values() for i, p in enumerate(check.further_probes())
        ]
        for _, check, probe in sorted(further, key=lambda entry: entry[0]):
            if self._budget.left > 2 * pace[check.node.name] + self._budget.seconds / 20:
                self._probe(check, probe, is_optional=True)
            elif not check.is_over:
                self._ledger.note(
                    f"There was no time to try every node with {probe.what}; --seconds allows more."
                )

    def _probe(self, check: NodeCheck, probe: Probe, *, is_optional: bool) -> None:
        if check.is_over:
            return
        if self._budget.left <= 0 and not is_optional:
            self._ledger.leave_open(check.node.name, _OUT_OF_TIME)
            return
        self._budget.show(
            f"node {self._nodes.index(check.node) + 1} of {len(self._nodes)}, with {probe.what}"
        )
        check.run(probe)

    def _sample_probes(self) -> Iterator[tuple[NodeCheck, Probe]]:
        """Each node gets what the graph makes of the sample."""
        checks = [check for check in self._checks.values() if self._graphs.samples is not None]
        for scope in dict.fromkeys(check.node.scope for check in checks):
            own = [check for check in checks if check.node.scope is scope and not check.is_over]
            names = [name for check in own for name in check.input_names()]
            try:
                taps = self._graphs.tap_on(scope, names, self._graphs.samples)
            except CannotRun as error:
                if scope is self._top:
                    raise Error(f"{self._name} does not run on the sample: {error}") from None
                self._ledger.note(
                    "The sample did not reach "
                    f"{', '.join(check.node.name for check in own)}, in a "
                    f"subgraph: {error}."
                )
                continue
            for check in own:
                feeds = check.inputs_in(taps)
                if not all(np.isfinite(array).all() for array in feeds.values()):
                    raise Error(f"the sample must be finite, but NaN or infinity reaches {check.node.name}")
                if probe := check.sample_probe(feeds):
                    yield check, probe
                else:
                    self._ledger.note(f"The sample gives {check.node.name} no rows.")

    def _report(self) -> Report:
        ledger, lines = self._ledger, []
        pairs = self._comparison.pairs if self._comparison else []
        for node in self._nodes:
            if node.name in self._twins and node.name not in ledger.open:
                twin = self._twins[node.name]
                lines.append(
                    f"{node.name} has the attributes, widths and types of {twin}, and so its verdict."
                )
                continue
            if node.name not in self._checks:
                lines.append(f"{node.name} is undecided: {ledger.open.get(node.name, ['interrupted'])[0]}.")
                continue
            sources = [each.part.name for each in pairs if each.node is node]
            lines.append(summary.line_for(ledger, self._checks[node.name], self._runtime, sources))
        for part in (part for part in self._stacks if any(ledger.rows(part))):
            lines.append(f"The {part} {summary.verdict_on(ledger, part, ' as a whole')}")
        for other in self._others:
            lines.append(f"{self._name} has {other}. That cannot be checked.")
            ledger.leave_open(
                "",
                "a recurrence is not a GRU, LSTM or RNN node; export it as one (for PyTorch's RNN, with "
                "dynamo=False), or wrap it in a function for seqparity.check",
            )
        if not self._nodes and not self._others:
            lines.append(f"{self._name} has no recurrent node, and no unrolled cell was found.")
            ledger.leave_open("", "there is no GRU, LSTM or RNN node to check, nor a LinearAttention")
        for words in self._remarks():
            ledger.note(words)
        return ledger.report(lines)

    def _remarks(self) -> Iterator[str]:
        if any(node.name in self._checks for node in self._attention):
            yield (
                "A LinearAttention node has no weights. A pass shows that the runtime computes it, with "
                "its own attributes, heads and widths, but not that the graph around it is right."
            )
        if self._comparison is None and any(node.name in self._checks for node in self._recurrent):
            yield (
                "Without a source, this shows that the runtime computes the nodes as they stand, not "
                "that they are what was trained, nor that they are wired rightly."
            )
        elif self._comparison and self._comparison.connected:
            yield f"Wired as in the source: {', '.join(node.name for node in self._comparison.connected)}."
        if self._checks:
            yield from self._runtime.notes
            yield from summary.known_faults(self._runtime, [check.node for check in self._checks.values()])
        yield from summary.not_checked(self._top)
