"""Runs a test that is marked `no_leak`."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import unittest
import warnings
from typing import Any, Callable, Iterator

import pytest

from . import _copy, _measure, _pytest_copy

LISTS_OF_PATCHES = ("_setattr", "_setitem")


@contextlib.contextmanager
def checking(item: Any) -> Iterator[None]:
    """unittest's `setUp` is a fixture too, so there only the test's method is repeated."""
    case = getattr(item, "instance", None)
    owner, name = (
        (case, "_callTestMethod") if hasattr(case, "_callTestMethod") else (item, "runtest")
    )
    setattr(owner, name, functools.partial(_check, item, getattr(owner, name)))
    try:
        yield
    finally:
        delattr(owner, name)


def _check(item: Any, call: Callable[..., None], *arguments: object) -> None:
    __tracebackhide__ = True
    marker, run = item.get_closest_marker("no_leak"), functools.partial(call, *arguments)
    try:
        flags = _measure.flags_for(*marker.args, **marker.kwargs)
    except TypeError:
        raise TypeError("`no_leak` takes only the keywords max_growth, max_peak, budget") from None

    if _measure.is_in_place(item):
        answer = _measure.test(_step(item, run), item.name, flags, _variables(item))
        _copy.save(_pytest_copy.WHOLE_TEST, answer)
    else:
        run()
        answer = _pytest_copy.answer(item, _pytest_copy.WHOLE_TEST)
    _measure.require_clean(answer)
    item.add_report_section("call", "torchleak", answer["text"].partition("\nPage: ")[0])


def _variables(item: Any) -> dict[str, object]:
    """pytest's own fixtures lead to everything."""
    fixtures = getattr(item, "funcargs", {}).items()
    own = {name: value for name, value in fixtures if "pytest" not in type(value).__module__}
    return {**own, "self": getattr(item, "instance", None)}


def _step(item: Any, run: Callable[[], None]) -> Callable[[], None]:
    """The test, without what pytest itself keeps of each run: output, patches and cleanups."""
    fixtures = getattr(item, "funcargs", {}).values()
    tidy: list[Callable[[], object]] = []
    tidy += [one.readouterr for one in fixtures if isinstance(one, pytest.CaptureFixture)]
    tidy += [_undoing(one) for one in fixtures if isinstance(one, pytest.MonkeyPatch)]
    tidy += [
        _finishing(one._mock_cache.cache, lambda mock: mock.patch and mock.patch.stop())
        for one in fixtures
        if hasattr(type(one), "stopall") and hasattr(one, "_mock_cache")
    ]
    case = getattr(item, "instance", None)
    if isinstance(case, unittest.TestCase):
        call = case._callCleanup  # type: ignore[attr-defined]
        tidy.append(
            _finishing(vars(case)["_cleanups"], lambda one: call(one[0], *one[1], **one[2]))
        )
    # From pytest 7 on, it has the finalizers of each node.
    stack = getattr(item.session._setupstate, "stack", None)
    if isinstance(stack, dict) and item in stack:
        # Those of the first run stay, since they may belong to fixtures that it has asked for.
        later = functools.lru_cache(lambda: _finishing(stack[item][0], lambda one: one()))
        tidy.append(lambda: later()())
    if manager := item.config.pluginmanager.get_plugin("capturemanager"):
        tidy.append(manager.read_global_capture)
    handlers: list[Any] = logging.getLogger().handlers
    for handler in (one for one in handlers if type(one).__name__ == "LogCaptureHandler"):
        tidy.append(getattr(handler, "clear", handler.reset))
    recorded = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    tidy += [recorded.clear] if isinstance(recorded, list) else []
    properties = len(item.user_properties)

    def step() -> None:
        __tracebackhide__ = True
        del item.user_properties[properties:]
        run()
        for function in tidy:
            function()

    return step


def _undoing(patches: pytest.MonkeyPatch) -> Callable[[], Any]:
    """Undoes the patches that are made from now on, and leaves those of other fixtures."""
    lengths, path = {name: len(vars(patches)[name]) for name in LISTS_OF_PATCHES}, sys.path[:]

    def undo() -> None:
        later = pytest.MonkeyPatch()
        for name, length in lengths.items():
            vars(later)[name] = vars(patches)[name][length:]
            del vars(patches)[name][length:]
        later.undo()
        if vars(patches).get("_savesyspath") is not None:
            sys.path[:] = path

    return undo


def _finishing(cleanups: list[Any], finish: Callable[[Any], object]) -> Callable[[], None]:
    """Does those that are added from now on."""
    length = len(cleanups)

    def finish_later_ones() -> None:
        while len(cleanups) > length:
            finish(cleanups.pop())

    return finish_later_ones
