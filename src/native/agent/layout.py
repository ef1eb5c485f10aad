"""Measures where this interpreter keeps its frames, for `c/injected/frames.h`.

Every Python release moves them, and a user's machine seldom has its headers. So this looks at
frames whose contents it knows, and takes the offsets that fit all of them. It reads through
/proc, where a bad address is an error and not a crash.
"""

from __future__ import annotations

import ctypes
import os
import sys
from types import CodeType, FrameType
from typing import Iterator

WORD = 8
FRAME_WORDS = 16
# Before 3.11 a frame has its stack of blocks before its variables.
WORDS_TO_VARIABLES = 64
STATE_WORDS = 32
# From 3.14 a reference may carry flags in its low bits.
TAG_BITS = 7
# Offsets can be measured, but not what the counter assumes about the lifetime of frames and the
# layout of types and of the collector. `tests/layouts.py` checks that for one Python at a time.
VERIFIED = ((3, 8), (3, 15))


def is_verified() -> bool:
    return VERIFIED[0] <= sys.version_info[:2] <= VERIFIED[1]


def words_at(memory: int, address: int, count: int = FRAME_WORDS) -> list[int]:
    try:
        return memoryview(os.pread(memory, WORD * count, address)).cast("Q").tolist()
    except (OSError, OverflowError, TypeError):
        return []


def offset_of(number: int, owner: object) -> int:
    """Of the word in an object that holds this number. 0 if there is none."""
    words = memoryview(ctypes.string_at(id(owner), type(owner).__basicsize__)).cast("Q").tolist()
    return WORD * words.index(number) if number in words else 0


def measure() -> list[int]:
    """The fields of `struct frame_layout`."""
    if not is_verified():
        raise RuntimeError("torchleak has not been checked against this version")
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
                # `callers` is this frame's second variable.
                words = words_at(memory, frames[0], WORDS_TO_VARIABLES)
                variables = [word & ~TAG_BITS for word in words].index(id(callers)) - 1
                is_own_frame = frames[1] == id(callers[1])
                data = 0 if is_own_frame else words_at(memory, id(callers[1])).index(frames[1])
                fields = [WORD * variables, WORD * data, *_name_fields(memory)]
                return [first, second, previous, code, *instruction, *fields]
    raise RuntimeError("its frames have an unknown layout")


def _chains(memory: int, innermost: int, codes: list[int]) -> Iterator[tuple[int, int, list[int]]]:
    """The offsets of the link and the code under which frames with these codes follow."""
    fields = words_at(memory, innermost)
    for code in (at for at, word in enumerate(fields) if word & ~TAG_BITS == codes[0]):
        for previous in range(len(fields)):
            frames, words = [innermost], fields
            for expected in codes[1:]:
                frames.append(words[previous])
                words = words_at(memory, frames[-1])
                if len(words) < FRAME_WORDS or words[code] & ~TAG_BITS != expected:
                    break
            else:
                yield WORD * previous, WORD * code, frames


def _instruction_fields(
    memory: int, addresses: list[int], frames: list[FrameType]
) -> Iterator[tuple[int, int, int]]:
    contents = [words_at(memory, address) for address in addresses]
    for at in range(FRAME_WORDS):
        pairs = [(words[at], frame) for words, frame in zip(contents, frames)]
        bases = {word - id(frame.f_code) - frame.f_lasti for word, frame in pairs}
        if len(bases) == 1 and 0 < min(bases) < 1024:
            yield WORD * at, min(bases), 1
        for scale in (1, 2):
            if all((word & 0xFFFFFFFF) * scale == frame.f_lasti for word, frame in pairs):
                yield WORD * at, 0, scale


def _code_with_each_kind_of_variable(free: object = None) -> CodeType:
    def function(plain: object) -> object:
        cell = plain
        return lambda: (cell, free)

    return function.__code__


def _name_fields(memory: int) -> list[int]:
    """From 3.11 one tuple names all of a frame's variables. Before, each kind has its own."""
    code = _code_with_each_kind_of_variable()
    kinds = [code.co_varnames, code.co_cellvars, code.co_freevars]
    offsets = {}
    for at, word in enumerate(words_at(memory, id(code), type(code).__basicsize__ // WORD)):
        head, fields = object.__basicsize__ // WORD, words_at(memory, word)
        if len(fields) == FRAME_WORDS and fields[head - 1] == id(tuple):
            offsets[tuple(fields[tuple.__basicsize__ // WORD :][: fields[head]])] = WORD * at
    whole = offsets.get(tuple(id(name) for names in kinds for name in names))
    return [whole, 0, 0] if whole else [offsets[tuple(map(id, names))] for names in kinds]
