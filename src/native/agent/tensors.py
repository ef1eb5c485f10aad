"""Lets the counter see into any version of torch without its headers, by a tensor that it knows."""

from __future__ import annotations

import array
import os
from typing import Any

from .counter import native
from .layout import WORD, words_at

# No other field of the sample holds the number of its elements, or of its storage's bytes.
SIZES, STRIDES, ELEMENTS, BYTES = (3, 1237), (4096, 1), 3 * 1237, 2 * (2 * 4096 + 1237)
INT16 = 2
TENSOR_WORDS, STORAGE_WORDS = 32, 8


def follow(torch: Any) -> bool:
    """False where libtorch has an allocator built in, so that malloc sees no tensors."""
    native.tl_find_tensor_allocator()
    sample = torch.empty_strided(SIZES, STRIDES, dtype=torch.int16, device="cpu")
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    try:
        fields = array.array("q", _measure(memory, sample._cdata, sample.data_ptr()))
    finally:
        os.close(memory)
    if fields:
        native.tl_know_tensors(fields.buffer_info()[0])
    return bool(native.tl_has_seen_tensors())


def _measure(memory: int, address: int, data: int) -> list[int]:
    """The fields of `struct tensor_layout`, or none if the layout is unknown."""
    tensor = words_at(memory, address, TENSOR_WORDS)
    if ELEMENTS not in tensor[:-1] or tensor[tensor.index(ELEMENTS) + 1] & 0xFFFF != INT16:
        return []
    for at, word in enumerate(tensor):
        storage = words_at(memory, word, STORAGE_WORDS)
        if data in storage and BYTES in storage:
            places = [tensor.index(ELEMENTS), at, storage.index(data), storage.index(BYTES)]
            return [tensor[0], *(WORD * place for place in places)]
    return []
