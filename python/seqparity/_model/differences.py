"""How a node's attributes and weights differ from those of its source."""

import itertools
from collections.abc import Iterator, Mapping

import ml_dtypes
import numpy as np

from .._arrays import Array
from .ledger import Fault
from .source import Pair, Part, likeness, parameters_of

_GATE_NAMES = {"gru": "zrh", "lstm": "iofc", "rnn": "i"}
_KNOWN_ORDERS = {"rzh": "PyTorch's order", "ifco": "the order of PyTorch and Keras"}
#: The relative and the absolute error of rounding to each type, from the finest.
_ROUNDINGS = {
    "float64": (2.0**-53, 0.0),
    "float32": (2.0**-24, 2.0**-126),
    "tf32": (2.0**-10, 2.0**-126),
    # The converters of ONNX Runtime and onnxconverter-common raise what would underflow, to at most 2^-23.
    "float16": (2.0**-11, 2.0**-23),
    "bfloat16": (2.0**-8, 2.0**-126),
}
#: Half a step of the coarsest usual quantisation, which has 7 bits, as a share of the largest weight.
_COARSEST_HALF_STEP = 1 / 126


def rounding_room(values: Array, contract: str) -> Array:
    """How far a contract lets an input be rounded."""
    relative, absolute = _ROUNDINGS.get(
        contract.partition(":")[0].removesuffix("-eager"), _ROUNDINGS["float32"]
    )
    return np.asarray(relative * np.abs(values) + absolute)


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float | int) else "unset" if value is None else str(value)


def _attribute_faults(pair: Pair) -> Iterator[Fault]:
    own, theirs = pair.node.case(pair.side).attributes, pair.part.attributes
    if own["reverse"] != theirs["reverse"] and not pair.is_mirrored:
        ways = ("forward", "in reverse")
        words = (
            f"its direction is wrong: it runs {ways[own['reverse']]}, but "
            f"{pair.part.title} runs {ways[theirs['reverse']]}"
        )
        yield Fault(
            "attribute:reverse",
            words,
            f"the node's direction differs from that of {pair.part.title}",
            "direction",
        )
    for name in sorted((own.keys() | theirs.keys()) - {"reverse"}):
        mine, source = own.get(name), theirs.get(name)
        if name == "activation" and source is None and mine in ("tanh", "relu"):
            continue
        both_numbers = isinstance(mine, float) and isinstance(source, float)
        if np.float32(mine) != np.float32(source) if both_numbers else mine != source:
            words = f"{name} is {_shown(mine)}, but {pair.part.title} needs {_shown(source)}"
            yield Fault(
                f"attribute:{name}", words, f"the node's {name} differs from that of {pair.part.title}", name
            )


