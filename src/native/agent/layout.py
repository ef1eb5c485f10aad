"""Measures where this interpreter keeps its frames, for `c/injected/frames.h`.

Every Python release moves them, and a user's machine seldom has its headers. So this looks at
frames whose contents it knows, and takes the offsets that fit all of them. It reads through
/proc, where a bad address is an error and not a crash.
"""

from __future__ import annotations

import ctypes
import os
import sys
from types import FrameType
from typing import Iterator

WORD = 8
FRAME_WORDS = 16
STATE_WORDS = 32
# From 3.14 a reference may carry flags in its low bits.
TAG_BITS = 7


def _words(memory: int, address: int) -> list[int]:
    try:
        return memoryview(os.pread(memory, WORD * FRAME_WORDS, address)).cast("Q").tolist()
    except (OSError, OverflowError, TypeError):
        return []


def measure() -> list[int]:
    """The fields of `struct frame_layout`."""
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    try:
        return _from_two_calls_down(memory, sys._getframe())
    finally:
        os.close(memory)


def _from_two_calls_down(memory: int, outer: FrameType) -> list[int]:
    return _search(memory, [outer, sys._getframe()])


def _search(memory: int, callers: list[FrameType]) -> list[int]:
    get_state = ctypes.PyDLL(None).PyThreadState_Get
    get_state.restype = ctypes.c_void_p
    # These reads call no Python function, so this frame is the innermost throughout.
    state = memoryview(os.pread(memory, WORD * STATE_WORDS, get_state())).cast("Q").tolist()
    paths, indirect = [], []
    for first, word in enumerate(state):
        paths.append((word, WORD * first, -1))
        try:
            behind = memoryview(os.pread(memory, WORD * 4, word)).cast("Q").tolist()
        except (OSError, OverflowError, TypeError):
            continue
        for second, inner in enumerate(behind):
            indirect.append((inner, WORD * first, WORD * second))

    codes = [id(_search.__code__), id(callers[1].f_code), id(callers[0].f_code)]
    for innermost, first, second in paths + indirect:
        for previous, code, frames in _chains(memory, innermost, codes):
            for instruction in _instruction_fields(memory, frames[:0:-1], callers):
                return [first, second, previous, code, *instruction]
    raise RuntimeError("its frames have an unknown layout")


def _chains(memory: int, innermost: int, codes: list[int]) -> Iterator[tuple[int, int, list[int]]]:
    """The offsets of the link and the code under which frames with these codes follow."""
    fields = _words(memory, innermost)
    for code in (at for at, word in enumerate(fields) if word & ~TAG_BITS == codes[0]):
        for previous in range(len(fields)):
            frames, words = [innermost], fields
            for expected in codes[1:]:
                frames.append(words[previous])
                words = _words(memory, frames[-1])
                if len(words) < FRAME_WORDS or words[code] & ~TAG_BITS != expected:
                    break
            else:
                yield WORD * previous, WORD * code, frames


def _instruction_fields(
    memory: int, addresses: list[int], frames: list[FrameType]
) -> Iterator[tuple[int, int, int]]:
    contents = [_words(memory, address) for address in addresses]
    for at in range(FRAME_WORDS):
        pairs = [(words[at], frame) for words, frame in zip(contents, frames)]
        bases = {word - id(frame.f_code) - frame.f_lasti for word, frame in pairs}
        if len(bases) == 1 and 0 < min(bases) < 1024:
            yield WORD * at, min(bases), 1
        for scale in (1, 2):
            if all((word & 0xFFFFFFFF) * scale == frame.f_lasti for word, frame in pairs):
                yield WORD * at, 0, scale
