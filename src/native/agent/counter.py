"""The injected malloc counter, `c/injected/`, which this process has preloaded."""

from __future__ import annotations

import array
import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint16
from ctypes import c_void_p as address
from ctypes import py_object as python_object
from typing import Any, Callable, NamedTuple

LAYERS = ("tensor", "heap", "device_tensor")
TENSOR, HEAP, DEVICE_TENSOR = range(3)
NO_LINE = 1
COUNTS_TENSORS, MISSES_OBJECTS = 4, 16
SEND_IF_DUE, SEND_NOW, SEND_LATER = range(3)


class Growth(NamedTuple):
    """What one site gained in one layer."""

    site: int
    layer: int
    bytes: int
    rate: float

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Growth:
        layer = LAYERS.index(fields["layer"])
        return Growth(fields["site"], layer, fields["bytes"], fields["bytes_per_iteration"])

    def to_json(self) -> dict[str, Any]:
        layer, rate = LAYERS[self.layer], self.rate
        return {"site": self.site, "layer": layer, "bytes": self.bytes, "bytes_per_iteration": rate}


class SiteName(ctypes.Structure):
    _fields_ = [("file", c_int64), ("line", c_int32), ("op", c_uint16), ("role", c_uint16)]


# These calls keep the GIL, which is all the locking that most of them have.
native = ctypes.PyDLL(None)

SIGNATURES: dict[str, list[Any]] = {
    "tl_announce": [None, c_int64],
    "tl_read": [None, address],
    "tl_read_sites": [None, address, c_int],
    "tl_follow_frames": [None, address],
    "tl_name_site": [c_int, c_int64, c_int32, c_char_p],
    "tl_site_name": [POINTER(SiteName), c_uint16],
    "tl_operator_name": [c_char_p, c_uint16],
    "tl_register_code": [c_int, address, c_int64, address, c_size_t, c_int],
    "tl_counts_objects": [c_int, python_object],
    "tl_trim_heap": [c_int64],
    "tl_end_step": [None, c_double, c_int],
    "tl_ticker": [python_object],
    "tl_untraced": [python_object, python_object],
    "tl_keep_free_lists_full": [python_object] * 4,
    "tl_allow_searches": [None, python_object],
    "tl_know_capacities": [None, c_int64, c_int64],
    "tl_begin_trial": [c_int64, c_int],
    "tl_weigh_holders": [c_int, address, c_int, address, c_char_p, c_int],
    "tl_are_sites_due": [c_int, c_int64],
    "tl_open_ring": [c_int, c_char_p],
    "tl_listen": [None, address, address, c_char_p],
    "tl_take_peak": [c_int64],
    "tl_know_tensors": [None, address],
    "tl_give_gpu_figures": [None, *[c_int64] * 5],
    "tl_start_over": [None, address],
    "tl_repeats_left": [c_int64],
}


def attach() -> None:
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(native, name)
        function.restype, function.argtypes = result, arguments


def misses_objects() -> bool:
    """Whether Python's objects come from a pool that the counter cannot see into."""
    allocator = "" if sys.flags.ignore_environment else os.getenv("PYTHONMALLOC", "")
    return not native.tl_counts_objects(bytearray()) and not allocator.startswith("malloc")


def read() -> list[int]:
    """The live bytes of each layer."""
    return _filled(len(LAYERS), native.tl_read)


def read_sites() -> dict[tuple[int, int], int]:
    """By site and layer, where it is not 0."""
    count = native.tl_site_count()
    live = _filled(count * len(LAYERS), lambda out: native.tl_read_sites(out, count))
    return {divmod(at, len(LAYERS)): size for at, size in enumerate(live) if size}


def _filled(length: int, fill: Callable[[int], None]) -> list[int]:
    """ctypes' own arrays would each leave a class behind as garbage."""
    numbers = array.array("q", [0]) * length
    fill(numbers.buffer_info()[0])
    return numbers.tolist()


def name_of(site: int) -> SiteName:
    return native.tl_site_name(site).contents


def clear_type_cache() -> None:
    """It keeps up to 4,096 method names alive, and takes thousands of iterations to fill."""
    native.PyType_ClearCache()
