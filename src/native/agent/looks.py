"""Has a watched program examined while it runs, since its variables are gone once it has ended.

It looks at the sites each time the run has grown by half. Only if some keep rising does it make a
copy of the process, which searches for their holders while the program goes on.
"""

from __future__ import annotations

import _tracemalloc
import contextlib
import gc
import os
import sys
import time
from typing import Any

from . import copies, counter, free_lists, holders
from .counter import HEAP, Growth, native
from .driver import post
from .probe import Probe

CLOCK = 0
TICKS_PER_SECOND = 100
FIRST_LOOK = 8
LOOK_RATIO = 1.5
# Below both of these, a gain in the heap between two looks could not become a verdict.
MIN_HEAP_RATE = 256
MIN_HEAP_BYTES = 48 << 10
# As in `finding/watched.rs`.
MIN_HEAP_PLATEAU = 256 << 10
MIN_RESIDENT_BYTES = 8 << 20
SHARE_OF_LOST_HEAP = 0.7
MIN_KERNELS = 3
MAX_SITES = 64
# The last look, one to compare it with, and the one at exit.
MAX_COPIES = 3
# A search can take seconds. In a quick loop a later copy takes this one's place, or the program
# ends flat, before it has cost anything.
NAPS_BEFORE_SEARCHING, NAP_SECONDS = 100, 0.02
# A loader starts new workers in each epoch, and each grows a little while it warms up.
MIN_BYTES_OF_A_CHILD = 512 << 10
SIGKILL = 9


