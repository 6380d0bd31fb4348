"""The probes of a LinearAttention node. It has no weights, so all its inputs are drawn."""

from collections.abc import Iterator, Mapping

import numpy as np

from .._arrays import Array
from .._errors import one_line
from .._onnx_attention import AttentionNode, Described, NotKnown
from .probes import Feeds, NodeCheck, Probe
from .taps import CannotRun, GraphRuns

#: The most steps in a chunk that probes and bounds allow for.
_LONGEST_CHUNK = 256


def _has_open_width(tensor: Described | None) -> bool:
    """Drawing such an input would make up a width."""
    return tensor is None or tensor[1] is None or (len(tensor[1]) > 2 and tensor[1][-1] is None)


def measure(node: AttentionNode, described: Mapping[str, Described], graphs: GraphRuns) -> str:
    """Gives the node its widths, by running the graph if need be. Says why it cannot be judged, if so."""
    if node.attributes.get("state_window"):
        return "a node with a state_window is not judged"
    try:
        node.measure(described)
    except NotKnown as unknown:
        names = list(node.sources.values())
        if graphs.samples is None and any(
            _has_open_width(described.get(value.name)) for value in node.scope.slice_for(names).inputs
        ):
            return f"{unknown}; give --inputs"
        try:
            taps = graphs.tap_on(node.scope, names, graphs.samples)
            node.measure({name: (array.dtype, array.shape) for name, array in taps.items()})
        except (CannotRun, NotKnown) as error:
            return f"{unknown}, and running it did not tell: {one_line(error)}"
    if node.state_type not in (node.dtype, np.float32):
        return f"a state in {node.state_type} beside activations in {node.dtype} is not judged"
    return ""


class AttentionCheck(NodeCheck):
    node: AttentionNode

    @property
    def _chunk(self) -> int:
        return min(max(int(self.node.attributes.get("chunk_size", 64)), 1), _LONGEST_CHUNK)

    def first_probes(self) -> Iterator[Probe]:
        yield Probe("several sequences", 6, 2, needed=True)
        # A state in 16 bits is rounded at each cut, which the whole is not.
        if "past_state" in self.node.sources and self.node.state_type == np.float32:
            yield Probe("streaming in chunks", 7, 1, needed=True, streams=True)
        yield Probe("one step", 1, 2, needed=True)
        yield Probe("a sequence longer than a chunk", self._chunk + 3, 1, loudness=0.03)

    def further_probes(self) -> Iterator[Probe]:
        if "decay" in self.node.sources:
            yield Probe("fast decay", 12, 1, loudness=30)
        yield Probe("a large batch", 2, 9)

    def input_names(self) -> list[str]:
        return list(self.node.sources.values())

    def inputs_in(self, taps: Mapping[str, Array]) -> Feeds:
        return {ours: taps[name] for ours, name in self.node.sources.items()}

    def sample_probe(self, feeds: Feeds) -> Probe | None:
        if feeds["query"].ndim != 3 or feeds["query"].size == 0:
            return None
        return Probe("the sample input", min(feeds["query"].shape[1], 128), 1, needed=True, sample=feeds)

    def _cut(self, feeds: Feeds, steps: int, sequences: int) -> Feeds:
        return {
            name: array[:sequences] if name == "past_state" else array[:sequences, :steps]
            for name, array in feeds.items()
        }

    def _drawn(self, probe: Probe) -> Feeds:
        """Keys of length 1, rates below 1 and log-decays of the probe's loudness keep the state stable."""
        node, random = self.node, self._random
        rows, width = (probe.sequences, probe.steps), node.state_shape[1]
        feeds: Feeds = {name: random.uniform(-1, 1, (*rows, n)) for name, n in node.columns.items()}
        keys = feeds["key"].reshape(*rows, -1, width)
        keys /= np.linalg.norm(keys, axis=-1, keepdims=True)
        if "decay" in feeds:
            feeds["decay"] = -probe.loudness * feeds["decay"] ** 2
        if "beta" in feeds:
            feeds["beta"] = 0.5 + 0.45 * feeds["beta"]
        feeds = {name: array.astype(node.dtype) for name, array in feeds.items()}
        if "past_state" in node.sources:
            state = random.uniform(-1, 1, (probe.sequences, *node.state_shape)) / width**0.5
            feeds["past_state"] = state.astype(node.state_type)
        return feeds

    def _streamed(self, feeds: Feeds) -> Feeds:
        rows: list[Array] = []
        state, start = feeds["past_state"], 0
        while start < feeds["query"].shape[1]:
            chunk = {name: array[:, start : 2 * start + 1] for name, array in feeds.items()}
            result = self._compute(chunk | {"past_state": state}, self.node.all_outputs)
            rows.append(result["output"])
            state, start = result["present_state"], 2 * start + 1
        return {"output": np.concatenate(rows, axis=1), "present_state": state}

    def _try(self, probe: Probe, feeds: Feeds, *, needed: bool) -> tuple[str, int]:
        """The operator lets a runtime work in chunks, so what the steps' bound rejects gets theirs."""
        node, ledger, take_back = self.node, self._ledger, self._ledger.mark()
        verdict = super()._try(probe, feeds, needed=needed)
        if verdict[0] not in ("fail", "suspect") or ledger.stated_contract or node.name in ledger.chunks:
            return verdict
        restore = ledger.mark()
        take_back()
        ledger.chunks[node.name] = self._chunk
        if super()._try(probe, feeds, needed=False)[0] == "pass":
            ledger.note(
                f"{node.name} rounds as a kernel with chunks does: it passes as {ledger.contract(node)}."
            )
            return "pass", 0
        del ledger.chunks[node.name]
        restore()
        return verdict
