"""The probe for the torch that this process has imported, `c/injected/probe.cpp`."""

from __future__ import annotations

import ctypes
import json
import os
from typing import Any


class Probe:
    def __init__(self, path: str) -> None:
        # Its calls release the GIL, which autograd and a tensor's destructor may want.
        library = ctypes.CDLL(path, os.RTLD_LAZY | os.RTLD_GLOBAL)
        self._call = library.tl_call_by_name
        self._call.restype, self._call.argtypes = ctypes.c_char_p, [ctypes.c_char_p, ctypes.c_int64]

    def call(self, function: str, argument: int = 0) -> Any:
        answer = self._call(function.encode(), argument)
        if answer.startswith(b"!"):
            raise RuntimeError(answer[1:].decode(errors="replace"))
        return None if answer == b"null" else json.loads(answer, strict=False)
