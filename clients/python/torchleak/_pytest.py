"""The pytest plugin. Every run of pytest loads it, so the rest is imported only for a leak test."""

from __future__ import annotations

import sys
from typing import Any, Generator

import pytest

# The test whose setup, body or teardown is running.
running: Any = None


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers",
        "no_leak(max_growth=None, max_peak=None, budget=None): torchleak repeats this test, and "
        "fails it if memory leaks. Sizes are bytes, or text such as '1KiB'.",
    )


def _is_leak_test(item: Any) -> bool:
    code = getattr(getattr(item, "function", None), "__code__", None)
    return bool(item.get_closest_marker("no_leak") or code and "assert_no_leak" in code.co_names)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, None, None]:
    # A worker of xdist learns only one by one which tests are its own.
    is_worker, items = hasattr(item.config, "workerinput"), item.session.items
    ahead = [item] if is_worker else items if items and item is items[0] else []
    if (tests := [*filter(_is_leak_test, ahead)]) and not item.config.getoption("setuponly", False):
        from . import _measure, _pytest_copy

        if not _measure.is_in_place(item):
            _pytest_copy.measure_ahead(tests)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: Any) -> None:
    global running
    running = item
    if assertion := sys.modules.get(f"{__package__}._assertion"):
        assertion.calls.clear()


def pytest_runtest_logfinish() -> None:
    global running
    running = None


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: Any) -> Generator[None, None, None]:
    if not item.get_closest_marker("no_leak"):
        yield
        return
    from ._marker import checking

    with checking(item):
        yield
