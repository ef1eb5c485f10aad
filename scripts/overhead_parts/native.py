"""What a whole native program costs under `watch` and under heaptrack, from start to report."""

import ctypes
import os
import shutil
import subprocess
import time

from overhead_parts import native_programs
from overhead_parts.table import Row
from overhead_parts.whole import PR_SET_CHILD_SUBREAPER, cpu_seconds

TARGET = 1.15
# Each takes about five seconds with so many steps.
STEPS = {
    "train": 30_000,
    "threaded_server": 120_000,
    "scripted": 100_000,
    "tch/replay": 60_000,
    "tch/beam": 100_000,
    "tch/audit_log": 100_000,
}


def cost(command: list[str], variables: dict[str, str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time over all processes."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    started, cpu_before = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, cwd=native_programs.FOLDER, env=variables, capture_output=True)
    if done.returncode > 1:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode()}")
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return time.perf_counter() - started, cpu_seconds() - cpu_before


def whole_runs(torchleak: str, folder: str, rounds: int) -> list[Row]:
    native_programs.build(torchleak)
    tools = {"`watch`": [torchleak, "watch", "--out", folder, "--"]}
    if shutil.which("heaptrack"):
        tools["heaptrack"] = ["heaptrack", "--output", f"{folder}/heaptrack"]
    else:
        print("heaptrack is not installed, so it is left out.")
    subprocess.run([*tools["`watch`"], "true"], capture_output=True)  # compiles the counter
    rows = []
    for program, steps in STEPS.items():
        words, variables = native_programs.launcher(torchleak, program)
        for state in ("clean", "leak"):
            starts, command = [[], *tools.values()], [*words, state, str(steps)]
            runs = [[cost(start + command, variables) for start in starts] for _ in range(rounds)]
            for at, tool in enumerate(tools, 1):
                for part, what in enumerate(["time", "CPU"]):
                    ratios = [run[at][part] / run[0][part] for run in runs]
                    detail = f"{runs[0][at][part]:.1f} and {runs[0][0][part]:.1f} s"
                    most = TARGET if at == 1 else None
                    rows.append(Row(f"{program}, {state}: {tool}, {what}", ratios, detail, most))
    return rows
