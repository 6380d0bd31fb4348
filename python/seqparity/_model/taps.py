"""Running as much of a model's graph as it takes to see some of its tensors."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._arrays import Array, as_array
from .._errors import Error, needed
from .._onnx_graph import Scope
from .._weights import reading, suffix_of
from .._worker import CallEnded, Worker

#: The sizes that a model's open dimensions get in turn, at each try. Unequal ones show mixed-up axes.
_SIZES = ((5, 3, 4), (4,), (1, 64), (1, 512), (1, 16000))


def inputs_of(scope: Scope) -> list[Any]:
    constant = {tensor.name for tensor in scope.graph.initializer}
    return [value for value in scope.graph.input if value.name not in constant]


def _dtype(value: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT)


def _read(path: str) -> Any:
    with reading(path, "sample inputs"):
        if suffix_of(path) == ".safetensors":
            return needed("safetensors.numpy", "model", path).load_file(path)
        if suffix_of(path) == ".pb":
            return numpy_helper.to_array(onnx.load_tensor(path))
        if suffix_of(path) not in (".npy", ".npz"):
            raise Error(f"{path}: sample inputs must be in a .npz, .npy, .safetensors or .pb file")
        loaded = np.load(path, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def samples_for(top: Scope, given: Any) -> dict[str, Array]:
    """By the model's names and in its types, from a dict, a tuple, one array or a file."""
    if isinstance(given, str | os.PathLike):
        given = _read(os.fspath(given))
    described = {value.name: value for value in inputs_of(top)}
    if isinstance(given, Mapping) and list(given) == [f"arr_{i}" for i in range(len(given))]:
        given = tuple(given.values())
    if not isinstance(given, Mapping):
        arrays = given if isinstance(given, tuple | list) else [given]
        given = dict(zip(itertools.chain(described, map(str, itertools.count())), arrays, strict=False))
    if unknown := [name for name in given if name not in described]:
        raise Error(f"the sample has {unknown[0]!r}, but the model's inputs are {', '.join(described)}")
    samples = {}
    for name, value in given.items():
        array = value if isinstance(value, np.ndarray) and value.dtype == bool else as_array(name, value)
        tensor_type = described[name].type.tensor_type
        shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor_type.shape.dim]
        fits = len(shape) == array.ndim and all(
            a in (None, b) for a, b in zip(shape, array.shape, strict=True)
        )
        if tensor_type.HasField("shape") and not fits:
            raise Error(
                f"the sample's {name} has the shape {list(array.shape)}, but the "
                f"model takes {str(shape).replace('None', 'any')}"
            )
        samples[name] = array.astype(_dtype(described[name]))
    return samples


def _guesses(inputs: Sequence[Any], seed: int) -> Iterator[dict[str, Array]]:
    """Integers may be lengths or indices, so they are tried in a few sizes."""
    random = np.random.default_rng(seed)
    for sizes in _SIZES:
        turns, chosen, shapes = itertools.cycle(sizes), dict[str, int](), {}
        for value in inputs:
            dims = list(enumerate(value.type.tensor_type.shape.dim))
            for axis, dim in (item for item in dims if item[1].dim_value <= 0):
                if (dim.dim_param or str(axis)) not in chosen:
                    chosen[dim.dim_param or str(axis)] = next(turns)
            shapes[value.name] = [
                dim.dim_value if dim.dim_value > 0 else chosen[dim.dim_param or str(axis)]
                for axis, dim in dims
            ]
        has_integers = any(np.dtype(_dtype(value)).kind in "iub" for value in inputs)
        extents = sorted(
            {extent for shape in shapes.values() for extent in shape[:2] if extent <= 512} | {1}, reverse=True
        )
        for top in extents if has_integers else [1]:
            guess = {}
            for value in inputs:
                shape = shapes[value.name]
                drawn: Any
                if np.dtype(_dtype(value)).kind not in "iub":
                    drawn = random.uniform(-1, 1, shape)
                elif len(shape) == 1:
                    drawn = np.maximum(top - np.arange(shape[0]), 1)
                else:
                    drawn = random.integers(0, min(top, 10) + 1, shape)
                guess[value.name] = np.asarray(drawn).astype(_dtype(value))
            yield guess


class CannotRun(Exception):
    """The graph did not run, for this reason."""


def tap(
    scope: Scope, names: Iterable[str], samples: Mapping[str, Array] | None, seed: int, timeout: float
) -> dict[str, Array]:
    """Those tensors and the inputs behind them, on the samples or else on drawn inputs.

    This shows what the graph says, so it is always ONNX Runtime that runs it.
    """
    names = list(dict.fromkeys(names))
    part = scope.slice_for(names)
    computed = [name for name in names if scope.producer(name) is not None]
    constants = {tensor.name: scope.array(tensor) for tensor in part.initializers if tensor.name in names}
    if samples is not None and (
        missing := [value.name for value in part.inputs if value.name not in samples]
    ):
        raise CannotRun(f"the sample lacks {', '.join(missing)}")
    tries = (
        _guesses(part.inputs, seed) if samples is None else [{v.name: samples[v.name] for v in part.inputs}]
    )
    if not computed:
        return constants | next(iter(tries))
    run = needed(".onnxruntime", "model", "running a model's graph")._RUNTIME.run
    model = scope.model_of(part, [helper.make_empty_tensor_value_info(name) for name in computed])
    errors = []
    with contextlib.closing(Worker(lambda feeds: run(model, feeds, 1), timeout)) as worker:
        for feeds in tries:
            try:
                return constants | feeds | dict(zip(computed, worker(feeds), strict=True))
            except Exception as error:
                errors.append(f"ONNX Runtime {error}" if isinstance(error, CallEnded) else str(error))
                if not worker.is_running:
                    break
    raise CannotRun(errors[0])


@dataclass
class GraphRuns:
    """A model, and what its graph is run on."""

    top: Scope
    samples: dict[str, Array] | None
    seed: int
    timeout: float

    def tap_on(self, scope: Scope, names: list[str], inputs: Mapping[str, Array] | None) -> dict[str, Array]:
        return tap(scope, names, inputs, self.seed, self.timeout)

    def tap(self, scope: Scope, names: list[str]) -> dict[str, Array]:
        """Drawn inputs come first, since a sample may be too small or too even to show the wiring."""
        try:
            return self.tap_on(scope, names, None)
        except CannotRun:
            if self.samples is None:
                raise
            return self.tap_on(scope, names, self.samples)
