"""GRU and LSTM modules for PyTorch, with the same bits at any thread count and on any CPU."""

from typing import Any, TypeVar

import torch
from torch.nn.utils.rnn import PackedSequence

from ._errors import Error
from ._torch_operators import Sizes, Tensor, recurrent_layer

__all__ = ["GRU", "LSTM", "swap"]

_Model = TypeVar("_Model")


# Not subclasses of nn.GRU and nn.LSTM, which torch.compile refuses to trace.
class _Recurrent(torch.nn.RNNBase):  # type: ignore[misc]
    def _run(self, batch: Any, states: list[Tensor | None]) -> tuple[Any, list[Tensor]]:
        """`states` are h_0 and, in an LSTM, c_0."""
        if isinstance(batch, PackedSequence):
            data, batch_sizes, order, restored = batch
            sequences = int(batch_sizes[0]) if order is None else len(order)
            self._check_states(states, sequences)
            states = [state if state is None else self.permute_hidden(state, order) for state in states]
            output, finals = self._run_stack(data, states, batch_sizes, len(batch_sizes), sequences)
            finals = [self.permute_hidden(final, restored) for final in finals]
            return PackedSequence(output, batch_sizes, order, restored), finals
        if batch.dim() not in (2, 3) or batch.shape[-1] != self.input_size:
            raise Error(
                f"input must have 2 or 3 dimensions and {self.input_size} features, not {list(batch.shape)}"
            )
        if batch.dim() == 2:
            self._check_states(states)
            axis = 0 if self.batch_first else 1
            states = [state if state is None else state.unsqueeze(1) for state in states]
            output, finals = self._run_stack(batch.unsqueeze(axis), states, None, len(batch), 1)
            return output.squeeze(axis), [final.squeeze(1) for final in finals]
        first, second, _ = batch.shape
        steps, sequences = (second, first) if self.batch_first else (first, second)
        self._check_states(states, sequences)
        return self._run_stack(batch, states, None, steps, sequences)

    def _check_states(self, states: list[Tensor | None], *sequences: int) -> None:
        for place, state in enumerate(states):
            width = self.hidden_size if place else self.proj_size or self.hidden_size
            shape = (self.num_layers * (1 + self.bidirectional), *sequences, width)
            if state is not None and state.shape != shape:
                raise Error(f"{'hc'[place]}_0 must be {list(shape)}, but is {list(state.shape)}")

    def _run_stack(
        self,
        data: Tensor,
        states: list[Tensor | None],
        batch_sizes: Tensor | None,
        steps: int,
        sequences: int,
    ) -> tuple[Tensor, list[Tensor]]:
        depth, directions = self.num_layers, 1 + self.bidirectional
        hidden_width = self.proj_size or self.hidden_size
        weights = [getattr(self, name) for name in self._flat_weights_names]
        dtype = weights[0].dtype
        if torch.is_autocast_enabled("cpu"):
            data, *states = (each if each is None else each.to(dtype) for each in (data, *states))
        if data.dtype != dtype:
            raise Error(f"input is {data.dtype}, but the module's weights are {dtype}")
        count = len(weights) // depth
        finals = []
        for layer in range(depth):
            if layer > 0 and self.training and self.dropout > 0:
                data = _dropout(data, self.dropout)
            own = [
                state if state is None or depth == 1 else state[layer * directions : (layer + 1) * directions]
                for state in (*states, None)
            ]
            sizes = Sizes(
                gates=2 + len(states),
                directions=directions,
                input_width=directions * hidden_width if layer else self.input_size,
                width=self.hidden_size,
                hidden_width=hidden_width,
                steps=steps,
                sequences=sequences,
                batch_first=int(self.batch_first and batch_sizes is None),
                bias=int(self.bias),
            )
            data, *last = recurrent_layer(
                data, own[0], own[1], weights[layer * count : (layer + 1) * count], batch_sizes, sizes
            )
            finals.append(last[: len(states)])
        if data.requires_grad:
            # Backward reads the output, and the caller may change it in place.
            data = data.clone()
        return data, finals[0] if depth == 1 else [torch.cat(parts) for parts in zip(*finals, strict=True)]


def _dropout(data: Tensor, rate: float) -> Tensor:
    # PyTorch's own masks come from MKL where it has that, and so differ between machines.
    return data * torch.rand_like(data).ge_(rate).mul_(1 / (1 - rate) if rate < 1 else 0)


class GRU(_Recurrent):
    """torch.nn.GRU, with its arguments and its state_dict, for float32 and float64 on the CPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if "proj_size" in kwargs:
            raise Error("only an LSTM takes proj_size")
        super().__init__("GRU", *args, **kwargs)

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        output, (h_n,) = self._run(input, [hx])
        return output, h_n


class LSTM(_Recurrent):
    """torch.nn.LSTM, with its arguments and its state_dict, for float32 and float64 on the CPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)

    def forward(
        self, input: Any, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        h_0, c_0 = (None, None) if hx is None else hx
        output, (h_n, c_n) = self._run(input, [h_0, c_0])
        return output, (h_n, c_n)


def swap(model: _Model) -> _Model:
    """Turns every torch.nn.GRU and torch.nn.LSTM in a model, or the model itself, into ours, in place.

    They keep their parameters and hooks, so an optimiser goes on working. Raises Error, and changes nothing,
    if the model has a subclass of either, whose own code would be lost, or one whose `forward` was replaced.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"swap takes a torch.nn.Module, not a {type(model).__name__}")
    ours = {torch.nn.GRU: GRU, torch.nn.LSTM: LSTM}
    found = [pair for pair in torch.nn.Module.named_modules(model) if isinstance(pair[1], tuple(ours))]
    for path, module in found:
        if type(module) not in ours:
            raise Error(
                f"{path or 'the model'} is a {type(module).__name__}, a subclass of PyTorch's module. "
                "Derive it from seqparity.nn's instead, or swap before you add a parametrisation"
            )
        if "forward" in vars(module):
            raise Error(f"the forward of {path or 'the model'} has been replaced; swap before you wrap it")
    for _, module in found:
        module.__class__ = ours[type(module)]
    return model