class _Comparison:
    """One parameter of a node beside the source's, as [gate, row, column]."""

    def __init__(self, pair: Pair, name: str, contract: str) -> None:
        self.name, self._pair = name, pair
        self._gates = "iof" if name == "P" else _GATE_NAMES[pair.node.layer]
        self._own, self._source = (
            self._blocks(parameters_of(pair.node, pair.side)),
            self._blocks(pair.part.parameters),
        )
        self._room = np.maximum(
            rounding_room(self._source, contract), rounding_room(self._source, pair.node.dtype.name)
        )
        if name in "WR" and contract.startswith("int8"):
            half_step = np.float64(np.abs(pair.node.parameters[name]).max() * _COARSEST_HALF_STEP)
            if pair.node.is_quantised:
                steps = np.broadcast_to(
                    pair.node.scale(name)[pair.side], (len(self._gates) * pair.node.width, 1)
                )
                self._room = 4 * self._room + np.minimum(0.5001 * steps, half_step).reshape(
                    len(self._gates), -1, 1
                )
            else:
                self._room = self._room + half_step

    def _blocks(self, parameters: Mapping[str, Array]) -> Array:
        """A bias has its two halves as columns."""
        width, columns = self._pair.node.width, 2 if self.name == "B" else 1
        values = parameters.get(self.name, np.zeros(len(self._gates) * width * columns)).astype(np.float64)
        if self.name == "B":
            return values.reshape(2, len(self._gates), width).transpose(1, 2, 0)
        return values.reshape(len(self._gates), width, -1)

    def _wrong(self, own: Array, source: Array, room: Array) -> Array:
        """Where only the sum of a bias's halves has an effect, only that must be right."""
        wrong = ~(np.abs(own - source) <= room)
        if self.name == "B":
            merged = len(self._gates) - bool(self._pair.part.attributes.get("linear_before_reset"))
            wrong[:merged] &= ~(np.abs((own - source).sum(2)) <= 2 * room.sum(2))[:merged, :, None]
        return np.asarray(wrong)

    def _fits(self, own: Array, room: Array | None = None) -> bool:
        return not self._wrong(own, self._source, self._room if room is None else room).any()

    def _would_give(self, source: Array) -> bool:
        """Whether the node's values are those of a changed source."""
        return not self._wrong(self._own, source, self._room + self._room.max()).any()

    def fault(self) -> Fault | None:
        wrong = self._wrong(self._own, self._source, self._room)
        if not wrong.any():
            return None
        at = np.unravel_index(np.argmax(np.where(wrong, np.abs(self._own - self._source), 0)), wrong.shape)
        column = {"B": f", {('input', 'recurrent')[min(int(at[2]), 1)]} half", "P": ""}.get(
            self.name, f", column {at[2]}"
        )
        message = (
            f"{self.name} differs from that of {self._pair.part.title} in "
            f"{wrong.sum()} of {wrong.size} elements; "
            f"at gate {self._gates[at[0]]}, row {at[1]}{column} it is "
            f"{self._own[at]:.7g}, not {self._source[at]:.7g}"
        )
        causes = (self._loss, self._rounding, self._order, self._scale)
        found = next(filter(None, (cause() for cause in causes)), None)
        gates = ", ".join(gate for gate, block in zip(self._gates, wrong, strict=True) if block.any())
        explanation, words = found or (
            "other_values",
            f"other values than {self._pair.part.title}, in gate {gates}",
        )
        return Fault(explanation, words, message, self.name)

    def _loss(self) -> tuple[str, str] | None:
        what = {"B": "bias", "P": "peepholes"}.get(self.name, "weight")
        if not self._source.any():
            return f"extra:{what}", f"values, but {self._pair.part.title} has no {what}"
        if not self._own.any():
            return f"lost:{what}", f"lost the {what}: it is zero or absent"
        if self.name != "B":
            return None
        for kept, lost in (([1, 0], "recurrent bias (bias_hh)"), ([0, 1], "input bias (bias_ih)")):
            if self._would_give(self._source * kept):
                return "lost:bias", f"lost the {lost}"
        if self._would_give(self._source[..., ::-1]):
            return "biases_swapped", "the input bias and the recurrent bias swapped"
        if self._would_give(self._source.sum(2, keepdims=True) * [1, 0]):
            return (
                "biases_merged",
                "both biases added up, although the reset gate must multiply the recurrent one",
            )
        return None

    def _rounding(self) -> tuple[str, str] | None:
        own = self._own
        short = {
            "bfloat16": own.astype(ml_dtypes.bfloat16),
            "float16": own.astype(np.float16),
            "tf32": (own.astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32),
        }
        for name, rounded in short.items():
            if (rounded.astype(np.float64) == own).all() and self._fits(
                own, 2 * rounding_room(self._source, name)
            ):
                return (
                    f"rounded:{name}",
                    f"been rounded to {name}; if that is meant, give the contract {name}",
                )
        half_step = np.abs(self._pair.node.parameters.get(self.name, own)).max() * _COARSEST_HALF_STEP
        if (
            self.name in "WR"
            and not self._pair.node.is_quantised
            and self._fits(own, self._room + half_step)
            and self._on_steps()
        ):
            return "rounded:int8", "been rounded to int8; if that is meant, give the contract int8-dynamic"
        return None

    def _on_steps(self) -> bool:
        """Whether the values of each row are multiples of one step. A few hundred elements must show it."""
        rows = self._own.reshape(-1, self._own.shape[2])[:16]
        largest = np.abs(self._own).max()
        for tops in (np.abs(rows).max(1, keepdims=True), largest):
            for levels in np.arange(60, 256, 0.5):
                counts = rows / np.maximum(tops, 1e-300) * levels
                if np.abs(counts - counts.round()).max() < 1e-3:
                    return True
        return False

    def _order(self) -> tuple[str, str] | None:
        for order in list(itertools.permutations(range(len(self._gates))))[1:]:
            if self._fits(self._own[np.argsort(order)], self._room + self._room.max()):
                found = "".join(self._gates[gate] for gate in order)
                known = f", which is {_KNOWN_ORDERS[found]}" if found in _KNOWN_ORDERS else ""
                return (
                    "gate_order",
                    f"the gate order {', '.join(found)}{known}; ONNX needs {', '.join(self._gates)}",
                )
        whole = self._source.reshape(-1, self._source.shape[2]).T.reshape(self._source.shape)
        each = self._source.swapaxes(1, 2).reshape(self._source.shape)
        if self.name in "WR" and (self._would_give(whole) or self._would_give(each)):
            return "transposed", "been transposed"
        return None

    def _scale(self) -> tuple[str, str] | None:
        """One factor for all, or for each of a few rows."""
        wrong_rows = np.asarray(self._wrong(self._own, self._source, self._room).any(2))
        is_few = self._own.shape[2] >= 4 and 4 * wrong_rows.sum() <= wrong_rows.size
        for rows in (np.ones_like(wrong_rows), *([wrong_rows] if is_few else [])):
            factor = float(
                (self._own * self._source)[rows].sum() / max(np.square(self._source)[rows].sum(), 1e-300)
            )
            if factor != 0 and self._fits(
                np.where(rows[..., None], self._own / factor, self._own), 4 * self._room
            ):
                where = "" if rows.all() else f" in {rows.sum()} of its {rows.size} rows"
                return (
                    "scale",
                    f"a scale that is off{where}: it is "
                    f"{factor:.{2 + max(0, -int(np.log10(abs(factor - 1) or 1)))}f} times "
                    "the source's",
                )
        return None


