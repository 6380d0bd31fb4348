"""The plain lines that a model's report leads with."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._onnx_attention import AttentionNode, is_attention
from .._onnx_graph import Scope
from .._onnx_nodes import Node, layer_of
from .._runtime import NamedRuntime
from .ledger import Ledger
from .probes import NodeCheck


def title_of(node: Node) -> str:
    if isinstance(node, AttentionNode):
        heads, keys, values = node.state_shape
        rule = node.attributes.get("update_rule", b"gated_delta").decode()
        return f"{node.name} (LinearAttention, {rule}, {heads} x {keys} x {values}, {node.dtype.name})"
    direction = {(False,): "", (True,): "reverse ", (False, True): "bidirectional "}[tuple(node.directions)]
    kind = "int8" if node.is_quantised else node.dtype.name
    return f"{node.name} ({direction}{node.layer.upper()}, {node.input_width} to {node.width}, {kind})"


def verdict_on(ledger: Ledger, part: str, praise: str) -> str:
    """`praise` says more about a pass."""
    rows, failures = list(ledger.rows(part)), ledger.findings(part)
    if failing := [group["example"] for group in failures if group["waiver"] is None]:
        causes = [e["diagnosis"] if e["explanation"] else e["message"] for e in failing]
        blame = (
            ""
            if ledger.has_failed(part, at_run_time=False) or failing[0]["property"] == "finite_weights"
            else " on the runtime"
        )
        return f"fails{blame}: {'; '.join(dict.fromkeys(causes))}."
    if reasons := ledger.open.get(part) or [reason for row in rows for reason in row["reasons"]]:
        return f"is undecided: {reasons[0]}."
    resolutions = [
        t["resolution"] for row in rows for t in row["tensors"].values() if t["resolution"] is not None
    ]
    sharpness = f" Relative errors above {max(resolutions):.1g} would have shown." if resolutions else ""
    return f"conforms{', with waivers' if failures else ''}{praise}.{sharpness}"


def line_for(ledger: Ledger, check: NodeCheck, runtime: NamedRuntime, sources: Sequence[str]) -> str:
    praise = f" on {runtime.title}, over up to {max(check.passed.values(), default=0)} steps"
    praise += ", whole and in chunks" if "streaming in chunks" in check.passed else ""
    if steps := check.passed.get("the sample input"):
        cut = f"'s first {steps} steps, beyond which it overflows or amplifies rounding too much"
        praise += ", and on the sample" + cut * check.is_sample_cut
    praise += f"; it matches the source's {' and '.join(sources)}" if sources else ""
    return f"{title_of(check.node)} {verdict_on(ledger, check.node.name, praise)}"


def known_faults(runtime: NamedRuntime, nodes: Sequence[Node]) -> Iterator[str]:
    faults = runtime.faults_in([node.layer for node in nodes])
    met = {
        f.name: [node.name for node in nodes if node.layer in f.layers and f.is_met_by(node)] for f in faults
    }
    for fault in (fault for fault in faults if met[fault.name]):
        yield (
            f"This model can meet a known fault of {runtime.title}, at {', '.join(met[fault.name])}: {fault}."
        )
    if others := [str(fault) for fault in faults if not met[fault.name]]:
        yield (
            f"Known faults of {runtime.title} that this model cannot meet on input "
            f"that is finite and not empty: {'; '.join(others)}."
        )


def not_checked(top: Scope) -> Iterator[str]:
    counts = Counter(
        node.op_type
        for node, _ in top.walk()
        if layer_of(node) is None and not is_attention(node) and node.op_type != "Constant"
    )
    if counts:
        listed = ", ".join(f"{count} {operator}" for operator, count in counts.most_common())
        yield f"Not checked: the graph's other {counts.total()} nodes ({listed})."
