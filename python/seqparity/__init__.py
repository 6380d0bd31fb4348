"""A conformance gate for GRU, LSTM, RNN and other sequence layers on ragged batches.

The adapters are `seqparity.pytorch`, `.onnx`, `.onnxruntime`, `.openvino`, `.ncnn`, `.keras`, `.paddle` and
`.fla`. Each needs the extra of its name, and is imported when it is first used. So is `seqparity.nn`, which
has recurrent modules for PyTorch.
"""

import importlib as _importlib
import typing as _typing

from ._case import Case
from ._errors import Error, Unsupported
from ._gate import assert_conforms, check, fuzz, replay
from ._kernel import Kernel
from ._model import check_model
from ._native import version as __version__
from ._report import Finding, Interrupted, Report
from ._single_case import judge, run

__all__ = [
    "Case",
    "Error",
    "Finding",
    "Interrupted",
    "Kernel",
    "Report",
    "Unsupported",
    "__version__",
    "assert_conforms",
    "check",
    "check_model",
    "fuzz",
    "judge",
    "replay",
    "run",
]

if _typing.TYPE_CHECKING:
    from . import fla as fla
    from . import keras as keras
    from . import ncnn as ncnn
    from . import nn as nn
    from . import onnx as onnx
    from . import onnxruntime as onnxruntime
    from . import openvino as openvino
    from . import paddle as paddle
    from . import pytorch as pytorch
else:

    def __getattr__(name: str) -> object:
        if name in ("fla", "keras", "ncnn", "nn", "onnx", "onnxruntime", "openvino", "paddle", "pytorch"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
