"""Normalisation functions."""

from __future__ import annotations

from typing import Any

import _aten
import _native
from torch._tensor import Tensor

layer_norm = _aten.layer_norm
group_norm = _aten.group_norm
rms_norm = _aten.rms_norm


def _use_cudnn(input: Tensor) -> bool:
    return input.is_cuda and _native.backend_enabled("cudnn")


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training and input.numel() == input.size(1):
        raise ValueError(
            f"training needs more than 1 value per channel, got an input of {input.shape}"
        )
    return _aten.batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps, _use_cudnn(input)
    )


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats and input.numel() == input.size(0) * input.size(1):
        raise ValueError(
            f"training needs more than 1 spatial element, got an input of {input.shape}"
        )
    return _aten.instance_norm(
        input,
        weight,
        bias,
        running_mean,
        running_var,
        use_input_stats,
        momentum,
        eps,
        _use_cudnn(input),
    )


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    if input.dim() < 3:
        raise ValueError(f"local_response_norm expects 3 or more dimensions, got {input.dim()}")
    # Channels become the height of an image, so that pooling averages over neighbouring ones.
    squares = (input * input).reshape(input.size(0), 1, input.size(1), -1)
    padded = _aten.pad(squares, (0, 0, size // 2, (size - 1) // 2))
    local = _aten.avg_pool2d(padded, (size, 1), 1).view(input.shape)
    return input / (local * alpha + k).pow(beta)


def normalize(
    input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    length = input.norm(p, dim, keepdim=True).clamp_min(eps).expand_as(input)
    return _aten.div(input, length, out=out)
