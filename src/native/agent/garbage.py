"""Collects garbage between repeats of a step, so that it is not taken for growth."""

from __future__ import annotations

import gc
import sys

from . import counter

# Collections may take as long as the steps do, and this much more.
SECONDS_FOR_COLLECTING = 1.0


class Collector:
    def __init__(self) -> None:
        self.modules = 0
        # Its caller adds to this.
        self.seconds = 0.0

    def is_affordable(self, seconds_in_all: float) -> bool:
        return 2 * self.seconds <= seconds_in_all + SECONDS_FOR_COLLECTING

    def collect(self) -> None:
        """It also empties Python's free lists, and leaves older objects frozen."""
        counter.clear_type_cache()
        if not gc.isenabled():
            # Then garbage does pile up, so it is hidden from this collection.
            gc.freeze()
            gc.collect()
            gc.unfreeze()
            return
        gc.collect()
        if self.modules != len(sys.modules):
            # Or each collection would walk all that was imported.
            self.modules = len(sys.modules)
            gc.freeze()

    def collect_all(self) -> None:
        gc.unfreeze()
        self.modules = 0
        self.collect()
