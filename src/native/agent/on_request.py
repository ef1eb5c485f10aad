"""Has one part of the program recorded, under `watch --on-request`.

`record/program/requests.rs` is the other side. The `torchleak` package calls `Service`, and may be
of another release, so its three methods must stay as they are.
"""

from __future__ import annotations

import gc
import os
from os import urandom
from time import CLOCK_MONOTONIC, clock_gettime, sleep
from typing import Any

from . import counter
from .axes import MARKER, Axes
from .counter import SEND_IF_DUE, SEND_LATER, SEND_NOW, native
from .driver import MAILBOX, post, wait_for_reply
from .garbage import Collector

CANNOT_COUNT = (
    "this Python's objects cannot be counted, so a leak could go unseen. It is free-threaded, has "
    "its own malloc, or runs with `-X dev` or PYTHONMALLOC"
)


def _now() -> float:
    """freezegun replaces `monotonic` in every module."""
    return clock_gettime(CLOCK_MONOTONIC)


class Service:
    def __init__(self, axes: Axes, refill: Any) -> None:
        """`refill` is the collector's callback that keeps the free lists full."""
        self.axes, self.refill = axes, refill
        self.key: str | None = None
        self.collector: Collector | None = None

    def begin(self, name: str, flags: list[str], variables: dict[str, object] | None) -> None:
        """With `variables` it is a test, whose caller repeats it while `wants_step` says so."""
        if self.key:
            raise RuntimeError("another part of this program is being measured")
        if variables is not None and not native.tl_can_count_test():
            raise RuntimeError(CANNOT_COUNT)
        self.key, self.variables, self.steps = urandom(16).hex(), variables, -1
        try:
            self.axes.start_over()
            if variables is None:
                self.axes.hook_modules()
            else:
                # Each collection empties those lists, which is quicker.
                gc.callbacks[:] = [other for other in gc.callbacks if other is not self.refill]
                self.collector = Collector()
                self.collector.collect()
            native.tl_start_over(None if variables is None else id(variables))
            post("Begin", {"key": self.key, "name": name, "flags": flags})
            wait_for_reply(f"{self.key} begun", self.key)
        except BaseException:
            self.leave("was interrupted")
            raise
        self.begun_at, self.bytes_when_judged = _now(), sum(counter.read())
        self.has_old_garbage = False

    def collect(self, collector: Collector) -> int:
        """Returns when to send the next sample.

        A frozen object may have become garbage, which costs much more to find. So that is looked
        for only if memory has grown by a judgement. While there is any, only those samples count
        that follow such a look."""
        now, is_judged = _now(), native.tl_repeats_left() <= 1
        is_due = is_judged or collector.is_affordable(now - self.begun_at)
        if self.has_old_garbage and not is_due:
            return SEND_LATER
        if not is_due and not native.tl_are_sites_due(self.steps):
            return SEND_IF_DUE
        collector.collect()
        live, when = sum(counter.read()), SEND_IF_DUE
        if self.has_old_garbage or (is_judged and live > self.bytes_when_judged):
            collector.collect_all()
            self.has_old_garbage, when = sum(counter.read()) < live, SEND_NOW
        if is_judged:
            self.bytes_when_judged = sum(counter.read())
        collector.seconds += _now() - now
        return when

    def wants_step(self) -> bool:
        """Each call but the first ends an iteration."""
        if self.steps >= 0 and self.collector:
            native.tl_send_samples(self.collect(self.collector))
            self.axes.tick(MARKER)
        self.steps += 1
        while not (left := native.tl_repeats_left()) and os.access(MAILBOX, os.F_OK):
            sleep(0.001)
        return left > 0

    def end(self, failure: str | None) -> Any:
        """`failure` says what the code did, if it did not finish. Returns `Answer`."""
        key = self.key or ""
        try:
            native.tl_check_at_exit()
        finally:
            self.leave(failure)
        return wait_for_reply(key)

    def leave(self, failure: str | None) -> None:
        post("End", [self.key, failure])
        native.tl_end_request()
        self.key = self.variables = None
        self.axes.unhook_modules()
        if self.collector:
            gc.callbacks.append(self.refill)
            # Quick while all is frozen, and it fills the free lists again.
            self.collector.collect()
            self.collector = None
            gc.unfreeze()
