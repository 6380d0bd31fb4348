"""A model's weights, from whatever holds them."""

import contextlib
import os
import pickle
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _legacy_checkpoint, _state_dict
from ._case import Case
from ._errors import Error, needed, one_line

#: A case, cases by name, a state_dict, a PyTorch module, a Keras model, or a file with one of these or ONNX.
Weights: TypeAlias = Any

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin", ".tar")


def is_torch_module(value: object) -> bool:
    """Under its torch backend, a Keras layer is one too, but does not count."""
    torch = sys.modules.get("torch")
    kind = value if isinstance(value, type) else type(value)
    return torch is not None and issubclass(kind, torch.nn.Module) and not is_keras_layer(value)


def is_keras_layer(value: object) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(value, keras.layers.Layer)


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


@contextlib.contextmanager
def reading(path: str, what: str) -> Iterator[None]:
    """Libraries raise all kinds of errors on a damaged file."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise Error(f"{path}: cannot read {what}: {error.strerror or one_line(error)}") from error
    except Exception as error:
        raise Error(f"{path}: cannot read {what}: {one_line(error) or type(error).__name__}") from error


def _safetensors(path: str) -> dict[str, Any] | None:
    """None for a case, and for what is no safetensors file: the reader of cases says why."""
    import ml_dtypes  # noqa: F401  It gives numpy its bfloat16.
    import safetensors

    try:
        opened: Any = safetensors.safe_open(path, "numpy")
    except (OSError, safetensors.SafetensorError):
        return None
    with opened as file, reading(path, "its tensors"):
        if any(key.lower() == "layer" for key in file.metadata() or ()):
            return None
        return {
            name: file.get_tensor(name) if _state_dict.is_needed(name) else None for name in list(file.keys())
        }


def _checkpoint(path: str) -> Any:
    with reading(path, "a PyTorch checkpoint"):
        try:
            if _legacy_checkpoint.is_legacy(path):
                return _legacy_checkpoint.load(path)
            torch = needed("torch", "pytorch", f"{path}: a checkpoint")
            return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError) as error:
            # PyTorch's own message advises running the file's code.
            cause = re.search(r"Unsupported global: (?:GLOBAL )?([\w.]+)|(TorchScript)", str(error))
            if cause is None and not isinstance(error, pickle.UnpicklingError):
                raise
            found = (
                f"it holds {cause[1] or cause[2]}, whose code is not run"
                if cause
                else "it is not a plain checkpoint"
            )
            raise Error(
                f"{path}: {found}; save only the weights, with torch.save(module.state_dict(), FILE)"
            ) from None


def _content(path: str) -> Any:
    """A state_dict, or a case."""
    # A pipe can be read only once.
    tensors = _safetensors(path) if os.path.isfile(path) else None
    if tensors is not None:
        return tensors
    if suffix_of(path) == ".npz":
        with reading(path, "an .npz archive"), np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] if _state_dict.is_needed(name) else None for name in archive}
    with contextlib.suppress(Error):
        return Case.load(path)
    # What is too small for a checkpoint may be a Git LFS pointer, which the reader of cases knows.
    is_small = os.path.isfile(path) and os.path.getsize(path) < 200
    is_checkpoint = (suffix_of(path) in _CHECKPOINTS and not is_small) or (
        os.path.isfile(path) and zipfile.is_zipfile(path)
    )
    return _checkpoint(path) if is_checkpoint else Case.load(path)


def load(weights: Weights, layers: Sequence[str] | None = None, *, whole: bool = False) -> Mapping[str, Case]:
    """A case for each layer and direction or, with `whole`, each PyTorch stack. A lone case has no name."""
    source = "the state_dict"
    if isinstance(weights, str | os.PathLike):
        source = os.fspath(weights)
        adapter = {".onnx": "onnx", ".keras": "keras"}.get(suffix_of(source))
        if adapter:
            return dict(needed(f".{adapter}", adapter, f"{source}: reading it").weights(source, layers))
        weights = _content(source)
        if not isinstance(weights, Case | Mapping):
            raise Error(f"{source} must hold a state_dict, but holds a {type(weights).__name__}")
    if isinstance(weights, Case):
        return {"": weights}
    if is_keras_layer(weights):
        return dict(needed(".keras", "keras", "a Keras model").weights(weights, layers))
    if is_torch_module(weights):
        return dict(needed(".pytorch", "pytorch", "a module").weights(weights, layers, whole=whole))
    if not isinstance(weights, Mapping):
        raise Error(
            f"weights must be cases, a state_dict, a model or a file, but are {type(weights).__name__}"
        )
    if (weights or source == "the state_dict") and all(isinstance(case, Case) for case in weights.values()):
        return weights
    return _state_dict.weights(weights, layers, source, whole=whole)
