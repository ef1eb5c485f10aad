"""Functions that pad, resample or rearrange."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import _aten
from torch._tensor import Tensor
from torch.nn._sizes import _ntuple
from torch.nn.functional._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
)

if TYPE_CHECKING:
    from _native import Ints

pad = _aten.pad
pixel_shuffle = _aten.pixel_shuffle
pixel_unshuffle = _aten.pixel_unshuffle
channel_shuffle = _aten.channel_shuffle

# By mode and number of spatial dimensions.
_RESAMPLERS = {
    ("nearest", 1): _aten.upsample_nearest1d,
    ("nearest", 2): _aten.upsample_nearest2d,
    ("nearest", 3): _aten.upsample_nearest3d,
    ("nearest-exact", 1): _aten._upsample_nearest_exact1d,
    ("nearest-exact", 2): _aten._upsample_nearest_exact2d,
    ("nearest-exact", 3): _aten._upsample_nearest_exact3d,
    ("area", 1): adaptive_avg_pool1d,
    ("area", 2): adaptive_avg_pool2d,
    ("area", 3): adaptive_avg_pool3d,
    ("linear", 1): _aten.upsample_linear1d,
    ("bilinear", 2): _aten.upsample_bilinear2d,
    ("bicubic", 2): _aten.upsample_bicubic2d,
    ("trilinear", 3): _aten.upsample_trilinear3d,
}
_ANTIALIASED = {
    ("bilinear", 2): _aten._upsample_bilinear2d_aa,
    ("bicubic", 2): _aten._upsample_bicubic2d_aa,
}
_GRID_MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
_GRID_PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    dims = input.dim() - 2
    resample = (_ANTIALIASED if antialias else _RESAMPLERS).get((mode, dims))
    if resample is None:
        extra = " with antialias" if antialias else ""
        raise NotImplementedError(
            f"interpolate has no mode '{mode}'{extra} for a {input.dim()}D input"
        )
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate takes either size or scale_factor")
    given = _ntuple(scale_factor if size is None else size, dims)
    if len(given) != dims:
        raise ValueError(f"{given} does not fit an input with {dims} spatial dimensions")
    scales = None
    if size is not None:
        size = [int(length) for length in given]
    elif recompute_scale_factor or mode == "area":
        size = [int(length * scale) for length, scale in zip(input.shape[2:], given)]
    else:
        scales = [float(scale) for scale in given]
    if mode not in ("nearest", "nearest-exact", "area"):
        return resample(input, size, bool(align_corners), scales)
    if align_corners is not None:
        raise ValueError(f"align_corners has no meaning in mode '{mode}'")
    return resample(input, size) if mode == "area" else resample(input, size, scales)


upsample = interpolate


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    if mode not in _GRID_MODES or padding_mode not in _GRID_PADDINGS:
        raise ValueError(
            f"mode must be in {list(_GRID_MODES)}, and padding_mode in {list(_GRID_PADDINGS)}"
        )
    return _aten.grid_sampler(
        input, grid, _GRID_MODES[mode], _GRID_PADDINGS[padding_mode], bool(align_corners)
    )


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    return _aten.affine_grid_generator(theta, size, bool(align_corners))


def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    return _aten.im2col(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    return _aten.col2im(input, output_size, kernel_size, dilation, padding, stride)
