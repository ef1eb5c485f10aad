"""Loads this folder as the package `_torchleak`, without putting it on `sys.path`.

Run as a script, it is a worker of the python engine. Otherwise `startup.h` runs it, for `watch`.
"""

import os
import sys


def load(part: str) -> None:
    folder = os.path.dirname(__file__)
    package = type(sys)("_torchleak")
    package.__path__ = [folder]
    sys.modules["_torchleak"] = package
    # The program's own `json.py` or `queue.py` must not stand in for the standard library's.
    is_safe = getattr(sys.flags, "safe_path", sys.flags.isolated)
    first = [] if is_safe or "site" not in sys.modules else [sys.path.pop(0)]
    try:
        __import__(f"_torchleak.{part}")
    finally:
        sys.path[:0] = [path for path in first if path != folder]
    sys.modules[f"_torchleak.{part}"].start()


if globals().get("__name__") == "__main__":
    load("worker")
else:
    try:
        load("watch")
    except Exception as error:
        print(f"torchleak: the Python agent did not start: {error!r}", file=sys.stderr)
