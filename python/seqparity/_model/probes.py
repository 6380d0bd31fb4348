"""Running one node of a model on a runtime, and judging what comes back."""

import hashlib
import pathlib
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_array
from .._errors import Error, Unsupported
from .._onnx_nodes import OUTPUTS, STATES, Node
from .._runtime import NamedRuntime
from .._worker import CallEnded
from .ledger import VERDICTS, Fault, Ledger
from .wiring import graph_names, tensors_of

Feeds = dict[str, Array]


class Probe(NamedTuple):
    """One kind of call. If its bound is too wide, it is tried again with fewer steps."""

    what: str
    steps: int
    sequences: int
    #: Without a verdict on it, the node is undecided.
    needed: bool = False
    #: The size of the gates' arguments, or of the log-decays.
    loudness: float = 1
    streams: bool = False
    has_empty_sequence: bool = False
    only_own_outputs: bool = False
    #: The user's own data, in place of drawn values.
    sample: Feeds | None = None


class NodeCheck:
    """`call` runs a model on its inputs, avoiding the known fault of the name that it gets."""

    def __init__(
        self,
        node: Node,
        call: Callable[..., Any],
        runtime: NamedRuntime,
        ledger: Ledger,
        seed: int,
        output: str,
    ) -> None:
        self.node = node
        self._call, self._runtime, self._ledger = call, runtime, ledger
        self._seed, self._output, self._avoided = seed, output, ""
        self._random = np.random.default_rng([seed, *node.name.encode()])
        #: The most steps with which each kind of probe passed.
        self.passed: dict[str, int] = {}
        #: Its later steps could not be judged.
        self.is_sample_cut = False
        #: Nothing more would be learnt.
        self.is_over = False

    def first_probes(self) -> Iterator[Probe]:
        """Those that every verdict rests on."""
        yield Probe("several sequences", 6, 3, needed=True)
        if self.node.directions == [False]:
            yield Probe("streaming in chunks", 7, 2, needed=True, streams=True)
        yield Probe("large inputs", 4, 2, loudness=12)
        if self.node.is_ragged and self.node.has_own_state:
            yield Probe("an empty sequence", 2, 3, has_empty_sequence=True)

    def further_probes(self) -> Iterator[Probe]:
        yield Probe("one step", 1, 1)
        yield Probe("a long sequence", 100, 1)
        yield Probe("a large batch", 3, 33)
        yield Probe("small inputs", 6, 2, loudness=0.03)
        if "Y" not in self.node.outputs:
            yield Probe("only the final state", 4, 3, only_own_outputs=True)

    def input_names(self) -> list[str]:
        """The graph's names for what inputs_in() needs."""
        return [name for ours, name in graph_names(self.node).items() if ours not in OUTPUTS]

    def inputs_in(self, taps: Mapping[str, Array]) -> Feeds:
        return {name: array for name, array in tensors_of(self.node, taps).items() if name not in OUTPUTS}

    def sample_probe(self, feeds: Feeds) -> Probe | None:
        """Of a large sample, only the start is used. None if it has no rows."""
        if feeds["X"].ndim != 3 or feeds["X"].size == 0:
            return None
        steps, sequences, _ = feeds["X"].shape
        return Probe("the sample input", min(steps, 256), min(sequences, 8), needed=True, sample=feeds)

    def run(self, probe: Probe) -> None:
        steps, fewest = probe.steps, min(probe.steps, 2)
        feeds = probe.sample or self._drawn(probe)
        while True:
            cut = self._cut(feeds, steps, probe.sequences)
            verdict = self._try_and_blame(probe, cut, needed=probe.needed and steps == fewest)
            if verdict != "inconclusive" or steps == fewest:
                break
            steps = max(steps // 3, fewest)
        if verdict == "pass":
            self.passed[probe.what] = steps
            self.is_sample_cut |= probe.sample is not None and steps < probe.steps
        if verdict == "inconclusive" and not probe.needed:
            self._ledger.note(f"{self.node.name}: not judged with {probe.what}, where its bound is too wide.")

    def _cut(self, feeds: Feeds, steps: int, sequences: int) -> Feeds:
        cut = {name: feeds[name][:, :sequences] for name in STATES if name in feeds}
        if "sequence_lens" in feeds:
            cut["sequence_lens"] = np.minimum(feeds["sequence_lens"][:sequences], steps)
        return cut | {"X": feeds["X"][:steps, :sequences]}

    def _drawn(self, probe: Probe) -> Feeds:
        node, uniform = self.node, self._random.uniform
        gain = float(np.sqrt(np.square(node.parameters["W"], dtype=np.float64).sum(axis=2).mean())) or 1
        feeds: Feeds = {
            "X": uniform(-1, 1, (probe.steps, probe.sequences, node.input_width))
            * probe.loudness
            * 3**0.5
            / gain
        }
        for state in (state for state in node.states if state in node.sources):
            size = (
                0
                if node.starts_from_zero(state)
                else probe.loudness
                if state == "initial_c"
                else min(probe.loudness, 1)
            )
            feeds[state] = size * uniform(-1, 1, (len(node.directions), probe.sequences, node.width))
        feeds = {name: array.astype(node.dtype) for name, array in feeds.items()}
        if "sequence_lens" in node.sources:
            lengths = np.full(probe.sequences, probe.steps, np.int32)
            if not probe.streams and (
                node.is_ragged or node.scope.constant(node.sources["sequence_lens"]) is not None
            ):
                lengths[::2] = self._random.integers(1, max(probe.steps, 2), len(lengths[::2]))
                lengths[-1 if probe.sequences == 1 else 1] = probe.steps
            if probe.has_empty_sequence:
                lengths[0] = 0
            feeds["sequence_lens"] = lengths
        return feeds

    def _compute(self, feeds: Feeds, outputs: list[str]) -> Feeds:
        model, inputs = self.node.alone(feeds, outputs)
        values = self._call(model.SerializeToString(), inputs, self._avoided)
        shapes = [
            [dim.dim_value for dim in output.type.tensor_type.shape.dim] for output in model.graph.output
        ]
        if (found := [list(np.shape(value)) for value in values]) != shapes:
            raise CallEnded(
                "outputs_written", f"returned arrays of the shapes {found}, but they must be {shapes}"
            )
        return self.node.in_own_layout(dict(zip(outputs, values, strict=True)), back=True)

    def _streamed(self, feeds: Feeds) -> Feeds:
        """Chunks of 1, 2, 4 and more steps, each from the last one's final states."""
        rows: list[Array] = []
        chunk, start = dict(feeds), 0
        while start < len(feeds["X"]):
            chunk["X"] = feeds["X"][start : 2 * start + 1]
            if "sequence_lens" in feeds:
                chunk["sequence_lens"] = np.full_like(feeds["sequence_lens"], len(chunk["X"]))
            result = self._compute(chunk, self.node.all_outputs)
            chunk |= {state: result[STATES[state]] for state in self.node.states}
            rows.append(result["Y"])
            start = 2 * start + 1
        return result | {"Y": np.concatenate(rows)}

    def _try_and_blame(self, probe: Probe, feeds: Feeds, *, needed: bool) -> str:
        """Once a known fault has shown, the node is checked apart from it."""
        node, ledger, take_back = self.node, self._ledger, self._ledger.mark()
        verdict, side = self._try(probe, feeds, needed=needed)
        suspects = [
            f
            for f in self._runtime.faults_in([node.layer])
            if f.run_without and not self._avoided and f.is_met_by(node)
        ]
        for fault in suspects if verdict in ("fail", "suspect") else ():
            message, restore = ledger.groups(node.name)[-1]["example"]["message"], ledger.mark()
            take_back()
            self._avoided = fault.name
            if self._try(probe, feeds, needed=False)[0] == "pass":
                words = f"a known fault of {self._runtime.title}: {fault.words}; {fault.remedy}"
                ledger.fail(node, Fault(f"known:{fault.name}", words, message, property="forward_bound"))
                break
            self._avoided = ""
            restore()
        if verdict in ("fail", "suspect"):
            self._save(probe, feeds, side)
        return verdict

    def _try(self, probe: Probe, feeds: Feeds, *, needed: bool) -> tuple[str, int]:
        """The worst verdict, and its direction."""
        node, ledger = self.node, self._ledger
        try:
            outputs = node.outputs if probe.only_own_outputs else node.all_outputs
            result = self._streamed(feeds) if probe.streams else self._compute(feeds, outputs)
        except Unsupported as unsupported:
            ledger.leave_open(node.name, f"the runtime does not take it: {unsupported}")
            self.is_over = True
            return "skipped", 0
        except (CallEnded, Error) as end:
            broken = end.property if isinstance(end, CallEnded) else "no_refusal"
            words = f"the runtime {end if isinstance(end, CallEnded) else f'raised Error: {end}'}"
            ledger.fail(node, Fault("", "", words, property=broken))
            return "fail", 0
        verdicts = []
        for side in range(len(node.directions)):
            case = node.case(side, feeds, contract=ledger.contract(node))
            verdicts.append(ledger.judge(node.name, case, node.result_of(side, result), needed=needed))
        worst = max(verdicts, key=VERDICTS.index)
        return worst, verdicts.index(worst)

    def _save(self, probe: Probe, feeds: Feeds, side: int) -> None:
        """Names the probe in what it found, and keeps a reproducer."""
        node, ledger = self.node, self._ledger
        case = node.case(side, feeds, contract=ledger.contract(node))
        self.is_over = ledger.has_failed(node.name, at_run_time=True)
        if not self._output:
            ledger.attach(node.name, probe.what, case, "", "output=DIR saves this node with its inputs")
            return
        model, inputs = node.alone(feeds, node.outputs if probe.only_own_outputs else node.all_outputs)
        content = model.SerializeToString()
        digest = hashlib.sha256(content + b"".join(map(np.ndarray.tobytes, feeds.values()))).hexdigest()[:8]
        folder = pathlib.Path(
            self._output,
            f"{re.sub(r'[^A-Za-z0-9]+', '-', node.name).strip('-')[-60:].lstrip('-') or 'node'}-{digest}",
        )
        case.save(folder / "case.safetensors")
        (folder / "node.onnx").write_bytes(content)
        # A .npz file has no bfloat16.
        arrays: dict[str, Any] = {name: as_array(name, array) for name, array in inputs.items()}
        np.savez(folder / "inputs.npz", **arrays)
        command = [
            "seqparity",
            "model",
            str(folder / "node.onnx"),
            "--inputs",
            str(folder / "inputs.npz"),
            *("--runtime", self._runtime.name, "--seed", str(self._seed)),
            *(["--contract", ledger.stated_contract] if ledger.stated_contract else []),
        ]
        ledger.attach(node.name, probe.what, case, str(folder / "case.safetensors"), shlex.join(command))
