"""The GRU and LSTM that PyTorch's quantize_dynamic() makes."""

import warnings
from typing import Any

import torch

from ._errors import Error


def is_quantised(module: Any) -> bool:
    kind = type(module)
    return kind.__module__ == "torch.ao.nn.quantized.dynamic.modules.rnn" and kind.__name__ in ("GRU", "LSTM")


def dequantised(module: Any) -> Any:
    """The stock module that has a quantised one's weights. Any other stays as it is."""
    if not is_quantised(module):
        return module
    if module.dtype != torch.qint8:
        raise Error(f"a quantised module must have weights in qint8, but this has {module.dtype}")
    with torch.random.fork_rng(devices=[]):
        plain = getattr(torch.nn, type(module).__name__)(
            module.input_size, module.hidden_size, module.num_layers, bidirectional=module.bidirectional
        )
    weights = {name: weight.dequantize() for name, weight in module.get_weight().items()}
    plain.load_state_dict(weights | module.get_bias())
    return plain


def quantised_copy(module: Any) -> Any:
    # PyTorch warns at each call that this interface is deprecated.
    with warnings.catch_warnings(action="ignore"):
        return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(module))[0]
