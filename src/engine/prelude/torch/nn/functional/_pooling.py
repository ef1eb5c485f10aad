"""Pooling functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import _aten
from torch._tensor import Tensor
from torch.nn._sizes import _ntuple

if TYPE_CHECKING:
    from _native import Ints

avg_pool1d = _aten.avg_pool1d
avg_pool2d = _aten.avg_pool2d
avg_pool3d = _aten.avg_pool3d
adaptive_avg_pool1d = _aten.adaptive_avg_pool1d


def _or_kernel(stride: Ints | None, kernel_size: Ints) -> Ints:
    return kernel_size if stride is None else stride


def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    pool = _aten.max_pool1d_with_indices if return_indices else _aten.max_pool1d
    return pool(input, kernel_size, _or_kernel(stride, kernel_size), padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    pool = _aten.max_pool2d_with_indices if return_indices else _aten.max_pool2d
    return pool(input, kernel_size, _or_kernel(stride, kernel_size), padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    pool = _aten.max_pool3d_with_indices if return_indices else _aten.max_pool3d
    return pool(input, kernel_size, _or_kernel(stride, kernel_size), padding, dilation, ceil_mode)


def _unpooled_size(
    input: Tensor,
    dims: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    output_size: Sequence[int] | None,
) -> list[int]:
    if output_size is not None:
        return list(output_size[-dims:])
    settings = [
        _ntuple(value, dims) for value in (kernel_size, _or_kernel(stride, kernel_size), padding)
    ]
    return [
        (size - 1) * step + kernel - 2 * edge
        for size, kernel, step, edge in zip(input.shape[-dims:], *settings)
    ]


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    size = _unpooled_size(input, 1, kernel_size, stride, padding, output_size)
    return _aten.max_unpool2d(input.unsqueeze(-1), indices.unsqueeze(-1), [*size, 1]).squeeze(-1)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    return _aten.max_unpool2d(
        input, indices, _unpooled_size(input, 2, kernel_size, stride, padding, output_size)
    )


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    size = _unpooled_size(input, 3, kernel_size, stride, padding, output_size)
    return _aten.max_unpool3d(input, indices, size, _or_kernel(stride, kernel_size), padding)


def _adaptive_size(input: Tensor, output_size: Any, dims: int) -> list[int]:
    """A size of None keeps that dimension as it is."""
    wanted = _ntuple(output_size, dims)
    return [
        input.size(dim - len(wanted)) if size is None else size for dim, size in enumerate(wanted)
    ]


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    return _aten.adaptive_avg_pool2d(input, _adaptive_size(input, output_size, 2))


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    return _aten.adaptive_avg_pool3d(input, _adaptive_size(input, output_size, 3))


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    result = _aten.adaptive_max_pool1d(input, output_size)
    return result if return_indices else result[0]


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    result = _aten.adaptive_max_pool2d(input, _adaptive_size(input, output_size, 2))
    return result if return_indices else result[0]


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    result = _aten.adaptive_max_pool3d(input, _adaptive_size(input, output_size, 3))
    return result if return_indices else result[0]


def _lp_pool(
    dims: int, input: Tensor, power: float, kernel_size: Ints, stride: Ints | None, ceil_mode: bool
) -> Tensor:
    if power == 0 or not math.isfinite(power):
        raise ValueError(
            f"the libtorch engine needs a finite, non-zero norm_type for lp_pool, got {power}"
        )
    average = (avg_pool1d, avg_pool2d, avg_pool3d)[dims - 1]
    mean = average(input.pow(power), kernel_size, _or_kernel(stride, kernel_size), 0, ceil_mode)
    # Passing through relu makes the gradient 0, rather than NaN, where the mean is 0.
    return (mean.sign() * mean.abs().relu() * math.prod(_ntuple(kernel_size, dims))).pow(
        1.0 / power
    )


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
