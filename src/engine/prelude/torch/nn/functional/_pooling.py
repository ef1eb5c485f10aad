"""Pooling functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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


def _max_pool(plain: Any, with_indices: Any) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        pool, stride = with_indices if return_indices else plain, _or_kernel(stride, kernel_size)
        return pool(input, kernel_size, stride, padding, dilation, ceil_mode)

    return max_pool


max_pool1d = _max_pool(_aten.max_pool1d, _aten.max_pool1d_with_indices)
max_pool2d = _max_pool(_aten.max_pool2d, _aten.max_pool2d_with_indices)
max_pool3d = _max_pool(_aten.max_pool3d, _aten.max_pool3d_with_indices)


def _max_unpool(dims: int) -> Callable[..., Tensor]:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        stride = _or_kernel(stride, kernel_size)
        if output_size is None:
            settings = [_ntuple(value, dims) for value in (kernel_size, stride, padding)]
            output_size = [
                (size - 1) * step + kernel - 2 * edge
                for size, kernel, step, edge in zip(input.shape[-dims:], *settings)
            ]
        size = list(output_size[-dims:])
        if dims == 1:
            rows = _aten.max_unpool2d(input.unsqueeze(-1), indices.unsqueeze(-1), [*size, 1])
            return rows.squeeze(-1)
        if dims == 2:
            return _aten.max_unpool2d(input, indices, size)
        return _aten.max_unpool3d(input, indices, size, stride, padding)

    return max_unpool


max_unpool1d, max_unpool2d, max_unpool3d = _max_unpool(1), _max_unpool(2), _max_unpool(3)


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


def _lp_pool(dims: int, average: Any) -> Callable[..., Tensor]:
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        if norm_type == 0 or not math.isfinite(norm_type):
            raise ValueError(
                f"the libtorch engine needs a finite, non-zero norm_type, got {norm_type}"
            )
        stride = _or_kernel(stride, kernel_size)
        mean = average(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        # Passing through relu makes the gradient 0, rather than NaN, where the mean is 0.
        total = mean.sign() * mean.abs().relu() * math.prod(_ntuple(kernel_size, dims))
        return total.pow(1.0 / norm_type)

    return lp_pool


lp_pool1d = _lp_pool(1, avg_pool1d)
lp_pool2d = _lp_pool(2, avg_pool2d)
lp_pool3d = _lp_pool(3, avg_pool3d)
