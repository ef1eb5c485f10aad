"""Runs a command that can change files only below some folders, through Linux's Landlock.

_confine.py FOLDERS_AS_JSON COMMAND...
"""

import ctypes
import json
import os
import struct
import sys

# The same on every processor.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
SET_NO_NEW_PRIVILEGES = 38
# Writing, removing and making files; from version 2 moving them, and from 3 truncating them.
CHANGES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}

libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    """Negative where there is no Landlock."""
    return libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock refused")
    return result


if __name__ == "__main__":
    changes = CHANGES[min(version(), max(CHANGES))]
    rules = _checked(libc.syscall(CREATE_RULESET, struct.pack("Q", changes), ctypes.c_size_t(8), 0))
    for folder in filter(os.path.isdir, json.loads(sys.argv[1])):
        rule = struct.pack("=Qi", changes, os.open(folder, os.O_PATH))
        _checked(libc.syscall(ADD_RULE, rules, PATH_BENEATH, rule, 0))
    _checked(libc.prctl(SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(libc.syscall(RESTRICT_SELF, rules, 0))
    os.execv(sys.argv[2], sys.argv[2:])
