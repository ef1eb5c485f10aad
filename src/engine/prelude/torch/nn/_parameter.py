"""`nn.Parameter`, and what layers and optimizers do with parameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

import _aten
import _native
from torch._tensor import Tensor

# zero_grad's default changed in 2.0, and it decides whether gradients stay allocated.
_SET_TO_NONE = _native.version_info >= (2, 0)


class Parameter(Tensor):
    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _native.subclass(cls, _aten.empty(0) if data is None else data, requires_grad)


def _empty(shape: Sequence[int], device: Any, dtype: Any) -> Parameter:
    return Parameter(_aten.empty(shape, device=device, dtype=dtype))


def _zero_grads(params: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        _native.clear_grads(params)
        return
    for param in params:
        grad = param.grad
        if grad is not None:
            if grad.grad_fn is None:
                grad.requires_grad_(False)
            else:
                grad.detach_()
            grad.zero_()
