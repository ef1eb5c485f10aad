"""Table lookups."""

from __future__ import annotations

import _aten
from torch._tensor import Tensor

_BAG_MODES = {"sum": 0, "mean": 1, "max": 2}

one_hot = _aten.one_hot


def _padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx {padding_idx} is outside a table of {rows} rows")
    return padding_idx % rows


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    row = -1 if padding_idx is None else _padding_row(padding_idx, weight.size(0))
    if max_norm is not None:
        input = input.contiguous()
        _aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return _aten.embedding(weight, input, row, scale_grad_by_freq, sparse)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    if mode not in _BAG_MODES:
        raise ValueError(f"mode must be one of {list(_BAG_MODES)}, got '{mode}'")
    if input.dim() != (2 if offsets is None else 1):
        raise ValueError("embedding_bag takes a 2D input, or a 1D input with offsets")
    if offsets is None:
        offsets = _aten.arange(
            0, input.numel(), input.size(1), dtype=input.dtype, device=input.device
        )
        input, include_last_offset = input.reshape(-1), False
        if per_sample_weights is not None:
            per_sample_weights = per_sample_weights.reshape(-1)
    if max_norm is not None:
        _aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return _aten.embedding_bag(
        weight,
        input,
        offsets,
        scale_grad_by_freq,
        _BAG_MODES[mode],
        sparse,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    )[0]
