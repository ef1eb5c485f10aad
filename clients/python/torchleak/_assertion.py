"""Finds one call of `assert_no_leak` again, in a copy of its test or its script."""

from __future__ import annotations

import json
import os
import sys
import threading
import warnings
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from . import _confine, _copy, _measure, _origin

IN_PLACE = "To measure it in place, put `torchleak watch --on-request --` before your command."
# Of the running test, or of the script.
calls: Counter[tuple[object, ...]] = Counter()


def check(function: Callable[[], object], flags: list[str], caller: FrameType) -> None:
    __tracebackhide__ = True
    if _measure.is_repeating:
        _measure.has_inner_assertion = True
        return _measure.call(function)
    item = getattr(sys.modules.get(f"{__package__}._pytest"), "running", None)
    test = None if item else _unittest_around(caller)
    name, code = getattr(function, "__name__", "<"), getattr(function, "__code__", None)
    place = (test, caller.f_code.co_filename, caller.f_lineno, name, code and code.co_firstlineno)
    calls[place] += 1
    key = json.dumps([*place, calls[place]])

    if _origin.job.get("wanted", key) != key:
        return _measure.call(function)
    if answer := _origin.job.get("known", {}).get(key):
        _measure.call(function)
    elif _measure.is_in_place(item):
        name = caller.f_code.co_name.strip("<>") if name.startswith("<") else name
        answer = _measure.test(function, name, flags, {})
        _copy.save(key, answer)
        if "wanted" in _origin.job:
            # The rest of a script must not happen twice.
            (sys.exit if threading.current_thread() is threading.main_thread() else os._exit)(0)
    else:
        answer = _from_copy(function, item, key)
    return _measure.require_clean(answer)


def _from_copy(function: Callable[[], object], item: Any, key: str) -> _measure.Answer:
    __tracebackhide__ = True
    parent = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)()
    if parent or os.getpid() != _origin.PROCESS:
        raise RuntimeError(
            "a worker process cannot be told from the others in a second run, so it cannot be "
            "measured. Call `torchleak.step()` in it, and use `torchleak watch`"
        )
    if item:
        from . import _pytest_copy

        _measure.call(function)
        return _pytest_copy.answer(item, key)
    arguments, confined = _arguments_of_script(), _confine.version() > 0
    _measure.call(function)
    if not confined:
        warnings.warn(
            f"This script runs again, and may write its files again. {IN_PLACE}", stacklevel=4
        )
    answers = _copy.run(arguments, _origin.FOLDER, {"wanted": key}, confined)
    hint = f"That run may not change your files. {IN_PLACE}" if confined else IN_PLACE
    return answers.get(key) or _measure.no_answer(f"{answers[_copy.FAILURE]['text']}\n{hint}")


def _arguments_of_script() -> list[str]:
    __tracebackhide__ = True
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        from . import _notebook

        raise RuntimeError(_notebook.how_to_start())
    if "PYTEST_CURRENT_TEST" in os.environ and "_pytest" in sys.modules:
        raise RuntimeError("torchleak's plugin is not loaded; give pytest `-p torchleak`")
    if sys.argv[0] in ("", "-") or hasattr(sys, "ps1"):
        raise RuntimeError(
            "what was typed or piped into Python cannot be run again, so it cannot be measured. "
            "Start Python with `torchleak watch --on-request -- python`"
        )
    # A program may have renamed its process.
    words = getattr(sys, "orig_argv", None)
    return (words or os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1])[1:]


def _unittest_around(frame: FrameType | None) -> str | None:
    case = getattr(sys.modules.get("unittest"), "TestCase", None)
    while frame and case:
        if frame.f_code.co_name == "run" and isinstance(frame.f_locals.get("self"), case):
            return frame.f_locals["self"].id()
        frame = frame.f_back
    return None


def skip_other_tests() -> None:
    """In the copy of a run of unittest."""
    wanted = json.loads(_origin.job.get("wanted", "[null]"))[0]
    if wanted:
        import unittest

        run = unittest.TestCase.run

        def run_if_wanted(test: unittest.TestCase, result: Any = None) -> Any:
            return run(test, result) if test.id() == wanted else result

        unittest.TestCase.run = run_if_wanted  # type: ignore[method-assign, assignment]
