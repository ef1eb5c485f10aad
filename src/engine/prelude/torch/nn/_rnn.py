"""Recurrent layers and cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import _aten
import torch.nn.init as init
from torch._grad_mode import no_grad
from torch._tensor import Tensor
from torch.nn._module import Module
from torch.nn._parameter import _empty
from torch.nn.utils.rnn import PackedSequence

# For each mode: its gates, cuDNN's number for it, and the operators of the layer and of the cell.
_MODES = {
    "RNN_RELU": (1, 0, _aten.rnn_relu, _aten.rnn_relu_cell),
    "RNN_TANH": (1, 1, _aten.rnn_tanh, _aten.rnn_tanh_cell),
    "LSTM": (4, 2, _aten.lstm, _aten.lstm_cell),
    "GRU": (3, 3, _aten.gru, _aten.gru_cell),
}


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got '{nonlinearity}'")
    return "RNN_" + nonlinearity.upper()


class _Recurrent(Module):
    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def reset_parameters(self) -> None:
        bound = 1.0 / math.sqrt(self.hidden_size)
        for param in self.parameters():
            init.uniform_(param, -bound, bound)

    def _listed(self, hx: Any) -> list[Tensor]:
        return list(hx) if self.mode == "LSTM" else [hx]

    def _unlisted(self, states: Sequence[Tensor]) -> Any:
        return tuple(states) if self.mode == "LSTM" else states[0]


class RNNBase(_Recurrent):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if hidden_size < 1 or num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError("hidden_size and num_layers must be positive, and dropout in [0, 1]")
        if proj_size != 0 and (mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise ValueError("proj_size is only supported by LSTM, and must be below hidden_size")
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._weight_names: list[str] = []
        rows = _MODES[mode][0] * hidden_size
        width = proj_size or hidden_size
        directions = ["", "_reverse"] if bidirectional else [""]
        for layer in range(num_layers):
            incoming = input_size if layer == 0 else width * len(directions)
            shapes = {"weight_ih": [rows, incoming], "weight_hh": [rows, width]}
            if bias:
                shapes["bias_ih"] = shapes["bias_hh"] = [rows]
            if proj_size:
                shapes["weight_hr"] = [proj_size, hidden_size]
            for direction in directions:
                for kind, shape in shapes.items():
                    self._weight_names.append(f"{kind}_l{layer}{direction}")
                    setattr(self, self._weight_names[-1], _empty(shape, device, dtype))
        self.flatten_parameters()
        self.reset_parameters()

    def _weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._weight_names]

    def flatten_parameters(self) -> None:
        """Moves the weights into one block. Without it, cuDNN copies them on every call."""
        weights = self._weights()
        if not all(w.is_cuda and _aten.cudnn_is_acceptable(w) for w in weights):
            return
        per_layer = len(weights) // (self.num_layers * (2 if self.bidirectional else 1))
        with no_grad():
            _aten._cudnn_rnn_flatten_weight(
                weights,
                per_layer,
                self.input_size,
                _MODES[self.mode][1],
                self.hidden_size,
                self.proj_size,
                self.num_layers,
                self.batch_first,
                self.bidirectional,
            )

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        super()._apply(convert)
        self.flatten_parameters()
        return self

    def _states(self, data: Tensor, batch: int, given: list[Tensor] | None) -> list[Tensor]:
        if data.size(-1) != self.input_size:
            raise RuntimeError(
                f"the input has {data.size(-1)} features, and input_size is {self.input_size}"
            )
        depth = self.num_layers * (2 if self.bidirectional else 1)
        shapes = [(depth, batch, self.proj_size or self.hidden_size)]
        if self.mode == "LSTM":
            shapes.append((depth, batch, self.hidden_size))
        if given is None:
            return [_aten.zeros(shape, dtype=data.dtype, device=data.device) for shape in shapes]
        # The kernels do not check these sizes.
        if [tuple(state.shape) for state in given] != shapes:
            raise RuntimeError(
                f"Expected hidden sizes {shapes}, got {[state.shape for state in given]}"
            )
        return given

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        run = _MODES[self.mode][2]
        given = None if hx is None else self._listed(hx)
        settings = (
            self._weights(),
            self.bias,
            self.num_layers,
            self.dropout,
            self.training,
            self.bidirectional,
        )
        if isinstance(input, PackedSequence):
            states = self._states(input.data, int(input.batch_sizes[0]), given)
            if given is not None and input.sorted_indices is not None:
                states = [state.index_select(1, input.sorted_indices) for state in states]
            output, *states = run(input.data, input.batch_sizes, self._unlisted(states), *settings)
            if input.unsorted_indices is not None:
                states = [state.index_select(1, input.unsorted_indices) for state in states]
            return PackedSequence(
                output, input.batch_sizes, input.sorted_indices, input.unsorted_indices
            ), self._unlisted(states)
        if input.dim() not in (2, 3):
            raise ValueError(f"{self.mode} expects a 2D or 3D input, got {input.dim()}D")
        batched, batch_dim = input.dim() == 3, 0 if self.batch_first else 1
        if not batched:
            input = input.unsqueeze(batch_dim)
            given = given and [state.unsqueeze(1) for state in given]
        states = self._states(input, input.size(batch_dim), given)
        output, *states = run(input, self._unlisted(states), *settings, self.batch_first)
        if not batched:
            output, states = output.squeeze(batch_dim), [state.squeeze(1) for state in states]
        return output, self._unlisted(states)


class RNN(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            _plain_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs
        )
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class _Cell(_Recurrent):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        rows = _MODES[mode][0] * hidden_size
        self.weight_ih = _empty((rows, input_size), device, dtype)
        self.weight_hh = _empty((rows, hidden_size), device, dtype)
        self.bias_ih = _empty((rows,), device, dtype) if bias else None
        self.bias_hh = _empty((rows,), device, dtype) if bias else None
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.dim() == 1:
            if hx is not None:
                hx = self._unlisted([state.unsqueeze(0) for state in self._listed(hx)])
            states = self._listed(_Cell.forward(self, input.unsqueeze(0), hx))
            return self._unlisted([state.squeeze(0) for state in states])
        if hx is None:
            zeros = _aten.zeros(
                (input.size(0), self.hidden_size), dtype=input.dtype, device=input.device
            )
            hx = self._unlisted([zeros, zeros])
        return _MODES[self.mode][3](
            input, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        )


class RNNCell(_Cell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity


class LSTMCell(_Cell):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRUCell(_Cell):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)
