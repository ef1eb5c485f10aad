"""The python engine's two timing passes, as in `worker/timing.rs`."""

from __future__ import annotations

import mmap
import struct
import sys
import time
from collections import defaultdict
from types import FrameType
from typing import Any

import torch

from .clock import StepClock
from .probe import Probe
from .session import Session

CALIBRATION_ROUNDS = 2000
# In `ring.rs`.
DEVICE_BYTES_OFFSET = 24


class Timer:
    def __init__(self, session: Session, probe: Probe) -> None:
        self.session, self.probe = session, probe
        self.is_on_gpu = session.job["device"] != "cpu"
        # The next step's `i`; None when `setup` is due.
        self.iteration: int | None = None
        self.clock = StepClock()

    def wait_for_gpu(self) -> None:
        if self.is_on_gpu:
            self.probe.call("gpu_synchronize")

    def time(self, count: int, size: int, lifetime: int) -> list[float]:
        times = [self.time_batch(size, lifetime) for _ in range(count)]
        self.tell_device_bytes()
        return times

    def tell_device_bytes(self) -> None:
        if self.is_on_gpu:
            with open(self.session.job["ring"], "r+b") as file, mmap.mmap(file.fileno(), 0) as ring:
                struct.pack_into("q", ring, DEVICE_BYTES_OFFSET, torch.cuda.memory_reserved())

    def calibration_loop(self) -> float:
        return min(self.probe.call("calibration_loop", CALIBRATION_ROUNDS) for _ in range(2)) / 1e9

    def next_iteration(self, lifetime: int) -> int:
        if self.iteration is None or self.iteration >= lifetime:
            self.session.set_up()
            self.wait_for_gpu()
            self.iteration = 0
        return self.iteration

    def time_steps(self, count: int, size: int, lifetime: int, keeps_result: bool) -> object:
        first, session = self.next_iteration(lifetime), self.session
        variables = session.variables
        self.iteration = first + count * size
        code = session.step_keeping_result if keeps_result else session.step_code
        times, before, lap = [], self.calibration_loop(), self.clock.lap
        self.clock.start()
        for start in range(first, self.iteration, size):
            for variables["i"] in range(start, start + size):
                exec(code, variables)
            times.append(lap())
        if self.is_on_gpu:
            self.wait_for_gpu()
            share = lap() / count
            times = [seconds + share for seconds in times]
            self.tell_device_bytes()
        return [times, max(before, self.calibration_loop())]

    def time_batch(self, steps: int, lifetime: int) -> float:
        """Any `setup` in between is left out."""
        seconds, code, variables = 0.0, self.session.step_code, self.session.variables
        while steps > 0:
            self.iteration = self.next_iteration(lifetime)
            end = min(lifetime, self.iteration + steps)
            started = time.perf_counter()
            for variables["i"] in range(self.iteration, end):
                exec(code, variables)
            self.wait_for_gpu()
            seconds += time.perf_counter() - started
            steps -= end - self.iteration
            self.iteration = end
        return seconds

    def profile(self, iterations: int, seconds: float) -> dict[str, Any]:
        self.session.set_up()
        self.iteration = None
        tracer = LineTimes(self)
        self.probe.call("start_profile")
        started, done = time.perf_counter(), 0
        while done < iterations and (done == 0 or time.perf_counter() - started < seconds):
            sys.settrace(tracer.enter)
            try:
                self.session.step(done)
            finally:
                sys.settrace(None)
            if self.is_on_gpu:
                self.probe.call("collect_device_times")
            done += 1
        kernels = [self.kernel(*row) for row in self.probe.call("stop_profile")]
        kernels.sort(
            key=lambda row: -row["device_self_seconds" if self.is_on_gpu else "self_seconds"]
        )
        return {"iterations": done, "kernels": kernels, "statements": tracer.rows()}

    def kernel(self, line: int, name: str, calls: int, *nanoseconds: int) -> dict[str, Any]:
        names = ["self_seconds", "total_seconds"]
        names += ["device_self_seconds", "device_total_seconds"] * self.is_on_gpu
        times = {name: max(0, time) / 1e9 for name, time in zip(names, nanoseconds)}
        return {"kernel": name, "line": line, "calls": calls, **times}


class LineTimes:
    """A trace function for the scenario's own frames."""

    def __init__(self, timer: Timer) -> None:
        self.timer = timer
        # For each of those frames: its line, when that began, and the time of lines within it.
        self.open: list[list[Any]] = []
        self.calls: dict[int, int] = defaultdict(int)
        self.own: dict[int, float] = defaultdict(float)
        self.total: dict[int, float] = defaultdict(float)

    def enter(self, frame: FrameType, event: str, argument: object) -> Any:
        if not self.timer.session.line_in_file(frame.f_code.co_filename, frame.f_lineno):
            return None
        self.open.append([0, time.perf_counter(), 0.0])
        return self.advance

    def advance(self, frame: FrameType, event: str, argument: object) -> Any:
        if event not in ("line", "return"):
            return self.advance
        self.timer.wait_for_gpu()
        line, started, within = self.open.pop()
        elapsed = time.perf_counter() - started
        if line:
            self.own[line] += elapsed - within
            if all(outer[0] != line for outer in self.open):
                self.total[line] += elapsed
        if self.open:
            self.open[-1][2] += elapsed
        if event == "line":
            line = self.timer.session.line_in_file(frame.f_code.co_filename, frame.f_lineno)
            self.calls[line] += 1
            self.timer.probe.call("set_profiled_line", line)
            self.open.append([line, time.perf_counter(), 0.0])
        elif self.open:
            self.timer.probe.call("set_profiled_line", self.open[-1][0])
        return self.advance

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "line": line,
                "calls": calls,
                "self_seconds": max(0.0, self.own[line]),
                "total_seconds": self.total[line],
            }
            for line, calls in sorted(self.calls.items())
        ]
