"""Describes what a step has computed. Both engines run this, so it keeps to the subset.

A row is a `Seen` in `native/messages.rs`, as a list.
"""

from __future__ import annotations

import math
from typing import Any

import torch

# A list that a step appends to may be very long.
_MAX_PARTS = 16
_MAX_NAMED_PARTS = 1024
# JSON has no infinity. A block's sum must not overflow either.
_LARGEST = 1e290
# The prelude declares only those operators that it changes.
_ATEN: Any = torch


def describe(name: str, value: Any, blocks: int) -> list[Any]:
    """With `blocks` above 0 it is a named output, whose values are kept in that many blocks."""
    rows, pending = [], [(name, value)]
    room = _MAX_NAMED_PARTS if blocks else _MAX_PARTS
    while pending and room > 0:
        path, part = pending.pop(0)
        room -= 1
        if isinstance(part, dict):
            pending += [(f"{path}[{key!r}]", part[key]) for key in list(part)[:room]]
        elif isinstance(part, (list, tuple)) and not (blocks and _are_numbers(part)):
            pending += [(f"{path}[{at}]", part[at]) for at in range(min(len(part), room))]
        elif isinstance(part, torch.Tensor):
            rows.append(_row(path, str(part.dtype).replace("torch.", ""), part.detach(), blocks))
        elif isinstance(part, float) or (blocks and isinstance(part, (int, list, tuple))):
            numbers = torch.tensor(part, dtype=torch.float64, device="cpu")
            rows.append(_row(path, "list" if numbers.dim() else "number", numbers, blocks))
        elif blocks and (part is None or isinstance(part, str)):
            rows.append([path, repr(part), [], False, False, 1, []])
        elif hasattr(type(part), "__array_interface__") and part.dtype.kind in "bifc":
            rows.append(_row(path, f"numpy {part.dtype}", torch.tensor(part.copy()), blocks))
    return rows


def _are_numbers(items: Any) -> bool:
    return len(items) > 0 and all(isinstance(item, (int, float)) for item in items)


def _row(path: str, dtype: str, tensor: Any, blocks: int) -> list[Any]:
    shape = list(tensor.shape)
    if tensor.layout != torch.strided:
        is_coo = tensor.layout == torch.sparse_coo
        tensor = tensor.to_dense() if blocks else tensor._values() if is_coo else tensor.values()
    if tensor.is_complex():
        tensor = _ATEN.view_as_real(tensor.resolve_conj())
    # A sum needs no second tensor of the same size.
    may_have = tensor.is_floating_point() and not math.isfinite(tensor.sum().item())
    has_nan = may_have and bool(tensor.isnan().any().item())
    has_infinity = may_have and bool(tensor.isinf().any().item())
    block, numbers = _values(tensor, blocks) if blocks else (1, [])
    return [path, dtype, shape, has_nan, has_infinity, block, numbers]


def _values(tensor: Any, blocks: int) -> tuple[int, list[float]]:
    flat = (
        tensor.double().reshape(-1).nan_to_num(0.0, _LARGEST, -_LARGEST).clamp(-_LARGEST, _LARGEST)
    )
    if flat.numel() <= blocks:
        return 1, flat.tolist()
    block = math.ceil(flat.numel() / blocks)
    rows = _ATEN.cat([flat, flat[-1:].expand(-flat.numel() % block)]).reshape(-1, block)
    return block, _ATEN.stack([rows.amin(1), rows.amax(1), rows.mean(1)], 1).reshape(-1).tolist()
