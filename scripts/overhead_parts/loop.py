"""Runs the workloads in real PyTorch, under the tool that its argument names, and times itself.

It answers a line of "WORKLOAD COUNT SIZE" with the seconds of COUNT batches of SIZE steps.
A line of "core N" pins it.
"""

import importlib
import os
import sys
import textwrap
import time
import tomllib
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

TEMPLATE = """\
import torch
from torch import nn
from torch.nn import functional as F
torch.manual_seed({seed})
torch.set_num_threads({threads})
{setup}
def batch(size):
    for i in range(size):
{body}
"""
READS_RSS = ("import psutil\nprocess = psutil.Process()\n", "rss = process.memory_info().rss\n")


def load(name: str, reads_rss: bool) -> Any:
    """Writes a scenario as a module in the current folder, so that tools see real lines."""
    scenario = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text())
    if reads_rss:
        scenario["setup"] += READS_RSS[0]
        scenario["step"] += READS_RSS[1]
    body = textwrap.indent(scenario["step"], " " * 8)
    Path(f"{name}.py").write_text(TEMPLATE.format(body=body, **scenario))
    importlib.invalidate_caches()
    return importlib.import_module(name).batch


def for_the_process(tool: str) -> AbstractContextManager[Any]:
    if not tool.startswith("memray"):
        return nullcontext()
    memray: Any = importlib.import_module("memray")
    tracker: AbstractContextManager[Any] = memray.Tracker(
        "memray.bin", native_traces=tool == "memray-native"
    )
    return tracker


def for_a_request(tool: str) -> AbstractContextManager[Any]:
    if tool != "profiler":
        return nullcontext()
    profiler: Any = importlib.import_module("torch.profiler")
    profile: AbstractContextManager[Any] = profiler.profile(profile_memory=True, with_stack=True)
    return profile


def main(tool: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    batches = {name: load(name, tool == "psutil") for name in ("mlp", "tiny")}
    with for_the_process(tool):
        for line in sys.stdin:
            if line.startswith("core"):
                os.sched_setaffinity(0, {int(line.split()[1])})
                continue
            name, count, size = line.split()
            seconds = []
            with for_a_request(tool):
                for _ in range(int(count)):
                    started = time.perf_counter()
                    batches[name](int(size))
                    seconds.append(time.perf_counter() - started)
            print("seconds", *seconds, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
