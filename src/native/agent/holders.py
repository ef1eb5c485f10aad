"""The python engine's way into the search for holders, `c/injected/search/`."""

from __future__ import annotations

import ctypes
import json
import os
from typing import Any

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
