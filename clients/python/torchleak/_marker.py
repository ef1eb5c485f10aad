"""Runs a test that is marked `no_leak`."""

from __future__ import annotations

import logging
import warnings
from typing import Any, Callable

import pytest

from . import _copy, _measure, _origin, _pytest_copy


class Failed(Exception):
    """A test of unittest's kind, which keeps its errors for pytest to find."""


def check(item: Any, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    marker = item.get_closest_marker("no_leak")
    try:
        flags = _measure.flags_for(*marker.args, **marker.kwargs)
    except TypeError:
        raise TypeError("`no_leak` takes only the keywords max_growth, max_peak, budget") from None

    if _copy.job().get("assertion"):
        return run()
    if _measure.service() and not hasattr(item.config, "workerinput"):
        try:
            answer = _measure.test(_step(item, run), item.name, flags, _variables(item))
        except Failed:
            return None
        if _origin.JOB:
            _copy.finish(answer)
    else:
        run()
        if getattr(item, "_excinfo", None):
            return None
        answer = _pytest_copy.run(item, None)
    if answer["exit"] != _measure.CLEAN:
        pytest.fail(_measure.message(answer), pytrace=False)
    return None


def _variables(item: Any) -> dict[str, object]:
    """pytest's own fixtures lead to everything."""
    fixtures = getattr(item, "funcargs", {}).items()
    own = {name: value for name, value in fixtures if "pytest" not in type(value).__module__}
    return {**own, "self": getattr(item, "instance", None)}


def _step(item: Any, run: Callable[[], None]) -> Callable[[], None]:
    """The test, without what pytest itself keeps of each run: output, logs, warnings, patches."""
    fixtures = getattr(item, "funcargs", {}).values()
    captures = [one.readouterr for one in fixtures if isinstance(one, pytest.CaptureFixture)]
    manager = item.config.pluginmanager.get_plugin("capturemanager")
    captures += [manager.read_global_capture] if manager else []
    handlers: list[Any] = logging.getLogger().handlers
    handlers = [one for one in handlers if type(one).__name__ == "LogCaptureHandler"]
    recorded = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    patches = [vars(one) for one in fixtures if isinstance(one, pytest.MonkeyPatch)]
    undo = [one.get(name, []) for one in patches for name in ("_setattr", "_setitem")]
    undo.append(item.user_properties)
    # What the first run has added to those is enough to undo all runs.
    lengths: list[int] = []

    def step() -> None:
        __tracebackhide__ = True
        run()
        if getattr(item, "_excinfo", None):
            raise Failed
        lengths.extend(map(len, undo[len(lengths) :]))
        for entries, length in zip(undo, lengths):
            del entries[length:]
        for read in captures:
            read()
        for handler in handlers:
            handler.records.clear(), handler.stream.seek(0), handler.stream.truncate()
        if isinstance(recorded, list):
            recorded.clear()

    return step
