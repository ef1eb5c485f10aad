"""Keeps Python's lists of dead tuples from looking like a leak.

Python keeps up to 2,000 of each length for reuse, and a training framework adds to them for
thousands of iterations, at over a kilobyte each. Only a full collection empties them, which is not
ours to ask of a program. So they are kept full, with tuples that nobody is charged for.
"""

from __future__ import annotations

import gc
import sys

MAX_TUPLE_LENGTH = 20
MAX_KEPT = 2000
OLDEST_GENERATION = 2

_modules_when_filled = 0


def keep_full() -> None:
    top_up()
    gc.callbacks.append(_after_collection)


def top_up() -> None:
    """An import takes tuples for its constants."""
    global _modules_when_filled
    if _modules_when_filled != len(sys.modules):
        _modules_when_filled = len(sys.modules)
        _fill()


def _after_collection(phase: str, facts: dict[str, int]) -> None:
    if phase == "stop" and facts["generation"] == OLDEST_GENERATION:
        _fill()


def _fill() -> None:
    was_enabled = gc.isenabled()
    gc.disable()
    for length in range(1, MAX_TUPLE_LENGTH + 1):
        list(map(tuple, [[None] * length] * MAX_KEPT))
    if was_enabled:
        gc.enable()
