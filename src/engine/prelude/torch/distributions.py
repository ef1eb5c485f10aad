"""The three distributions that policy-gradient and VAE code mostly uses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import _aten
import _native
from torch._grad_mode import enable_grad, no_grad
from torch._tensor import Tensor
from torch._type_info import finfo

_LOG_SQRT_2PI = math.log(math.sqrt(2 * math.pi))


def _require(valid: Tensor, validate_args: bool | None, what: str) -> None:
    if validate_args is not False and not valid.all():
        raise ValueError(f"invalid values in a distribution's parameter: {what}")


def _clamped(probs: Tensor) -> Tensor:
    eps = finfo(probs.dtype).eps
    return probs.clamp(min=eps, max=1 - eps)


def _broadcast(*values: Any) -> tuple[Tensor, ...]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    like = tensors[0] if tensors else _aten.empty(0)
    return _aten.broadcast_tensors(
        [v if isinstance(v, Tensor) else like.new_tensor(v) for v in values]
    )


class Normal:
    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast(loc, scale)
        self.mean, self.stddev = self.loc, self.scale
        _require(self.scale > 0, validate_args, "scale must be positive")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = [*sample_shape, *self.loc.shape]
        with no_grad():
            return _aten.normal(self.loc.expand(shape), self.scale.expand(shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty([*sample_shape, *self.loc.shape]).normal_()
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) ** 2) / (2 * self.scale**2) - self.scale.log() - _LOG_SQRT_2PI

    def entropy(self) -> Tensor:
        return 0.5 + _LOG_SQRT_2PI + self.scale.log()


class _Discrete:
    """Takes probabilities or logits. The other is computed on first use and kept with its graph."""

    def __init__(self, probs: Any, logits: Any) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("give either probs or logits")
        self._probs = probs
        self._logits = logits


class Categorical(_Discrete):
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits)
        if probs is not None:
            self._probs = probs / probs.sum(-1, keepdim=True)
            _require(self._probs >= 0, validate_args, "probs must not be negative")
        elif logits is not None:
            self._logits = logits - logits.logsumexp(-1, keepdim=True)

    @property
    def probs(self) -> Tensor:
        if self._probs is None:
            with enable_grad():
                self._probs = self._logits.softmax(-1)
        return self._probs

    @property
    def logits(self) -> Tensor:
        if self._logits is None:
            with enable_grad():
                self._logits = _clamped(self._probs).log()
        return self._logits

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self.probs.shape
        draws = _aten.multinomial(self.probs.reshape(-1, shape[-1]), math.prod(sample_shape), True)
        return draws.t().reshape([*sample_shape, *shape[:-1]])

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = _aten.broadcast_tensors(
            [value.to(_native.int64).unsqueeze(-1), self.logits]
        )
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        logits = self.logits.clamp(min=finfo(self.logits.dtype).min)
        return -(logits * self.probs).sum(-1)


class Bernoulli(_Discrete):
    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(probs, logits)
        if probs is None:
            self._logits = _broadcast(logits)[0]
        else:
            self._probs = _broadcast(probs)[0]
            _require(
                (self._probs >= 0) & (self._probs <= 1), validate_args, "probs must be in [0, 1]"
            )

    @property
    def probs(self) -> Tensor:
        if self._probs is None:
            with enable_grad():
                self._probs = self._logits.sigmoid()
        return self._probs

    @property
    def logits(self) -> Tensor:
        if self._logits is None:
            with enable_grad():
                probs = _clamped(self._probs)
                self._logits = probs.log() - (-probs).log1p()
        return self._logits

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return _aten.bernoulli(self.probs.expand([*sample_shape, *self.probs.shape]))

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = _broadcast(self.logits, value)
        return -_aten.binary_cross_entropy_with_logits(logits, value, reduction=0)

    def entropy(self) -> Tensor:
        return _aten.binary_cross_entropy_with_logits(self.logits, self.probs, reduction=0)
