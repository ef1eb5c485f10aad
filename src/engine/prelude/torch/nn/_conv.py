"""Convolution layers, plain and transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import _aten
import torch.nn.init as init
from torch._tensor import Tensor
from torch.nn._module import Module
from torch.nn._parameter import _empty
from torch.nn._sizes import _ntuple

if TYPE_CHECKING:
    from _native import Ints

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
_CONVOLVE = {1: _aten.conv1d, 2: _aten.conv2d, 3: _aten.conv3d}
_TRANSPOSED = {1: _aten.conv_transpose1d, 2: _aten.conv_transpose2d, 3: _aten.conv_transpose3d}


class _Conv(Module):
    _dims: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups != 0 or out_channels % groups != 0:
            raise ValueError(
                f"{in_channels} and {out_channels} channels must be divisible by groups={groups}"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got '{padding_mode}'")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = _ntuple(kernel_size, self._dims)
        self.stride = _ntuple(stride, self._dims)
        self.padding: Any = padding if isinstance(padding, str) else _ntuple(padding, self._dims)
        self.dilation = _ntuple(dilation, self._dims)
        self.groups = groups
        self.padding_mode = padding_mode
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"a padding string must be 'same' or 'valid', got '{padding}'")
        if padding == "same" and max(self.stride) != 1:
            raise ValueError("padding='same' needs a stride of 1")
        channels = (
            (in_channels, out_channels // groups)
            if self.transposed
            else (out_channels, in_channels // groups)
        )
        self.weight = _empty((*channels, *self.kernel_size), device, dtype)
        self.bias = _empty((out_channels,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init._weight_and_bias(self.weight, self.bias)

    def _edges(self) -> list[int]:
        """The padding as `pad` takes it: before and after each dimension, the last first."""
        edges = []
        for dim in range(self._dims - 1, -1, -1):
            if self.padding == "same":
                total = self.dilation[dim] * (self.kernel_size[dim] - 1)
            else:
                total = 0 if self.padding == "valid" else 2 * self.padding[dim]
            edges += [total // 2, total - total // 2]
        return edges

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input = _aten.pad(input, self._edges(), self.padding_mode)
            padding = 0
        return _CONVOLVE[self._dims](
            input, weight, bias, self.stride, padding, self.dilation, self.groups
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    _dims = 1


class Conv2d(_Conv):
    _dims = 2


class Conv3d(_Conv):
    _dims = 3


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(
                "a transposed convolution needs padding_mode='zeros' and numeric padding"
            )
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            "zeros",
            device,
            dtype,
        )
        self.output_padding = _ntuple(output_padding, self._dims)

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        extras = []
        for dim in range(-self._dims, 0):
            reach = self.dilation[dim] * (self.kernel_size[dim] - 1) + 1
            smallest = (input.size(dim) - 1) * self.stride[dim] - 2 * self.padding[dim] + reach
            if not smallest <= output_size[dim] < smallest + self.stride[dim]:
                raise ValueError(
                    f"an input of {input.shape} cannot give an output size of {output_size}"
                )
            extras.append(output_size[dim] - smallest)
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = (
            self.output_padding
            if output_size is None
            else self._padding_to_reach(input, output_size)
        )
        return _TRANSPOSED[self._dims](
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )


class ConvTranspose1d(_ConvTranspose):
    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    _dims = 2


class ConvTranspose3d(_ConvTranspose):
    _dims = 3
