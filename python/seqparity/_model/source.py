"""What a model was made from, and which of its layers each node stands for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native, _weights
from .._arrays import Array
from .._case import Case
from .._errors import Error
from .._models import RECURRENT
from .._onnx_nodes import PARAMETERS, Node

#: The weights of unrelated layers have a likeness near 0.
_ALIKE = 0.9


@dataclass(eq=False)
class Part:
    """One layer of the source in one direction, in ONNX's terms."""

    name: str
    layer: str
    parameters: dict[str, Array]
    attributes: dict[str, Any]
    #: The module that holds it, its depth there, and its place among that depth's directions.
    stack: str
    depth: int
    side: int
    #: The nodes' directions that stand for it. A layer that is called twice has two.
    pairs: list["Pair"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"the source's {self.name}"


@dataclass(eq=False)
class Pair:
    """One direction of a node, and the part that it stands for."""

    node: Node
    side: int
    part: Part

    @property
    def is_mirrored(self) -> bool:
        """Whether the node runs the other way, on reversed input."""
        return (
            self.node.directions[self.side] != self.part.attributes["reverse"]
            and self.node.gets_reversed_input
        )


def _part_of(name: str, case: Case, knows_nonlinearity: bool) -> Part:
    if case.layer not in RECURRENT or "num_layers" in case.attributes or "bidirectional" in case.attributes:
        raise Error(f"the source's {name or 'case'} must be one recurrent layer in one direction")
    if case.attributes.get("origin_mode") is False or case.tensors.keys() & {
        "weight_hr_l0",
        "projection_weight",
    }:
        raise Error(
            f"the source's {name or 'case'} has a projection or "
            "origin_mode=false, which no ONNX node can have"
        )
    is_pytorch = "weight_hh_l0" in case.tensors
    stack, depth, back = re.fullmatch(
        rf"(.*?)(?:(?:^|_)l(\d+)){{0,{int(is_pytorch)}}}(_reverse)?", name, re.DOTALL
    ).groups()  # type: ignore[union-attr]
    theirs = Case._of(_native.translate(case._plain(), None, "onnx", "time_major")[0])
    attributes = dict(theirs.attributes)
    if is_pytorch and case.layer == "rnn" and not knows_nonlinearity:
        attributes["activation"] = None
    parameters = {key: theirs.tensors[key][0] for key in PARAMETERS if key in theirs.tensors}
    return Part(name or "layer", case.layer, parameters, attributes, stack, int(depth or 0), int(bool(back)))


def parts_of(source: Any, prefix: str) -> list[Part]:
    cases = _weights.load(source, RECURRENT)
    holds_cases = isinstance(source, Case) or (isinstance(source, Mapping) and cases is source)
    knows_nonlinearity = holds_cases or _weights.is_torch_module(source)
    parts = [
        _part_of(name, case, knows_nonlinearity) for name, case in cases.items() if name.startswith(prefix)
    ]
    if not parts:
        raise Error(f"no layer of the source starts with {prefix!r}; it has {', '.join(cases) or 'none'}")
    return parts


def _signature(parameters: Mapping[str, Array], name: str) -> Array:
    """The start of each gate's weights, at unit length."""
    weight = parameters[name]
    blocks = weight.reshape(len(weight) // parameters["R"].shape[1], -1)[:, :16384].astype(np.float64)
    return np.asarray(blocks / np.maximum(np.linalg.norm(blocks, axis=1, keepdims=True), 1e-300))


def likeness(one: Mapping[str, Array], other: Mapping[str, Array]) -> float:
    """Near 2 if both weights are the other's, in any order of gates, and near 1 if one is."""
    return sum(
        float(np.nan_to_num(np.abs(_signature(one, name) @ _signature(other, name).T)).max(axis=1).mean())
        for name in "WR"
    )


def parameters_of(node: Node, side: int) -> dict[str, Array]:
    return {name: array[side] for name, array in node.parameters.items()}


def pair(nodes: Iterable[Node], parts: list[Part]) -> list[Pair]:
    """By their weights where those are alike, and else by their sizes, in order."""
    candidates = []
    for node in nodes:
        for side, reverse in enumerate(node.directions):
            own = parameters_of(node, side)
            for part in parts:
                if part.layer == node.layer and all(part.parameters[n].shape == own[n].shape for n in "WR"):
                    score = likeness(own, part.parameters)
                    rank = (round(score, 4) if score > _ALIKE else 0, reverse == part.attributes["reverse"])
                    candidates.append((rank, Pair(node, side, part)))
    in_order = [each for _, each in candidates]
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)
    chosen: dict[tuple[str, int], Pair] = {}
    for may_share in (False, True):
        for (score, _), each in candidates:
            is_taken = any(other.part is each.part for other in chosen.values())
            if not is_taken or (may_share and score > 0):
                chosen.setdefault((each.node.name, each.side), each)
    pairs = [each for each in in_order if each in chosen.values()]
    for each in pairs:
        each.part.pairs.append(each)
    return pairs
