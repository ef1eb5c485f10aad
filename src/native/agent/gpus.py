"""Reads the allocators of a watched program's GPUs, through the probe or else through Python."""

from __future__ import annotations

from typing import Any

from .counter import native
from .driver import note, post
from .probe import Probe

FIGURES = [
    ("allocated_bytes", "current"),
    ("reserved_bytes", "current"),
    ("allocated_bytes", "peak"),
    ("inactive_split_bytes", "current"),
]


class Gpus:
    def __init__(self, torch: Any, probe: Probe | str) -> None:
        """In place of the probe, the reason why there is none."""
        self.cuda, self.probe, self.count = torch.cuda, probe, 0
        native.tl_follow_gpu_blocks()
        if isinstance(probe, Probe):
            probe.call("follow_gpu_blocks")
        self.forget()

    def forget(self) -> None:
        self.has_begun = False
        native.tl_tell_every_iteration(True)

    def before_sample(self) -> None:
        if not self.cuda.is_initialized():
            return
        try:
            if not self.has_begun:
                self.has_begun = True
                self.begin()
            if isinstance(self.probe, str):
                self.read()
        except RuntimeError as error:
            native.tl_tell_every_iteration(False)
            note(f"The GPU's allocator could not be read: {error}")

    def begin(self) -> None:
        self.count = self.cuda.device_count()
        if isinstance(self.probe, Probe):
            native.tl_tell_every_iteration(False)
            self.probe.call("read_gpus", self.count)
        else:
            note(f"Pinned tensors show only in `resident`, since {self.probe}.")
        gpu = max(range(self.count), key=self.cuda.memory_reserved)
        properties = self.cuda.get_device_properties(gpu)
        post("Gpu", [gpu, properties.name, properties.total_memory])

    def read(self) -> None:
        gpus = [self.cuda.memory_stats_as_nested_dict(gpu) for gpu in range(self.count)]
        sums = [sum(gpu[name]["all"][part] for gpu in gpus) for name, part in FIGURES]
        native.tl_give_gpu_figures(*sums, sum(gpu["num_alloc_retries"] for gpu in gpus))