def _copied_from(pair: Pair, parts: list[Part]) -> Part | None:
    own = parameters_of(pair.node, pair.side)
    fitting = (part for part in parts if all(part.parameters[name].shape == own[name].shape for name in "WR"))
    best = max(fitting, key=lambda part: likeness(own, part.parameters))
    return best if likeness(own, best.parameters) > 1.99 > 1.9 > likeness(own, pair.part.parameters) else None


def differences(pair: Pair, parts: list[Part], contract: str) -> list[Fault]:
    """Tensors that differ in the same way share a fault."""
    faults = list(_attribute_faults(pair))
    with np.errstate(all="ignore"):
        names = "WRBP" if pair.node.layer == "lstm" else "WRB"
        found = [fault for name in names if (fault := _Comparison(pair, name, contract).fault())]
    if found and (other := _copied_from(pair, parts)):
        words = f"it has the weights of {other.title}, in place of those of {pair.part.title}"
        return [*faults, Fault("other_layer", words, found[0].message, "W, R")]
    for explanation in dict.fromkeys(fault.explanation for fault in found):
        same: dict[str, list[Fault]] = {}
        for fault in (fault for fault in found if fault.explanation == explanation):
            same.setdefault(fault.diagnosis, []).append(fault)
        words = "; ".join(
            f"{', '.join(fault.site for fault in each)} {'has' if len(each) == 1 else 'have'} {diagnosis}"
            for diagnosis, each in same.items()
        )
        sharing = [fault for each in same.values() for fault in each]
        faults.append(
            Fault(explanation, words, sharing[0].message, ", ".join(fault.site for fault in sharing))
        )
    return faults