class Examiner:
    def __init__(self, users_files: dict[str, int]) -> None:
        self.users_files = users_files
        self.probe: Probe | None = None
        self.forget(is_child=False)

    def forget(self, is_child: bool) -> None:
        self.is_child = is_child
        self.pace = CLOCK
        # Those not yet reaped, and whether each has only a little heap to explain.
        self.copies: dict[int, bool] = {}
        self.start_over()

    def start_over(self) -> None:
        self.born = time.monotonic()
        self.next_look = float(FIRST_LOOK)
        self.looked_at = 0
        self.first: dict[tuple[int, int], int] = {}
        self.highest: dict[tuple[int, int], int] = {}
        # For each of the last two looks, those that were higher than ever.
        self.risen: list[set[tuple[int, int]]] = [set(), set()]
        self.resident: list[int] = []

    def prefer(self, pace: int) -> None:
        if pace > self.pace:
            self.pace = pace
            self.start_over()

    def look_now(self) -> None:
        """The driver asks for it, where it sees no iterations."""
        if self.pace == CLOCK:
            self.look(self.tick())

    def tick(self) -> int:
        return int((time.monotonic() - self.born) * TICKS_PER_SECOND) + 1

    def look(self, at: int, is_last: bool = False) -> None:
        if at <= self.looked_at:
            return
        free_lists.top_up()
        live, span = counter.read_sites(), at - self.looked_at
        gains = {key: size - self.highest.get(key, 0) for key, size in live.items()}
        gains = {key: gain for key, gain in gains.items() if gain > 0}
        self.highest.update((key, live[key]) for key in gains)
        rose_lately = self.risen[0] | self.risen[1]
        if self.looked_at:
            self.risen = [self.risen[1], set(gains)]
        else:
            self.first, self.first_at = live, at
            self.first_kernels = {site: native.tl_kernels_compiled(site) for site, _ in live}
        self.looked_at, self.next_look = at, at * LOOK_RATIO
        self.resident.append(native.tl_resident())

        gains = {key: gain for key, gain in gains.items() if key in rose_lately}
        heap = sum(gain for (_, layer), gain in gains.items() if layer == HEAP)
        tensors = sum(gains.values()) - heap
        steps = [
            after - before for before, after in zip(self.resident[-3:], self.resident[-3:][1:])
        ]
        swells = len(steps) == 2 and min(steps) >= MIN_RESIDENT_BYTES
        heap_grows = heap >= min(MIN_HEAP_RATE * span, MIN_HEAP_BYTES)
        # It costs a little on every object, and there is room for one tracer alone.
        if heap_grows and not tensors and not _tracemalloc.is_tracing():
            native.tl_follow_reused_objects()
        if not (tensors or swells or heap_grows):
            # A small cache has filled, which is no finding. At exit, a function's leak is gone too.
            for copy, is_slight in self.copies.items():
                if is_slight and not is_last:
                    os.kill(copy, SIGKILL)
            return
        growth = [self.growth_of(key, live[key], at) for key in gains]
        is_helper = self.is_child and self.pace == CLOCK
        if not is_helper or swells or sum(s.bytes for s in growth) >= MIN_BYTES_OF_A_CHILD:
            self.examine(growth, at, is_last)

    def growth_of(self, key: tuple[int, int], size: int, at: int) -> Growth:
        rate = (size - self.first.get(key, 0)) / (at - self.first_at)
        return Growth(*key, min(size, int(rate * at)), rate)

    def look_last(self, iterations: list[int]) -> None:
        """At exit, when only what global variables hold is left."""
        self.look(self.tick() if self.pace == CLOCK else iterations[self.pace], is_last=True)

    def examine(self, growth: list[Growth], at: int, is_last: bool) -> None:
        # The copy shares the program's pages, until either writes to them.
        if native.tl_spare_bytes() < native.tl_resident():
            post("Note", "Memory was too short to examine a copy of the program.")
            return
        self.copies = {c: slight for c, slight in self.copies.items() if not native.tl_reap(c, 0)}
        if len(self.copies) >= MAX_COPIES:
            os.kill(list(self.copies)[-MAX_COPIES], SIGKILL)
        growth = sorted(growth, key=lambda site: -site.bytes)[:MAX_SITES]
        sender = os.getpid()
        facts = {"pace": self.pace, "at": at, "is_last": is_last, "collects": gc.isenabled()}

        def search() -> None:
            for _ in range(0 if is_last else NAPS_BEFORE_SEARCHING):
                time.sleep(NAP_SECONDS if os.getppid() == sender else 0)
            names = {site.site: counter.name_of(site.site) for site in growth}
            exam = {
                "growth": [site.to_json() for site in growth],
                "places": {site: {"file": at.file, "line": at.line} for site, at in names.items()},
                "compiling": [site for site in names if self.keeps_compiling(site)],
                "trimmed_bytes": counter.trim_heap(),
                "custody": self.custody(growth) if growth else None,
            }
            post("Exam", {**facts, **exam}, sender)

        copy = copies.start(search, outlives_us=True)
        if copy > 0:
            is_heap = all(site.layer == HEAP for site in growth)
            self.copies[copy] = is_heap and 0 < sum(s.bytes for s in growth) < MIN_HEAP_PLATEAU
            post("Copy", copy)

    def keeps_compiling(self, site: int) -> bool:
        return native.tl_kernels_compiled(site) - self.first_kernels.get(site, 0) >= MIN_KERNELS

    def custody(self, growth: list[Growth]) -> dict[str, Any] | None:
        found = holders.find(growth, self.variables(), self.is_users, self.probe)
        if found is None:
            return None
        weighed = map(sum, zip(found["held"], found["elsewhere"], found["garbage"]))
        lost = [site._replace(bytes=site.bytes - size) for site, size in zip(growth, weighed)]
        # Not every block that an object owns can be weighed, so the heap is never fully explained.
        heap, lost_heap = (
            sum(s.bytes for s in sites if s.layer == HEAP) for sites in (growth, lost)
        )
        lost = [
            site for site in lost if site.layer != HEAP or lost_heap > SHARE_OF_LOST_HEAP * heap
        ]
        garbage = [site._replace(bytes=size) for site, size in zip(growth, found["garbage"])]
        return {
            "holders": [{**holder, "name": holder["by_class"]} for holder in found["holders"]],
            "unreachable": holders.significant(lost, growth),
            "uncollected": holders.significant(garbage, growth),
        }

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
