"""Starts holder searches while a watched program runs, since its variables are gone after it ends.

It checks the sites each time the run has become half as long again. If some keep rising, it forks
the process. The fork searches for their holders while the program continues.
"""

from __future__ import annotations

import _tracemalloc
import contextlib
import gc
import os
import sys
import time
from typing import Any

from . import counter, forks, free_lists, holders
from .counter import HEAP, Growth, native
from .driver import SEARCH_BOUNDS, note, post
from .probe import Probe

CLOCK = 0
TICKS_PER_SECOND = 100
FIRST_CHECK = 8
CHECK_RATIO = 1.5
# Below both of these, a gain in the heap between two checks could not become a verdict.
MIN_HEAP_RATE = 256
MIN_HEAP_BYTES = 48 << 10
# As in `judge/policy.rs`.
MIN_HEAP_PLATEAU = 256 << 10
MIN_RESIDENT_BYTES = 8 << 20
MIN_KERNELS = 3
MAX_SITES = 64
# The last check, one to compare it with, and the one at exit.
MAX_FORKS = 3
# A search can take seconds. In a quick loop a later fork takes this one's place, or the program
# ends flat, before it has cost anything.
SLEEPS_BEFORE_SEARCHING, SLEEP_SECONDS = 100, 0.02
# A loader starts new workers in each epoch, and each grows a little while it warms up.
MIN_BYTES_OF_A_CHILD = 512 << 10
SIGKILL = 9


