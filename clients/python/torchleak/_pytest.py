"""The pytest plugin. Every run of pytest loads it, so the rest is imported only for a leak test."""

from __future__ import annotations

import functools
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
    from ._marker import check

    run = item.runtest
    item.runtest = functools.partial(check, item, run)
    yield
    del item.runtest
