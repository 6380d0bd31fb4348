"""Checkpoints from before PyTorch 1.6, which its weights_only refuses, read without running their code.

Such a file is five pickles, of which the fourth is the object and the fifth lists its storages. Then come
those, each after its length.
"""

import os
import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np

from ._arrays import Array

#: The pickled number that such a file starts with, after the protocol.
_MAGIC = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_TYPES = {
    "Double": "f8",
    "Float": "f4",
    "Half": "f2",
    "Long": "i8",
    "Int": "i4",
    "Short": "i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


def _tensor(storage: Array, offset: int, shape: Any, strides: Any, *_: object) -> Array:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: dict[str, Array]) -> None:
        super().__init__(file)
        self._storages, self._size = storages, os.fstat(file.fileno()).st_size

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _tensor(*arguments)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda data, *_: data
        if module in ("torch", "torch.cuda") and name.removesuffix("Storage") in _TYPES:
            return _TYPES[name.removesuffix("Storage")]
        raise pickle.UnpicklingError(f"Unsupported global: {module}.{name}")

    def persistent_load(self, reference: Any) -> Array:
        if reference[0] != "storage" or reference[5] is not None:
            raise pickle.UnpicklingError("it holds more than tensors")
        _, dtype, key, _, count, _ = reference
        if dtype not in _TYPES.values() or count > self._size:
            raise pickle.UnpicklingError("a storage is larger than the file")
        return self._storages.setdefault(key, np.zeros(count, dtype))


def is_legacy(path: str) -> bool:
    with open(path, "rb") as file:
        return _MAGIC in file.read(32)


def load(path: str) -> Any:
    storages: dict[str, Array] = {}
    with open(path, "rb") as file:
        *_, content, keys = (_Unpickler(file, storages).load() for _ in range(5))
        for storage in (storages[key] for key in keys):
            file.read(8)
            if file.readinto(storage.data) != storage.nbytes:
                raise EOFError("it is truncated")
    return content
