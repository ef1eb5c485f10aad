"""`nn.init`: fills tensors in place, outside autograd."""

from __future__ import annotations

import math
from typing import Any

import _aten
from torch._grad_mode import no_grad
from torch._tensor import Tensor

_GAINS = {"sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2.0), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2.0 / (1 + slope**2))
    if nonlinearity == "linear" or nonlinearity.startswith("conv"):
        return 1
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError("fan in and fan out need a tensor with at least 2 dimensions")
    field = math.prod(tensor.shape[2:])
    return tensor.size(1) * field, tensor.size(0) * field


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1.0)


def zeros_(tensor: Tensor) -> Tensor:
    with no_grad():
        return tensor.zero_()


def eye_(tensor: Tensor) -> Tensor:
    if tensor.dim() != 2:
        raise ValueError("eye_ needs a tensor with 2 dimensions")
    with no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    if tensor.dim() not in (3, 4, 5) or tensor.size(0) % groups != 0:
        raise ValueError("dirac_ needs 3 to 5 dimensions, the first divisible by groups")
    per_group = tensor.size(0) // groups
    centre = [size // 2 for size in tensor.shape[2:]]
    with no_grad():
        tensor.zero_()
        for group in range(groups):
            for channel in range(min(per_group, tensor.size(1))):
                tensor[(group * per_group + channel, channel, *centre)] = 1
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2.0 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    bound = math.sqrt(3.0) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got '{mode}'")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    fan = fan_in if mode == "fan_in" else fan_out
    # A fan of 0 means an empty tensor, for which any spread will do.
    return calculate_gain(nonlinearity, a) / math.sqrt(fan or 1)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    bound = math.sqrt(3.0) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _weight_and_bias(weight: Tensor, bias: Tensor | None) -> None:
    """The default of linear and convolution layers."""
    kaiming_uniform_(weight, math.sqrt(5))
    if bias is not None:
        fan_in = _calculate_fan_in_and_fan_out(weight)[0]
        bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
        uniform_(bias, -bound, bound)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Rejection sampling: from the normal if enough of it lies in [a, b], else from a uniform."""
    if not a < b:
        raise ValueError(f"trunc_normal_ needs a < b, got {a} and {b}")
    width = std * math.sqrt(2.0)
    mass = (math.erf((b - mean) / width) - math.erf((a - mean) / width)) / 2
    log_peak = -0.5 * ((min(max(mean, a), b) - mean) / std) ** 2
    with no_grad():
        pending = _aten.ones_like(tensor).bool()
        while pending.any():
            draw = _aten.empty_like(tensor)
            if mass > 0.3:
                draw.normal_(mean, std, generator=generator)
                rejected = (draw < a) | (draw > b)
            else:
                draw.uniform_(a, b, generator=generator)
                chance = _aten.empty_like(tensor).uniform_(generator=generator).log_()
                rejected = chance > ((draw - mean) / std) ** 2 * -0.5 - log_peak
            tensor.copy_(_aten.where(pending, draw, tensor))
            pending &= rejected
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    if tensor.dim() < 2:
        raise ValueError("orthogonal_ needs a tensor with at least 2 dimensions")
    if tensor.numel() == 0:
        return tensor
    rows = tensor.size(0)
    noise = tensor.new_empty((rows, tensor.numel() // rows)).normal_(0, 1, generator=generator)
    wide = rows < noise.size(1)
    q, r = _aten.linalg_qr(noise.t() if wide else noise)
    # Fixing the signs makes the result uniform over orthogonal matrices.
    q = q * r.diagonal().sign()
    with no_grad():
        return tensor.copy_((q.t() if wide else q).reshape(tensor.shape)).mul_(gain)


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    rows, columns = tensor.shape
    with no_grad():
        tensor.normal_(0, std, generator=generator)
        for column in range(columns):
            tensor[_aten.randperm(rows)[: math.ceil(sparsity * rows)], column] = 0
    return tensor
