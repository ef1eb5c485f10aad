"""Tells the counter which code is the user's, and which line each of its instructions is on."""

from __future__ import annotations

import array
import dis
import sys
from types import CodeType
from typing import Callable

from . import layout
from .counter import native

# The counter knows a code object by its address, which must never pass to another.
_registered: list[CodeType] = []


def follow() -> None:
    """From here on, allocations go to the innermost registered line."""
    # Neither our own work nor an import is the program's growth.
    for code in sys.modules[__package__].codes:
        register(code, 0, None)
    register(sys.modules["_frozen_importlib"]._find_and_load.__code__, 0, None)
    fields = array.array("i", layout.measure())
    native.tl_follow_frames(fields.buffer_info()[0])


def register(
    code: CodeType,
    file: int,
    line_in_file: Callable[[int], int] | None = int,
    is_launcher: bool = False,
) -> None:
    lines = array.array("i")
    if line_in_file:
        starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for offset in range(0, len(code.co_code), 2):
            line = starts.get(offset) or line
            lines.append(line_in_file(line))
    if native.tl_register_code(id(code), file, *lines.buffer_info(), is_launcher):
        _registered.append(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                register(constant, file, line_in_file, is_launcher)
