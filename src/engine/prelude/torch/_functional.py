"""Functions of `torch` whose Python spelling differs from their ATen schema."""

from __future__ import annotations

import math as _math
from collections.abc import Sequence
from typing import Any

import _aten
import _native
from torch._tensor import Tensor

_CDIST_MODES = {
    "use_mm_for_euclid_dist_if_necessary": None,
    "use_mm_for_euclid_dist": 1,
    "donot_use_mm_for_euclid_dist": 2,
}

spmm = _aten.mm


def _unpacked(args: Sequence[Any]) -> Sequence[Any]:
    """The tensors of a call that takes them either one by one or as a list."""
    return args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args


def numel(input: Tensor) -> int:
    return input.numel()


def norm(
    input: Tensor,
    p: Any = "fro",
    dim: Any = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: Any = None,
) -> Tensor:
    dims = [dim] if isinstance(dim, int) else dim
    options = {} if out is None else {"out": out}
    if dtype is not None:
        options["dtype"] = dtype
    if p is None or p == "fro":
        p = 2
    if isinstance(p, str):
        return _aten.linalg_matrix_norm(
            input, p, dims or list(range(input.dim())), keepdim, **options
        )
    # The two operators save different tensors for backward, so use the one that PyTorch does.
    if _native.version_info >= (2, 0) and input.layout == _native.strided:
        return _aten.linalg_vector_norm(input, p, dims, keepdim, **options)
    return _aten.norm(input, p, dims or list(range(input.dim())), keepdim, **options)


def _requested(parts: Sequence[Tensor], inverse: bool, counts: bool) -> Any:
    if not inverse and not counts:
        return parts[0]
    return tuple([part for part, wanted in zip(parts, (True, inverse, counts)) if wanted])


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    if dim is None:
        parts = _aten._unique2(input, sorted, return_inverse, return_counts)
    else:
        parts = _aten.unique_dim(input, dim, sorted, return_inverse, return_counts)
    return _requested(parts, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    parts = _aten.unique_consecutive(input, return_inverse, return_counts, dim)
    return _requested(parts, return_inverse, return_counts)


def nonzero(input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False) -> Any:
    if as_tuple and out is not None:
        raise TypeError("nonzero accepts out= or as_tuple=True, not both")
    return _aten.nonzero_numpy(input) if as_tuple else _aten.nonzero(input, out=out)


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    return tensor.split(split_size_or_sections, dim)


def einsum(equation: str, *operands: Any) -> Tensor:
    if not isinstance(equation, str):
        raise NotImplementedError("the libtorch engine needs einsum's equation as a string")
    return _aten.einsum(equation, _unpacked(operands))


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    return _aten.meshgrid(_unpacked(tensors), indexing=indexing or "ij")


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.dim(), b.dim()):
            raise RuntimeError(f"tensordot cannot contract {dims} dimensions of these tensors")
        dims = (list(range(-dims, 0)), list(range(dims)))
    return _aten.tensordot(a, b, dims[0], dims[1], out=out)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    if compute_mode not in _CDIST_MODES:
        raise ValueError(f"compute_mode must be one of {list(_CDIST_MODES)}, got '{compute_mode}'")
    return _aten.cdist(x1, x2, p, _CDIST_MODES[compute_mode])


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    # Passing every argument selects the overload that centres.
    return _aten.stft(
        input,
        n_fft,
        hop_length,
        win_length,
        window,
        center,
        pad_mode,
        normalized,
        onesided,
        return_complex,
    )


def atleast_1d(*tensors: Any) -> Any:
    return _aten.atleast_1d(tensors[0] if len(tensors) == 1 else tensors)


def atleast_2d(*tensors: Any) -> Any:
    return _aten.atleast_2d(tensors[0] if len(tensors) == 1 else tensors)


def atleast_3d(*tensors: Any) -> Any:
    return _aten.atleast_3d(tensors[0] if len(tensors) == 1 else tensors)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    return _aten.broadcast_tensors(tensors)


def broadcast_shapes(*shapes: Any) -> _native.Size:
    result: list[int] = []
    for shape in shapes:
        sizes = [shape] if isinstance(shape, int) else list(shape)
        result = [1] * (len(sizes) - len(result)) + result
        for dim in range(-len(sizes), 0):
            if result[dim] == 1:
                result[dim] = sizes[dim]
            elif sizes[dim] not in (1, result[dim]):
                raise RuntimeError(f"the shapes {shapes} cannot be broadcast together")
    return _native.Size(result)


def block_diag(*tensors: Tensor) -> Tensor:
    return _aten.block_diag(tensors)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    return _aten.cartesian_prod(tensors)


def chain_matmul(*matrices: Tensor) -> Tensor:
    return _aten.chain_matmul(matrices)


def unravel_index(indices: Tensor, shape: Any) -> tuple[Tensor, ...]:
    sizes = [shape] if isinstance(shape, int) else list(shape)
    strides = [_math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]
    steps = indices.unsqueeze(-1) // _native.tensor(strides, device=indices.device)
    return (steps % _native.tensor(sizes, device=indices.device)).unbind(-1)
