"""Keras 3's GRU, LSTM and SimpleRNN on its current backend, and the weights of a Keras model."""

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from ._arrays import Array, as_array
from ._case import Case
from ._errors import Error, Unsupported, one_of
from ._kernel import Kernel
from ._models import layers_to_take
from ._weights import reading

__all__ = ["kernel", "weights"]

_LAYERS = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM, "rnn": keras.layers.SimpleRNN}
_CELLS = {"gru": keras.layers.GRUCell, "lstm": keras.layers.LSTMCell, "rnn": keras.layers.SimpleRNNCell}
_PARAMETERS = ("kernel", "recurrent_kernel", "bias")
#: Keras's activations as our attributes, by what follows the name of their place.
_ACTIVATIONS: dict[str, dict[str, Any]] = {
    **{name: {"": name} for name in ("sigmoid", "tanh", "relu", "softsign", "softplus", "elu")},
    "linear": {"": "identity"},
    "hard_sigmoid": {"": "hard_sigmoid", "_alpha": 1 / 6},
    "leaky_relu": {"": "leaky_relu", "_alpha": 0.2},
}


def _array(value: Any) -> Array:
    return as_array("a Keras tensor", keras.ops.convert_to_tensor(value))


def _compute(case: Case) -> dict[str, Array]:
    tensors, own = case.tensors, case.attributes
    (count, steps, _), width = tensors["inputs"].shape, len(tensors["recurrent_kernel"])
    if count == 0 or steps == 0:
        raise Unsupported("Keras takes no empty input")
    if own.get("state_activation", own["activation"]) != own["activation"]:
        raise Unsupported("Keras has one activation for an LSTM's candidate and its cell")
    places = {"activation": "activation", "recurrent_activation": "gate_activation"}
    options = {
        theirs: own[ours].replace("identity", "linear") for theirs, ours in places.items() if ours in own
    }
    if case.layer == "gru":
        options["reset_after"] = own["linear_before_reset"]
    layer = _LAYERS[case.layer](
        width,
        use_bias="bias" in tensors,
        go_backwards=own["reverse"],
        return_sequences=True,
        return_state=True,
        kernel_initializer="zeros",
        recurrent_initializer="zeros",
        dtype=case.dtype,
        **options,
    )
    layer.build(tensors["inputs"].shape)
    layer.set_weights([tensors[name] for name in _PARAMETERS if name in tensors])
    zeros = np.zeros((count, width), case.dtype)
    states = [tensors.get(name, zeros) for name in ("initial_h", "initial_c")[: 1 + (case.layer == "lstm")]]
    live = np.arange(steps) < tensors["lengths"][:, None]
    # Keras warns that the output has no mask, which nothing here needs.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        returned = layer(
            tensors["inputs"],
            initial_state=[keras.ops.convert_to_tensor(state) for state in states],
            mask=None if live.all() else keras.ops.convert_to_tensor(live),
        )
    rows, *finals = map(_array, returned)
    return {"outputs": rows[:, ::-1] if own["reverse"] else rows} | dict(
        zip(("final_h", "final_c"), finals, strict=False)
    )


def kernel(layer: str) -> Kernel:
    """In float32, forward only. Lengths become a mask."""
    free = {
        "gru": ["activation", "gate_activation", "linear_before_reset"],
        "lstm": ["gate_activation"],
        "rnn": ["activation"],
    }
    return Kernel(
        _compute,
        one_of("layer", layer, _LAYERS),
        name="keras",
        version=f"Keras {keras.__version__} on {keras.backend.backend()}",
        dtype="float32",
        convention="keras",
        backward=False,
        limits=dict.fromkeys(["reverse", *free[layer]], "any"),
    )


def _cells(layer: Any, path: str, *, reverse: bool = False) -> Iterator[tuple[str, str, Any, bool]]:
    """Each with its name, its kind and whether it runs in reverse."""
    if isinstance(layer, keras.layers.Bidirectional):
        yield from _cells(layer.forward_layer, path)
        yield from _cells(layer.backward_layer, f"{path}_reverse")
    elif isinstance(layer, keras.layers.RNN):
        yield from _cells(layer.cell, path, reverse=layer.go_backwards)
    elif kind := next((kind for kind, cell in _CELLS.items() if isinstance(layer, cell)), None):
        yield path, kind, layer, reverse
    else:
        for inner in layer._flatten_layers(include_self=False, recursive=False):
            yield from _cells(inner, f"{path}.{inner.name}".lstrip("."), reverse=reverse)


def _case_of(kind: str, cell: Any, reverse: bool) -> Case:
    if not cell.built:
        raise Error("it has no weights yet; build the model first")
    tensors = {name: _array(getattr(cell, name)) for name in _PARAMETERS if getattr(cell, name) is not None}
    tensors["inputs"] = np.zeros((1, 1, len(tensors["kernel"])), tensors["kernel"].dtype)
    places = {"activation": cell.activation}
    if kind != "rnn":
        places["gate_activation"] = cell.recurrent_activation
    if kind == "lstm":
        places["state_activation"] = cell.activation
    own: dict[str, Any] = {"linear_before_reset": cell.reset_after} if kind == "gru" else {}
    for place, function in places.items():
        name = one_of("an activation", str(keras.activations.serialize(function)), _ACTIVATIONS)
        own |= {place + end: value for end, value in _ACTIVATIONS[name].items()}
    return Case(kind, tensors, convention="keras", reverse=reverse, **own)


def weights(model: Any, layers: str | Sequence[str] | None = None) -> dict[str, Case]:
    """A case with the parameters of each direction of each recurrent layer of a model, a layer or a file.

    By default those are its GRUs and LSTMs or, if it has neither, its SimpleRNNs. No code in a file is run.
    """
    source = "the model"
    if isinstance(model, str | os.PathLike):
        source = os.fspath(model)
        with reading(source, "a Keras model"):
            # Keras would fetch a name that looks like an address.
            model = keras.saving.load_model(os.path.abspath(source), compile=False, safe_mode=True)
    cells = list(_cells(model, "" if isinstance(model, keras.Model) else model.name))
    taken = layers_to_take(layers, [kind for _, kind, _, _ in cells], source)
    cases: dict[str, Case] = {}
    for name, kind, cell, reverse in cells:
        try:
            cases |= {name: _case_of(kind, cell, reverse)} if kind in taken else {}
        except Error as error:
            raise Error(f"{source}: layer {name}: {error}") from None
    return cases
