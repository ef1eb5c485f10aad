"""Constructors that PyTorch binds by hand: from Python data, sparse, and the typed classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import _aten
import _native
from torch._tensor import _TYPE_NAMES, Tensor, _legacy_new

_DEFAULT_GENERATOR_SEED = 67280421310721


def manual_seed(seed: int) -> None:
    _native.manual_seed(int(seed))


def Generator(device: Any = "cpu") -> Any:
    return _native.generator(device, _DEFAULT_GENERATOR_SEED)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    if not isinstance(data, Tensor):
        return _native.tensor(data, dtype=dtype, device=device)
    if device is not None:
        data = data.to(device)
    return data if dtype is None else data.to(dtype)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    if values is None:
        empty = _aten.sparse_coo_tensor(
            indices if size is None else size, dtype=dtype, layout=_native.sparse_coo, device=device
        )
        return empty.requires_grad_(requires_grad)
    values = as_tensor(values, dtype, device)
    indices = as_tensor(indices, _native.int64, values.device)
    sizes = [] if size is None else [size]
    if check_invariants and size is not None:
        _aten._validate_sparse_coo_tensor_args(indices, values, size)
    result = _aten.sparse_coo_tensor(
        indices, values, *sizes, dtype=values.dtype, layout=_native.sparse_coo, device=values.device
    )
    if is_coalesced is not None:
        result._coalesced_(is_coalesced)
    return result.requires_grad_() if requires_grad else result


class _CompressedConstructor:
    def __init__(self, layout: Any) -> None:
        self._layout = layout

    def __call__(
        self,
        compressed: Any,
        plain: Any,
        values: Any,
        size: Sequence[int] | None = None,
        *,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool = False,
        check_invariants: bool | None = None,
    ) -> Tensor:
        values = as_tensor(values, dtype, device)
        parts = [as_tensor(part, None, values.device) for part in (compressed, plain)] + [values]
        sizes = [] if size is None else [size]
        result = _aten.sparse_compressed_tensor(
            *parts, *sizes, dtype=values.dtype, layout=self._layout, device=values.device
        )
        if check_invariants:
            _aten._validate_sparse_compressed_tensor_args(*parts, result.shape, self._layout)
        return result.requires_grad_() if requires_grad else result


sparse_csr_tensor = _CompressedConstructor(_native.sparse_csr)
sparse_csc_tensor = _CompressedConstructor(_native.sparse_csc)
sparse_bsr_tensor = _CompressedConstructor(_native.sparse_bsr)
sparse_bsc_tensor = _CompressedConstructor(_native.sparse_bsc)


class _TensorType:
    """`torch.FloatTensor` and its like: a constructor, and an argument to `Tensor.type`."""

    def __init__(self, name: str, is_cuda: bool = False) -> None:
        self.dtype = _TYPE_NAMES[name]
        self.is_cuda = is_cuda

    def __call__(self, *args: Any) -> Tensor:
        return _legacy_new(args, self.dtype, "cuda" if self.is_cuda else "cpu")


FloatTensor = _TensorType("FloatTensor")
DoubleTensor = _TensorType("DoubleTensor")
HalfTensor = _TensorType("HalfTensor")
BFloat16Tensor = _TensorType("BFloat16Tensor")
LongTensor = _TensorType("LongTensor")
IntTensor = _TensorType("IntTensor")
ShortTensor = _TensorType("ShortTensor")
CharTensor = _TensorType("CharTensor")
ByteTensor = _TensorType("ByteTensor")
BoolTensor = _TensorType("BoolTensor")
