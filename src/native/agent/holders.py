"""The way into the search for holders, `c/injected/search/`."""

from __future__ import annotations

import ctypes
import json
import os
from collections import deque
from functools import lru_cache
from typing import Any

from . import layout
from .counter import Growth, native

BOUNDS = ("min_share", "min_iterations", "share_to_descend", "explained_share", "max_branches")
MAX_SITES = 1024


class NativeGrowth(ctypes.Structure):
    _fields_ = [
        ("site", ctypes.c_uint32),
        ("layer", ctypes.c_uint32),
        ("bytes", ctypes.c_int64),
        ("rate", ctypes.c_double),
    ]


def allow_searches(users_files: dict[str, int]) -> None:
    native.tl_allow_searches(users_files)
    # No other field of these objects holds such a number.
    size = 0x7A5C3
    samples: tuple[object, ...] = (deque(maxlen=size), lru_cache(size)(abs))
    native.tl_know_capacities(*(layout.offset_of(size, sample) for sample in samples))


def weigh(growth: list[Growth], bounds: dict[str, float], driver_path: str) -> Any:
    """Returns `HolderWeights`, or None if the search failed. It ends if `driver_path` goes."""
    growth = growth[:MAX_SITES]
    sites = (NativeGrowth * len(growth))(*(NativeGrowth(*site) for site in growth))
    limits = (ctypes.c_double * len(BOUNDS))(*(bounds.get(name, 0) for name in BOUNDS))
    reading, writing = os.pipe()
    native.tl_weigh_holders(sites, len(sites), limits, os.fsencode(driver_path), writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        text = pipe.read()
    return json.loads(text) if text else None
