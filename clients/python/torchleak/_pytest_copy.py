"""Runs one test in a copy of pytest that has the same options, but writes no reports."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

import pytest

from . import _copy, _origin
from ._measure import Answer, no_answer

# These would run other tests, stop at a prompt, or replace the files of the run that is waiting.
OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "lf": False,
    "usepdb": False,
    "trace": False,
    "log_file": os.devnull,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report": False,
    "allure_report_dir": None,
    "memray": False,
}


def run(item: Any, assertion: list[Any] | None) -> Answer:
    """Without an assertion, the test itself is measured."""
    __tracebackhide__ = True
    invocation = item.config.invocation_params
    job = {
        "assertion": assertion,
        "arguments": [*map(str, invocation.args)],
        "has_coverage": hasattr(item.config.option, "no_cov"),
        "path": sys.path,
        "file": str(item.path),
        "names": _names(item),
    }
    start = ["-m", __name__]
    return _copy.run(["-O"] * sys.flags.optimize + start, str(invocation.dir), job)


def _names(item: Any) -> list[str]:
    """Its node's id would not do, since xdist adds to that."""
    return [node.name for node in item.listchain() if isinstance(node, (pytest.Class, pytest.Item))]


class OneTest:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.item: Any = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        vars(config.option).update({k: v for k, v in OPTIONS.items() if k in vars(config.option)})
        config.option.basetemp = os.path.join(os.path.dirname(_origin.JOB or ""), "tmp")
        config.option.pyargs, config.args = False, [self.job["file"]]
        yield

    def pytest_itemcollected(self, item: Any) -> None:
        if _names(item) == self.job["names"]:
            self.item = item

    def pytest_collectreport(self, report: Any) -> None:
        self.note(report)

    def note(self, report: Any) -> None:
        if not report.passed:
            _copy.save(no_answer(f"In its second run:\n{report.longreprtext}"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        from _pytest.runner import runtestprotocol

        if self.item is None:
            why = "A second run has no such test. The ids of its parameters must not change."
            _copy.save(no_answer(why))
        for report in runtestprotocol(self.item, log=False) if self.item else []:
            self.note(report)
        # Its fixtures are torn down. Plugins would go on to write their reports.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    sys.path[:] = _copy.job()["path"]
    # Coverage starts before any hook of ours, and erases its files.
    first = ["--no-cov"] * _copy.job()["has_coverage"]
    sys.exit(pytest.main([*first, *_copy.job()["arguments"]], [OneTest(_copy.job())]))
