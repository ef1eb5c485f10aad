"""Runs one test in a copy of pytest that has the same options, but writes no reports."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

import pytest

from . import _copy, _origin
from ._measure import CLEAN, Answer, no_answer

# These would run other tests, stop at a prompt, or replace the files of the run that is waiting.
OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "looponfail": False,
    "lf": False,
    "cacheclear": False,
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


# The keys of the answer about a marked test as a whole, and of its error in the copy.
WHOLE_TEST, TEST_FAILED = "test", "error"
# How many times its own limit a test may take in the copy, and how many seconds more.
TIMEOUT_FACTOR, TIMEOUT_SECONDS = 40, 600


def measure_ahead(items: list[Any]) -> None:
    """Before any fixture is set up here, so that those of the copy cannot get in its way."""
    items = [item for item in items if not _is_skipped(item)]
    terminal = items and items[0].config.pluginmanager.get_plugin("terminalreporter")
    for number, item in enumerate(items, 1):
        if terminal and terminal.verbosity >= 0:
            terminal.write_line(f"torchleak: measuring {item.nodeid} ({number} of {len(items)})")
        _answers(item)


def _is_skipped(item: Any) -> bool:
    try:
        from _pytest.skipping import evaluate_skip_marks

        return evaluate_skip_marks(item) is not None
    except (Exception, pytest.fail.Exception):
        return False


def answer(item: Any, key: str) -> Answer:
    answers = _answers(item)
    return answers.get(key) or answers[_copy.FAILURE]


def _answers(item: Any) -> _copy.Answers:
    known: _copy.Answers = vars(item).setdefault("_torchleak_answers", {})
    while _copy.FAILURE not in known:
        new = _run(item, known)
        # An assertion's repeats may have upset the rest of its test. The next copy spares it those.
        failure, has_failed = new.pop(_copy.FAILURE), new.pop(TEST_FAILED, None)
        known.update(new)
        if not (
            has_failed and new and WHOLE_TEST not in new and [*new.values()][-1]["exit"] == CLEAN
        ):
            known[_copy.FAILURE] = has_failed or failure
    return known


def _run(item: Any, known: _copy.Answers) -> _copy.Answers:
    invocation = item.config.invocation_params
    job = {
        "known": known,
        "arguments": [*map(str, invocation.args)],
        "has_coverage": hasattr(item.config.option, "no_cov"),
        "path": sys.path,
        "file": str(getattr(item, "path", None) or item.fspath),
        "names": _names(item),
    }
    start = os.path.join(os.path.dirname(__file__), "_pytest_main.py")
    try:
        return _copy.run(["-O"] * sys.flags.optimize + [start], str(invocation.dir), job, False)
    except (OSError, RuntimeError) as error:
        return {_copy.FAILURE: no_answer(str(error))}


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

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: Any, settings: Any) -> Any:
        longer = settings._replace(timeout=TIMEOUT_FACTOR * settings.timeout + TIMEOUT_SECONDS)
        return sys.modules["pytest_timeout"].pytest_timeout_set_timer(item, longer)

    def pytest_itemcollected(self, item: Any) -> None:
        if _names(item) == self.job["names"]:
            self.item = item

    def pytest_collectreport(self, report: Any) -> None:
        self.note(report)

    def note(self, report: Any) -> None:
        if not report.passed:
            _copy.save(TEST_FAILED, no_answer(f"In its second run:\n{report.longreprtext}"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool:
        from _pytest.runner import runtestprotocol

        for report in runtestprotocol(item, log=False):
            self.note(report)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        plugins = session.config.pluginmanager
        # It would keep the report of each subtest.
        if terminal := plugins.get_plugin("terminalreporter"):
            terminal._add_stats = lambda *_: None
        if self.item is None:
            why = "A second run has no such test. The ids of its parameters must not change."
            _copy.save(_copy.FAILURE, no_answer(why))
        else:
            self.item.ihook.pytest_runtest_protocol(item=self.item, nextitem=None)
        # Other plugins would write or send their reports.
        others = [one for one in plugins.get_plugins() if not _is_conftest(one)]
        try:
            plugins.subset_hook_caller("pytest_sessionfinish", others)(
                session=session, exitstatus=0
            )
            session.config._ensure_unconfigure()
        finally:
            atexit._run_exitfuncs()
            os._exit(0)


def _is_conftest(plugin: object) -> bool:
    return str(getattr(plugin, "__file__", "")).endswith("conftest.py")


def main() -> None:
    # Coverage starts before any hook of ours, and erases its files.
    first = ["--no-cov"] * _origin.job["has_coverage"]
    sys.exit(pytest.main([*first, *_origin.job["arguments"]], [OneTest(_origin.job)]))
