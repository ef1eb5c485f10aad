"""A clock that stands still while this thread waits for a core, as in `worker/clock.rs`."""

from __future__ import annotations

import os
from time import perf_counter

STATISTICS = "/proc/thread-self/schedstat"
MIN_SECONDS_OF_A_WAIT = 0.0005


class StepClock:
    def __init__(self) -> None:
        self.statistics = os.open(STATISTICS, os.O_RDONLY) if os.path.exists(STATISTICS) else None
        self.last = self.waited = 0.0

    def start(self) -> None:
        self.last = -1.0
        self.lap()

    def lap(self) -> float:
        """The seconds since the last call."""
        now, before = perf_counter(), self.last - self.waited
        if now - self.last >= MIN_SECONDS_OF_A_WAIT:
            waited = self.read()
            while True:
                self.waited, now, waited = waited, perf_counter(), self.read()
                if waited == self.waited:
                    break
        self.last = now
        return max(0.0, now - self.waited - before)

    def read(self) -> float:
        if self.statistics is None:
            return 0.0
        return int(os.pread(self.statistics, 96, 0).split()[1]) / 1e9
