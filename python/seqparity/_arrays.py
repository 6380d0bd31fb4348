"""Arrays of any library, to and from the plain form that the extension module exchanges."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

Array: TypeAlias = NDArray[Any]
#: A numpy array, any DLPack or buffer-protocol array, or nested lists.
ArrayLike: TypeAlias = Any
#: A type's name, a shape, and the elements in row-major order.
Plain: TypeAlias = tuple[str, tuple[int, ...], Any]


def from_bfloat16_bits(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def is_bfloat16(value: ArrayLike) -> bool:
    return str(getattr(value, "dtype", "")).endswith("bfloat16")


def from_dlpack(value: Any) -> Array:
    # PyTorch exports neither a tensor that autograd tracks nor, to numpy, one on a GPU.
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        value = value.detach().cpu()
    if is_bfloat16(value) and hasattr(value, "float"):
        value = value.float()
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        # It is on another device, or of a type that numpy does not import.
        if hasattr(value, "__array__") and not hasattr(value, "__cuda_array_interface__"):
            return np.asarray(value)
        return np.from_dlpack(value, device="cpu")


def as_array(name: str, value: ArrayLike) -> Array:
    """A numpy array with exactly the same values. bfloat16, which numpy lacks, becomes float32."""
    try:
        dlpack = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array = from_dlpack(value) if dlpack else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{name} must be an array, but this {type(value).__name__} is not: {error}") from error
    if array.dtype.name == "bfloat16":
        return from_bfloat16_bits(array.view(np.uint16))
    if array.dtype.kind not in "fiu" or array.dtype.itemsize > 8:
        found = array.dtype.name if array.ndim > 0 else type(value).__name__
        raise Error(f"{name} must be an array of integers or floats of up to 64 bits, but is {found}")
    return array


def to_plain(tensors: Mapping[str, ArrayLike]) -> dict[str, Plain]:
    """Leaves out those that are None."""
    if not isinstance(tensors, Mapping):
        raise Error(f"expected a dict of arrays by name, but found {type(tensors).__name__}")
    plain = {}
    for name, value in tensors.items():
        if not isinstance(name, str):
            raise Error(f"a tensor's name must be a string, but one is {name!r}")
        if value is None:
            continue
        array = as_array(name, value)
        dtype = array.dtype.name if array.dtype.kind == "f" else "int64"
        elements = np.ascontiguousarray(array, dtype).reshape(-1)
        if is_bfloat16(value):
            dtype, elements = "bfloat16", (elements.view(np.uint32) >> 16).astype(np.uint16)
        plain[name] = (dtype, array.shape, elements.view(np.uint8))
    return plain


def from_plain(tensors: Mapping[str, Plain]) -> dict[str, Array]:
    """The arrays are writable, and share memory with nothing else."""
    arrays = {}
    for name, (dtype, shape, elements) in tensors.items():
        if dtype == "bfloat16":
            arrays[name] = from_bfloat16_bits(np.frombuffer(elements, np.uint16)).reshape(shape)
        else:
            arrays[name] = np.frombuffer(elements, dtype).reshape(shape)
    return arrays


def type_name(dtype: object) -> str:
    """From a name, or a numpy or PyTorch type."""
    if isinstance(dtype, type | np.dtype):
        return str(np.dtype(dtype).name)
    return str(dtype).removeprefix("torch.")
