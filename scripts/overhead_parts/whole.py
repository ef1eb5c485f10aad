"""What a whole program costs under `watch` and under memray: CPU time and peak memory, over all
processes, from start to report."""

import contextlib
import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from overhead_parts.contenders import HERE
from overhead_parts.steps import python_with_peers
from overhead_parts.table import Row

PROGRAMS = ("mlp", "transformer", "loader", "million_objects", "pure_python")
# By the length of a bare run, in seconds: the most CPU time and memory, as ratios to that run's.
TARGETS = {30: (1.15, 1.25), 5: (1.5, 1.5)}
PURE_PYTHON_TARGETS = {30: (2.0, None), 5: (None, None)}
TRIAL_STEPS = {"transformer": 50}
BETWEEN_READINGS = 0.02
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def proportional_bytes(pid: int | str) -> int:
    """Of the processes below this one. A page that several share counts once."""
    total = 0
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                with contextlib.suppress(OSError):
                    rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
                    total += 1024 * sum(map(int, re.findall(r"^Pss: *(\d+)", rollup, re.M)))
                total += proportional_bytes(child)
    return total


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cost(command: list[str], folder: str) -> Cost:
    """Orphans become our children, so the forks that search for holders count too."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    started, cpu_before, readings = time.perf_counter(), cpu_seconds(), [0, 0]
    stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
    with stdout.open("w") as out, stderr.open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=errors)
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                readings.append(proportional_bytes(os.getpid()))
                time.sleep(BETWEEN_READINGS)
    process.wait()
    # A reading that is made during a fork counts pages twice, so a peak must last for two.
    peak = max(map(min, readings, readings[1:]))
    if "loop " not in stdout.read_text() + stderr.read_text():
        sys.exit(f"{command} failed:\n{stderr.read_text()}")
    return Cost(time.perf_counter() - started, cpu_seconds() - cpu_before, peak, stdout.read_text())


def steps_for(seconds: int, python: str, program: str, folder: str) -> int:
    """So that the bare program takes that long in all, and its loop at least half of it."""
    steps = TRIAL_STEPS.get(program, 1000)
    trial = cost([python, "programs.py", program, str(steps), "clean"], folder)
    loop = float(trial.stdout.split()[1])
    return round(max(seconds - (trial.seconds - loop), seconds / 2) * steps / loop)


def answer(watched: Cost) -> str:
    case = json.loads(watched.stdout)["cases"][0]
    return " in ".join([case["verdict"], *(f"`{held['name']}`" for held in case["held_by"][:1])])


def whole_runs(seconds: int, torchleak: str, folder: str, rounds: int) -> list[Row]:
    python, rows = python_with_peers(torchleak, folder), []
    Path(folder, "programs.py").write_text((HERE / "programs.py").read_text())
    tools = {
        "`watch`": [torchleak, "watch", "--json", "--", python],
        "memray": [python, "-m", "memray", "run", "--follow-fork", "--force", "-qo", "memray.bin"],
    }
    cost([*tools["`watch`"], "programs.py", "mlp", "1", "clean"], folder)  # compiles the probe
    for program in PROGRAMS:
        steps = steps_for(seconds, python, program, folder)
        targets = (PURE_PYTHON_TARGETS if program == "pure_python" else TARGETS)[seconds]
        for state in ("clean", "leaking"):
            words = ["programs.py", program, str(steps), state]
            runs = [
                [cost([*start, *words], folder) for start in ([python], *tools.values())]
                for _ in range(rounds)
            ]
            for at, tool in enumerate(tools, 1):
                label = f"{seconds} s, {program}, {state}: {tool}"
                (bare, own), is_ours = (runs[0][0], runs[0][at]), at == 1
                most_cpu, most_memory = targets if is_ours else (None, None)
                cpu = [run[at].cpu_seconds / run[0].cpu_seconds for run in runs]
                detail = f"{own.cpu_seconds:.1f} and {bare.cpu_seconds:.1f} s"
                rows.append(Row(f"{label}, CPU", cpu, detail, most_cpu))
                memory = [run[at].peak_bytes / run[0].peak_bytes for run in runs]
                detail = f"{own.peak_bytes >> 20} and {bare.peak_bytes >> 20} MiB"
                detail += f"; {answer(own)}" if is_ours else ""
                rows.append(Row(f"{label}, memory", memory, detail, most_memory))
            for recording in Path(folder).glob("memray.bin*"):
                recording.unlink()
    return rows
