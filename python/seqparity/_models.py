"""What the gate and the adapters share about trained models."""

from collections.abc import Collection, Sequence

from ._errors import Error, one_of
from ._kernel import as_list

WIRING = "Each layer and direction was checked alone. The wiring between them was not checked."
RECURRENT = ("gru", "lstm", "rnn")


def layers_to_take(asked: str | Sequence[str] | None, present: Collection[str], source: str) -> list[str]:
    """Unless layers are asked for, a plain RNN counts only in a model that has no GRU or LSTM."""
    layers = [one_of("a layer", name.lower(), RECURRENT) for name in as_list(asked)]
    taken = [layer for layer in layers or ("gru", "lstm") if layer in present]
    if not taken and not layers and "rnn" in present:
        return ["rnn"]
    if not taken:
        raise Error(f"{source} has no {' or '.join(name.upper() for name in layers or RECURRENT)}")
    return taken
