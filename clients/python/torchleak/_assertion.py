"""Finds one call of `assert_no_leak` again, in a copy of its test or its script."""

from __future__ import annotations

import os
import sys
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from . import _copy, _measure, _origin

# Of the running test, or of the script. By test, file and line.
calls: Counter[tuple[str | None, str, int]] = Counter()


def check(function: Callable[[], object], flags: list[str], caller: FrameType) -> None:
    __tracebackhide__ = True
    if _measure.is_repeating:
        # It is being measured, as a part of what is repeated.
        return _measure.call(function)
    item = getattr(sys.modules.get(f"{__package__}._pytest"), "running", None)
    test = None if item else _unittest_around(caller)
    place = (test, caller.f_code.co_filename, caller.f_lineno)
    calls[place] += 1
    assertion = [*place, calls[place]]
    name = getattr(function, "__name__", "<")
    name = caller.f_code.co_name.strip("<>") if name.startswith("<") else name

    if _origin.JOB and _copy.job().get("assertion") != assertion:
        return _measure.call(function)
    if _measure.service() and not (item and hasattr(item.config, "workerinput")):
        answer = _measure.test(function, name, flags, {})
        return _copy.finish(answer) if _origin.JOB else _measure.require_clean(answer)
    if item:
        from . import _pytest_copy

        _measure.call(function)
        answer = _pytest_copy.run(item, assertion)
    else:
        arguments = _arguments_of_script()
        _measure.call(function)
        answer = _copy.run(arguments, _origin.FOLDER, {"assertion": assertion})
    return _measure.require_clean(answer)


def _arguments_of_script() -> list[str]:
    __tracebackhide__ = True
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        from . import _notebook

        raise RuntimeError(_notebook.how_to_start())
    if "PYTEST_CURRENT_TEST" in os.environ and "_pytest" in sys.modules:
        raise RuntimeError("torchleak's plugin is not loaded; give pytest `-p torchleak._pytest`")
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
    wanted = (_copy.job().get("assertion") or [None])[0]
    if wanted:
        import unittest

        run = unittest.TestCase.run

        def run_if_wanted(test: unittest.TestCase, result: Any = None) -> Any:
            return run(test, result) if test.id() == wanted else result

        unittest.TestCase.run = run_if_wanted  # type: ignore[method-assign, assignment]
