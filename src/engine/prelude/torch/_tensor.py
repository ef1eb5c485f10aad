"""Tensor methods that are not plain ATen operators. Any other name finds its operator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import _aten
import _native
import torch

if TYPE_CHECKING:
    import torch.autograd

_TYPE_NAMES = {
    "FloatTensor": _native.float32,
    "DoubleTensor": _native.float64,
    "HalfTensor": _native.float16,
    "BFloat16Tensor": _native.bfloat16,
    "LongTensor": _native.int64,
    "IntTensor": _native.int32,
    "ShortTensor": _native.int16,
    "CharTensor": _native.int8,
    "ByteTensor": _native.uint8,
    "BoolTensor": _native.bool,
    "ComplexFloatTensor": _native.complex64,
    "ComplexDoubleTensor": _native.complex128,
}


def _legacy_new(args: tuple[Any, ...], dtype: Any, device: Any) -> Any:
    """The legacy constructors. Ints or a Size give an uninitialised tensor; a list is its data."""
    if len(args) == 1:
        if isinstance(args[0], Tensor):
            return _aten.alias(args[0])
        if isinstance(args[0], _native.Size):
            args = args[0]
        elif not isinstance(args[0], int):
            return _native.tensor(args[0], dtype=dtype, device=device)
    elif not args:
        args = (0,)
    return _aten.empty(list(args), dtype=dtype, device=device)


def _retains_graph(retain_graph: bool | None, create_graph: bool) -> bool:
    return bool(create_graph if retain_graph is None else retain_graph)


class Tensor:
    if TYPE_CHECKING:
        # The interpreter provides these.
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any
        __truediv__: Any
        __rtruediv__: Any
        __floordiv__: Any
        __mod__: Any
        __pow__: Any
        __neg__: Any
        __lt__: Any
        __gt__: Any
        __getitem__: Any
        __setitem__: Any

    def __new__(cls, *args: Any, device: Any = None) -> Self:
        return _legacy_new(args, _native.get_default_dtype(), device)

    T = property(_aten.numpy_T)
    H = property(_aten.matrix_H)
    mT = property(_aten.mT)
    mH = property(_aten.mH)
    real = property(_aten.real)
    imag = property(_aten.imag)
    retains_grad = property(_aten.retains_grad)

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_sparse(self) -> bool:
        return self.layout == _native.sparse_coo

    @property
    def is_sparse_csr(self) -> bool:
        return self.layout == _native.sparse_csr

    @property
    def is_quantized(self) -> bool:
        return self.dtype in (_native.qint8, _native.quint8, _native.qint32)

    @property
    def itemsize(self) -> int:
        return self.element_size()

    @property
    def nbytes(self) -> int:
        return self.numel() * self.element_size()

    def nelement(self) -> int:
        return self.numel()

    def ndimension(self) -> int:
        return self.dim()

    def get_device(self) -> int:
        return (self.device.index or 0) if self.is_cuda else -1

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        if gradient is None and inputs is None:
            # The general path would add 1.2% to the instructions of a small MLP's training step.
            _native.backward_from(self, _retains_graph(retain_graph, create_graph), create_graph)
        else:
            torch.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def new(self, *args: Any, device: Any = None) -> Tensor:
        return _legacy_new(args, self.dtype, self.device if device is None else device)

    def new_tensor(
        self, data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return _native.tensor(
            data,
            dtype=self.dtype if dtype is None else dtype,
            device=self.device if device is None else device,
            requires_grad=requires_grad,
        )

    def norm(
        self, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Tensor:
        return torch.norm(self, p, dim, keepdim, dtype=dtype)

    def split(self, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
        if isinstance(split_size, (list, tuple)):
            return _aten.split_with_sizes(self, split_size, dim)
        return _aten.split(self, int(split_size), dim)

    def unique(self, *args: Any, **kwargs: Any) -> Any:
        return torch.unique(self, *args, **kwargs)

    def unique_consecutive(self, *args: Any, **kwargs: Any) -> Any:
        return torch.unique_consecutive(self, *args, **kwargs)

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        return torch.nonzero(self, as_tuple=as_tuple)

    def stft(self, *args: Any, **kwargs: Any) -> Tensor:
        return torch.stft(self, *args, **kwargs)

    def to_sparse_coo(self) -> Tensor:
        return self.to_sparse()

    def cuda(
        self, device: Any = None, non_blocking: bool = False, memory_format: Any = None
    ) -> Tensor:
        target = "cuda" if device is None else device
        return self.to(target, non_blocking=non_blocking, memory_format=memory_format)

    def cpu(self, memory_format: Any = None) -> Tensor:
        return self.to("cpu", memory_format=memory_format)

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.device, other.dtype)

    def type(self, dtype: Any = None, non_blocking: bool = False) -> Any:
        if dtype is None:
            for name, candidate in _TYPE_NAMES.items():
                if candidate == self.dtype:
                    place = ("cuda." if self.is_cuda else "") + (
                        "sparse." if self.is_sparse else ""
                    )
                    return f"torch.{place}{name}"
            raise TypeError(f"{self.dtype} has no tensor type name")
        if isinstance(dtype, _native.dtype):
            return self.to(dtype)
        if dtype is Tensor:
            return self.to("cpu", _native.get_default_dtype(), non_blocking)
        if not isinstance(dtype, str):
            return self.to("cuda" if dtype.is_cuda else "cpu", dtype.dtype, non_blocking)
        name = dtype.split(".")[-1]
        if name not in _TYPE_NAMES:
            raise ValueError(f"invalid type: '{dtype}'")
        return self.to("cuda" if ".cuda." in dtype else "cpu", _TYPE_NAMES[name], non_blocking)

    def half(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.float16, memory_format=memory_format)

    def bfloat16(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.bfloat16, memory_format=memory_format)

    def double(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.float64, memory_format=memory_format)

    def cfloat(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.complex64, memory_format=memory_format)

    def cdouble(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.complex128, memory_format=memory_format)

    def long(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.int64, memory_format=memory_format)

    def short(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.int16, memory_format=memory_format)

    def char(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.int8, memory_format=memory_format)

    def byte(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.uint8, memory_format=memory_format)

    # These come last because they hide the builtins from later annotations.
    def float(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.float32, memory_format=memory_format)

    def int(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.int32, memory_format=memory_format)

    def bool(self, memory_format: Any = None) -> Tensor:
        return self.to(_native.bool, memory_format=memory_format)
