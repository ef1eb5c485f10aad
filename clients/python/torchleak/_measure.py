"""Repeats a function in this process, while torchleak's driver judges it."""

from __future__ import annotations

import inspect
import os
import shutil
import sys
import tempfile
from typing import Any, Callable, TypedDict

from . import _origin

CLEAN, FINDING, NO_ANSWER = 0, 1, 3
is_repeating = False
# What was repeated has called `assert_no_leak` itself.
has_inner_assertion = False


class Answer(TypedDict):
    """`exit` is the code that `torchleak watch` would exit with."""

    exit: int
    headline: str
    text: str
    pictures: list[str]


def service() -> Any:
    """None unless this process runs under `torchleak watch --on-request`."""
    return getattr(sys.modules.get("_torchleak"), "service", None)


def flags_for(
    *,
    max_growth: int | str | None = None,
    max_peak: int | str | None = None,
    budget: float | str | None = None,
) -> list[str]:
    if budget is None:
        budget = os.environ.get("TORCHLEAK_BUDGET") or 10
    limits = {"max-growth": max_growth, "max-peak": max_peak}
    flags = [f"--{name}={value}" for name, value in limits.items() if value is not None]
    return [*flags, f"--until-settled={budget}{'' if isinstance(budget, str) else 's'}"]


def call(function: Callable[[], object]) -> None:
    __tracebackhide__ = True
    result = function()
    if inspect.iscoroutine(result):
        result.close()
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError(
            f"calling {function!r} does not run its body, so there is nothing to measure. "
            "Give a function that runs it, such as `lambda: asyncio.run(step())`"
        )


def repeat(
    function: Callable[[], object], name: str, flags: list[str], variables: dict[str, object]
) -> Answer:
    """`variables` may be named as holders, beside those in frames and modules."""
    global is_repeating
    __tracebackhide__ = True
    driver, calls, failure = service(), 0, None
    driver.begin(name, flags, variables)
    try:
        is_repeating = True
        while driver.wants_step():
            calls += 1
            call(function)
    except BaseException as error:
        failure = f"raised {type(error).__name__}"
        if calls < 2 or isinstance(error, KeyboardInterrupt):
            raise
        raise RuntimeError(
            f"repeat number {calls} {failure}. To be measured, it must be able to run again "
            "with the same objects"
        ) from error
    finally:
        is_repeating = False
        answer: Answer = driver.end(failure)
    return answer if calls else no_answer("It was never run.")


def test(
    function: Callable[[], object], name: str, flags: list[str], variables: dict[str, object]
) -> Answer:
    """Like `repeat`, but the recording is kept only if the answer refers to it."""
    global has_inner_assertion
    __tracebackhide__ = True
    folder = tempfile.mkdtemp(prefix="torchleak-", dir=_origin.job.get("recordings"))
    answer, has_inner_assertion = None, False
    try:
        answer = repeat(function, name, [*flags, f"--out={folder}"], variables)
    finally:
        if answer is None or answer["exit"] == CLEAN:
            shutil.rmtree(folder, ignore_errors=True)
    if has_inner_assertion and answer["exit"] == CLEAN:
        # That has limits of its own.
        function()
    return answer


def is_in_place(item: Any) -> bool:
    """`item` is pytest's test, or None. xdist's workers would disturb each other."""
    return bool(service()) and not (item and hasattr(item.config, "workerinput"))


def require_clean(answer: Answer) -> None:
    __tracebackhide__ = True
    if answer["exit"] != CLEAN:
        error = AssertionError if answer["exit"] == FINDING else RuntimeError
        raise error(f"{answer['headline']}\n\n{answer['text']}")


def no_answer(why: str) -> Answer:
    headline = "torchleak could not tell whether this leaks"
    return {"exit": NO_ANSWER, "headline": headline, "text": why, "pictures": []}