class GrowthChecker:
    def __init__(self, users_files: dict[str, int]) -> None:
        self.users_files = users_files
        self.probe: Probe | None = None
        self.forget(is_child=False)

    def forget(self, is_child: bool) -> None:
        self.is_child = is_child
        self.axis = CLOCK
        # Those not yet reaped, and whether each has only a little heap to explain.
        self.forks: dict[int, bool] = {}
        self.start_over()

    def start_over(self) -> None:
        self.born = time.monotonic()
        self.next_check = float(FIRST_CHECK)
        self.checked_at = 0
        self.first: dict[tuple[int, int], int] = {}
        self.highest: dict[tuple[int, int], int] = {}
        # For each of the last two checks, those that were higher than ever.
        self.risen: list[set[tuple[int, int]]] = [set(), set()]
        self.resident: list[int] = []

    def prefer(self, axis: int) -> None:
        if axis > self.axis:
            self.axis = axis
            self.start_over()

    def check_now(self) -> None:
        """The driver asks for this check when the process has no iterations."""
        if self.axis == CLOCK:
            self.check(self.tick())

    def tick(self) -> int:
        return int((time.monotonic() - self.born) * TICKS_PER_SECOND) + 1

    def check(self, at: int, is_last: bool = False) -> None:
        if at <= self.checked_at:
            return
        free_lists.top_up()
        live, span = counter.read_sites(), at - self.checked_at
        gains = {key: size - self.highest.get(key, 0) for key, size in live.items()}
        gains = {key: gain for key, gain in gains.items() if gain > 0}
        self.highest.update((key, live[key]) for key in gains)
        rose_lately = self.risen[0] | self.risen[1]
        if self.checked_at:
            self.risen = [self.risen[1], set(gains)]
        else:
            self.first, self.first_at = live, at
            self.first_kernels = {site: native.tl_kernels_compiled(site) for site, _ in live}
        self.checked_at, self.next_check = at, at * CHECK_RATIO
        self.resident.append(native.tl_resident())

        gains = {key: gain for key, gain in gains.items() if key in rose_lately}
        heap = sum(gain for (_, layer), gain in gains.items() if layer == HEAP)
        tensors = sum(gains.values()) - heap
        steps = [
            after - before for before, after in zip(self.resident[-3:], self.resident[-3:][1:])
        ]
        rss_grows = len(steps) == 2 and min(steps) >= MIN_RESIDENT_BYTES
        heap_grows = heap >= min(MIN_HEAP_RATE * span, MIN_HEAP_BYTES)
        # It costs a little on every object, and there is room for one tracer alone.
        if heap_grows and not tensors and not _tracemalloc.is_tracing():
            native.tl_follow_reused_objects()
        if not (tensors or rss_grows or heap_grows):
            # A small cache has filled, which is no finding. At exit, a function's leak is gone too.
            for fork, is_small in self.forks.items():
                if is_small and not is_last:
                    os.kill(fork, SIGKILL)
            return
        growth = [self.growth_of(key, live[key], at) for key in gains]
        is_helper = self.is_child and self.axis == CLOCK
        if not is_helper or rss_grows or sum(s.bytes for s in growth) >= MIN_BYTES_OF_A_CHILD:
            self.start_search(growth, at, is_last)

    def growth_of(self, key: tuple[int, int], size: int, at: int) -> Growth:
        rate = (size - self.first.get(key, 0)) / (at - self.first_at)
        return Growth(*key, min(size, int(rate * at)), rate)

    def check_at_exit(self, iterations: list[int]) -> None:
        """At exit, when only what global variables hold is left."""
        self.check(self.tick() if self.axis == CLOCK else iterations[self.axis], is_last=True)

    def start_search(self, growth: list[Growth], at: int, is_last: bool) -> None:
        # The fork shares the program's pages, until either writes to them.
        if native.tl_spare_bytes() < native.tl_resident():
            note(
                "There was not enough free RAM to fork the process, "
                "so the variable that holds the memory was not identified."
            )
            return
        self.forks = {c: small for c, small in self.forks.items() if not native.tl_reap(c, 0)}
        if len(self.forks) >= MAX_FORKS:
            os.kill(list(self.forks)[-MAX_FORKS], SIGKILL)
        growth = sorted(growth, key=lambda site: -site.bytes)[:MAX_SITES]
        sender = os.getpid()
        facts = {"axis": self.axis, "at": at, "is_last": is_last, "collects": gc.isenabled()}

        def search() -> None:
            for _ in range(0 if is_last else SLEEPS_BEFORE_SEARCHING):
                time.sleep(SLEEP_SECONDS if os.getppid() == sender else 0)
            names = {site.site: counter.name_of(site.site) for site in growth}
            found = {
                "growth": [site.to_json() for site in growth],
                "places": {site: {"file": at.file, "line": at.line} for site, at in names.items()},
                "compiling": [site for site in names if self.keeps_compiling(site)],
                "trimmed_bytes": counter.trim_heap(),
                "weights": self.weigh_holders(growth) if growth else None,
            }
            post("HolderSearch", {**facts, **found}, sender)

        fork = forks.start(search, outlives_us=True)
        if fork > 0:
            is_heap = all(site.layer == HEAP for site in growth)
            self.forks[fork] = is_heap and 0 < sum(s.bytes for s in growth) < MIN_HEAP_PLATEAU
            post("Fork", fork)

    def keeps_compiling(self, site: int) -> bool:
        return native.tl_kernels_compiled(site) - self.first_kernels.get(site, 0) >= MIN_KERNELS

    def weigh_holders(self, growth: list[Growth]) -> dict[str, Any] | None:
        tiers = self.variables()
        return holders.weigh(growth, SEARCH_BOUNDS, tiers, self.is_users, self.probe, by_class=True)

    def is_users(self, module: str) -> bool:
        path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        return module == "__main__" or path in self.users_files

    def variables(self) -> list[holders.Roots]:
        """The user's globals and locals, outermost first; then the libraries' locals."""
        users: holders.Roots = []
        libraries: holders.Roots = []
        for name, module in list(sys.modules.items()):
            if self.is_users(name) and (
                name == "__main__" or module is not sys.modules["__main__"]
            ):
                prefix = "" if name == "__main__" else f"{name}."
                users += [
                    (prefix + key, value) for key, value in vars(module).items() if key[:2] != "__"
                ]
        frames: list[Any] = [sys._getframe()]
        while frames[-1].f_back:
            frames.append(frames[-1].f_back)
        for frame in reversed(frames):
            if (
                frame.f_locals is frame.f_globals
                or frame.f_globals.get("__package__") == __package__
            ):
                continue
            with contextlib.suppress(Exception):
                is_users = frame.f_code.co_filename in self.users_files
                (users if is_users else libraries).extend(frame.f_locals.items())
        return [users, libraries]
