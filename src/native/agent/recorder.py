"""The python engine's memory pass: runs steps, and has the counter sample between them."""

from __future__ import annotations

import gc
import os
import time
from collections import Counter
from typing import Any, Callable

import torch

from . import counter, holders, lines, tensors
from .counter import DEVICE_TENSOR, HEAP, SEND_IF_DUE, SEND_LATER, SEND_NOW, Growth, native
from .garbage import Collector
from .probe import Probe
from .session import Session

# What these iterations leave to the collector is weighed. Earlier ones set things up.
WEIGHED_ITERATIONS = range(3, 64)
# Bounds under which a search never stops early.
WHOLE_HEAP = {"min_share": 1.0, "explained_share": 2.0}
LISTS_OF_HOLDERS = ("candidates", "reversed", "beside_buffers")
ROLES = (None, "records", "creates_graph")


class OverLimit(Exception):
    pass


class Recorder:
    def __init__(self, session: Session, probe: Probe, send: Callable[[object], None]) -> None:
        self.session, self.probe, self.send = session, probe, send
        self.is_on_gpu = session.job["device"] != "cpu"
        self.iterations = 0
        self.seconds = 0.0
        self.sites_named = counter.NO_LINE
        self.collector = Collector()
        self.garbage: Counter[tuple[int, int]] = Counter()

        counter.attach()
        if not native.tl_open_ring(os.fsencode(session.job["ring"])):
            raise OSError("cannot open the sample queue")
        if not native.tl_counts_heap():
            raise OSError("its heap cannot be counted, since this Python has its own malloc")
        if counter.misses_objects():
            send("MissesObjects")
        lines.follow()
        self.users_files: dict[str, int] = {}
        holders.allow_searches(self.users_files)
        session.register_lines()
        for line, operator in session.job["sites"]:
            native.tl_name_site(0, line, operator.encode())
        native.tl_follow_reused_objects()
        tensors.follow(torch)
        probe.call("count_tensors")
        probe.call("name_operators")
        if self.is_on_gpu:
            probe.call("follow_gpu_blocks")
            probe.call("read_gpus", torch.cuda.device_count())

    def set_up(self) -> None:
        self.collector.collect()
        self.session.set_up()
        self.collector.collect()
        native.tl_take_peak()
        self.base_bytes = sum(counter.read())

    def record(self, iterations: int, budget: dict[str, float] | None, max_bytes: int) -> int:
        """Returns the iterations run in all."""
        resumed = time.perf_counter() - self.seconds
        while self.iterations < iterations:
            iteration = self.iterations
            try:
                self.session.step(iteration)
            except Exception:
                self.name_sites()
                raise
            if self.is_on_gpu:
                self.probe.call("settle_autograd")
                self.probe.call("gpu_synchronize")
            self.iterations += 1
            self.seconds = time.perf_counter() - resumed

            live = counter.read()
            is_over_limit = sum(live) - live[DEVICE_TENSOR] > max_bytes
            is_spent = budget is not None and (
                self.seconds >= budget["seconds"]
                or sum(live) - self.base_bytes >= budget["growth_bytes"]
            )
            is_last = self.iterations == iterations or is_spent or is_over_limit
            del live
            self.sample(iteration, is_last)
            if is_over_limit:
                raise OverLimit
            if is_last:
                break
        return self.iterations

    def sample(self, iteration: int, is_last: bool) -> None:
        can_afford = self.collector.is_affordable(self.seconds)
        if not (can_afford or is_last or native.tl_are_sites_due(iteration)):
            native.tl_end_step(self.seconds, SEND_LATER)
            return
        started = time.perf_counter()
        if iteration in WEIGHED_ITERATIONS and gc.isenabled():
            self.weigh_garbage()
        self.collector.collect()
        self.name_sites()
        native.tl_end_step(self.seconds, SEND_NOW if is_last else SEND_IF_DUE)
        self.collector.seconds += time.perf_counter() - started

    def weigh_garbage(self) -> None:
        """The first collection keeps what it finds, so that the free lists are not weighed too."""
        flags, earlier = gc.get_debug(), len(gc.garbage)
        counter.clear_type_cache()
        gc.set_debug(gc.DEBUG_SAVEALL)
        found = gc.collect()
        gc.set_debug(flags)
        if found:
            before = Counter(counter.read_sites())
            del gc.garbage[earlier:]
            gc.collect()
            self.garbage.update(before - Counter(counter.read_sites()))

    def name_sites(self) -> None:
        while self.sites_named < native.tl_site_count():
            name = counter.name_of(self.sites_named)
            operator = native.tl_operator_name(name.op).decode(errors="replace")
            self.send({"Site": {"site": self.sites_named, "line": name.line, "operator": operator}})
            self.sites_named += 1

    def garbage_left(self) -> list[dict[str, Any]]:
        weighed = max(1, len(WEIGHED_ITERATIONS[: max(0, self.iterations - WEIGHED_ITERATIONS[0])]))
        sites = self.garbage.most_common()
        return [Growth(*key, size, size / weighed).to_json() for key, size in sites]

    def without_variables(self) -> dict[tuple[int, int], int]:
        self.session.drop_variables()
        return counter.read_sites()

    def heap_without_variables(self) -> list[tuple[int, int]]:
        live = self.without_variables()
        return [(site, live.get((site, HEAP), 0)) for site in range(1, native.tl_site_count())]

    def unheld_heap(self) -> list[tuple[int, int]]:
        """What neither a variable leads to, nor the collector would free."""
        live = Counter(counter.read_sites()).most_common()
        heap = [Growth(*key, size, 0) for key, size in live if key[1] == HEAP and size > 0]
        weights = holders.weigh(heap, WHOLE_HEAP, self.session.job["ring"])
        if weights is None or "cut_short" in weights:
            raise OSError("the search of the worker's heap did not finish")
        held = map(sum, zip(weights["reached"], weights["garbage"]))
        return [(site.site, site.bytes - next(held, 0)) for site in heap]

    def replay(self, iterations: int) -> list[tuple[int, int]]:
        passes = []
        for is_second in (False, True):
            if is_second:
                self.session.set_up()
            for iteration in range(iterations):
                self.session.step(iteration)
            passes.append(dict(self.heap_without_variables()))
        return [(site, size - passes[0].get(site, 0)) for site, size in passes[1].items()]

    def break_cycles(self, iterations: int) -> dict[str, int]:
        def nodes() -> int:
            self.session.drop_variables()
            return self.probe.call("count_nodes")

        self.probe.call("follow_nodes")
        for iteration in range(iterations):
            self.session.step(iteration)
        return {
            "nodes": nodes(),
            "hooked_line": counter.name_of(self.probe.call("remove_hooks")).line,
            "left_without_hooks": nodes(),
            "in_place_line": counter.name_of(self.probe.call("release_saved_tensors")).line,
            "left_without_saved_tensors": nodes(),
        }

    def examine(self, growth: list[dict[str, Any]], bounds: dict[str, Any]) -> list[object]:
        roles = [(site["site"], ROLES[counter.name_of(site["site"]).role]) for site in growth]
        emptied = None
        if self.is_on_gpu:
            reserved = torch.cuda.memory_reserved()
            torch.cuda.empty_cache()
            emptied = reserved - torch.cuda.memory_reserved()
        trimmed = native.tl_trim_heap()
        examination = {
            "trimmed_bytes": trimmed if trimmed >= 0 else None,
            "emptied_bytes": emptied,
            "roles": [role for role in roles if role[1]],
        }
        sites = [Growth.from_json(site) for site in growth]
        return [examination, self.weigh_holders(sites, bounds)]

    def weigh_holders(self, growth: list[Growth], bounds: dict[str, Any]) -> dict[str, Any] | None:
        def sizes(live: dict[tuple[int, int], int]) -> list[int]:
            return [live.get((site.site, site.layer), 0) for site in growth]

        weights = holders.weigh(growth, bounds, self.session.job["ring"]) or {}
        now = sizes(counter.read_sites())
        # This worker has nothing more to do. In a fork, their finalizers would run a second time.
        unheld = sizes(self.without_variables())
        for found in (one for key in LISTS_OF_HOLDERS for one in weights.get(key, [])):
            found["line"] = found.get("line") or self.session.line_that_stores(found["path"])
        return {**weights, "freed": [before - after for before, after in zip(now, unheld)]}
