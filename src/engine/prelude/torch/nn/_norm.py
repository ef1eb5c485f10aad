"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import _aten
import _native
import torch.nn.functional as F
import torch.nn.init as init
from torch._tensor import Tensor
from torch.nn._module import Module
from torch.nn._parameter import _empty
from torch.nn._sizes import _ntuple

if TYPE_CHECKING:
    from _native import Ints


class _Affine(Module):
    """A layer with an optional scale, starting at 1, and an optional shift, starting at 0."""

    def __init__(
        self, shape: Sequence[int], weight: bool, bias: bool, device: Any, dtype: Any
    ) -> None:
        super().__init__()
        self.weight = _empty(shape, device, dtype) if weight else None
        self.bias = _empty(shape, device, dtype) if weight and bias else None
        _Affine.reset_parameters(self)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _Tracking(_Affine):
    _ranks: tuple[int, ...]
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track = track_running_stats
        where = {"device": device, "dtype": dtype}
        self.register_buffer("running_mean", _aten.zeros(num_features, **where) if track else None)
        self.register_buffer("running_var", _aten.ones(num_features, **where) if track else None)
        count = _aten.zeros((), device=device, dtype=_native.int64) if track else None
        self.register_buffer("num_batches_tracked", count)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_rank(self, input: Tensor) -> None:
        if input.dim() not in self._ranks:
            wanted = " or ".join([f"{rank}D" for rank in self._ranks])
            raise ValueError(f"expected {wanted} input, got {input.dim()}D")


class _BatchNorm(_Tracking):
    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:
                momentum = 1.0 / self.num_batches_tracked.item()
        use_batch = self.training or mean is None
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, use_batch, momentum or 0.0, self.eps
        )


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class _InstanceNorm(_Tracking):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_rank(input)
        batched = input.dim() == self._ranks[1]
        use_input = self.training or not self.track_running_stats
        batch = input if batched else input.unsqueeze(0)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum or 0.0
        output = F.instance_norm(
            batch, mean, var, self.weight, self.bias, use_input, momentum, self.eps
        )
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (4, 5)


class LayerNorm(_Affine):
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _ntuple(normalized_shape, 1)
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return _aten.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Affine):
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _ntuple(normalized_shape, 1)
        super().__init__(self.normalized_shape, elementwise_affine, False, device, dtype)
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups != 0:
            raise ValueError(
                f"{num_channels} channels must be divisible by num_groups={num_groups}"
            )
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine

    def forward(self, input: Tensor) -> Tensor:
        return _aten.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Module):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
