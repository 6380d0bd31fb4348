"""One problem for one layer."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from . import _native
from ._arrays import Array, ArrayLike, Plain, from_plain, to_plain, type_name
from ._errors import Error

Path: TypeAlias = str | os.PathLike[str]
#: A case's metadata, as in its file, and its tensors.
PlainCase: TypeAlias = tuple[dict[str, str], dict[str, Plain]]
#: The same from the extension module, with the attributes apart and the names of the wanted tensors.
DescribedCase: TypeAlias = tuple[dict[str, str], dict[str, Plain], dict[str, Any], list[str]]


def as_text(value: object) -> str:
    """A setting as a file's metadata spells it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if value is None:
        return "none"
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.floating):
        return repr(float(value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(as_text(item) for item in value)
    return str(value)


class Case:
    """A layer's inputs and attributes and, for backward, upstream gradients such as `grad_hidden`.

    The keywords are the layer's attributes and whatever else a case file can hold, such as `wanted`,
    `contract`, `convention` and `layout`. With `dtype`, real tensors are rounded to that type; without it,
    they must all have one, but one bfloat16 tensor makes the case bfloat16. linear_attention is rounded only
    with `dtype`. In 16 bits its states stay float32, and so do its decay and beta unless the convention is
    onnx. The arrays are copied. Raises Error if the case is not valid.
    """

    __module__ = "seqparity"

    layer: str
    dtype: str
    #: A bfloat16 case has float32 arrays, whose values bfloat16 can hold.
    tensors: dict[str, Array]
    #: A flag as a bool, a count as an int, a number as a float or None, the others as strings. An extra
    #: one, such as `clip`, is there only if the case sets it or the kernel that gets the case names it.
    attributes: dict[str, Any]
    #: The names of the outputs and gradients to return.
    wanted: list[str]
    #: No backward will follow, so nothing need be saved for it.
    inference: bool
    threads: int

    def __init__(
        self, layer: str, tensors: Mapping[str, ArrayLike], *, dtype: object = None, **attributes: object
    ) -> None:
        metadata = {key: as_text(value) for key, value in attributes.items() if value is not None}
        metadata["layer"] = layer
        plain = to_plain(tensors)
        if dtype is not None:
            metadata["dtype"] = type_name(dtype)
        self._take(_native.describe_case((metadata, plain)))

    @classmethod
    def load(cls, path: Path) -> Self:
        """From safetensors or JSON. A golden file gives its case."""
        return cls._of(_native.read_case(os.fspath(path)))

    def save(self, path: Path) -> None:
        """As JSON if the name ends in .json, and otherwise as safetensors."""
        _native.write_case(os.fspath(path), self._plain())

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {list(np.shape(array))}" for name, array in self.tensors.items())
        attributes = "".join(f", {name}={value!r}" for name, value in self.attributes.items())
        return f"Case({self.layer!r}, {{{shapes}}}, dtype={self.dtype!r}{attributes})"

    @classmethod
    def _of(cls, described: DescribedCase) -> Self:
        case = cls.__new__(cls)
        case._take(described)
        return case

    def _take(self, described: DescribedCase) -> None:
        metadata, tensors, attributes, wanted = described
        rest = dict(metadata)
        self.layer = rest.pop("layer")
        self.dtype = rest.pop("dtype")
        self.tensors = from_plain(tensors)
        # A file may also hold what only the gate reads.
        others = [name for name in tensors if name == "bias_parts" or name.startswith("initial.")]
        self._other_tensors = {name: self.tensors.pop(name) for name in others}
        self.attributes = dict(attributes)
        self.wanted = list(wanted)
        self.inference = rest.pop("inference", "") == "true"
        self.threads = int(rest.pop("threads", 1))
        self._first_wanted = wanted
        self._other_metadata = rest

    def _plain(self) -> PlainCase:
        """With any changes that were made to the fields."""
        settings = {"inference": self.inference, "threads": self.threads, **self.attributes}
        if list(self.wanted) != self._first_wanted:
            settings["wanted"] = self.wanted
        metadata = self._other_metadata | {key: as_text(value) for key, value in settings.items()}
        metadata |= {"layer": self.layer, "dtype": self.dtype}
        return metadata, to_plain(self.tensors) | to_plain(self._other_tensors)


def as_case(case: Case | Path) -> Case:
    if isinstance(case, str | os.PathLike):
        return Case.load(case)
    if not isinstance(case, Case):
        raise Error(f"a case must be a Case or a file's path, but is {type(case).__name__}")
    return case
