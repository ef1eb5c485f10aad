"""The cost of a step: torchleak's passes over the C++ floor, and each peer over plain Python."""

import json
import re
import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from overhead_parts.contenders import HERE, BareTimePass, Contender, MemoryPass, PythonLoop
from overhead_parts.table import Row
from overhead_parts.turns import WORKLOADS, Round, one_round, ratios
from speed import compiler_flags, measure, output

FLOOR, BARE, MEMORY, PYTHON = "the C++ loop", "bare-time pass", "memory pass", "plain Python"
WATCH = "`torchleak watch`"
NAMES = {"mlp": "MLP", "tiny": "tiny operators"}
TARGETS = {
    (BARE, "mlp"): 1.05,
    (BARE, "tiny"): 1.25,
    (MEMORY, "mlp"): 1.05,
    (MEMORY, "tiny"): 1.15,
    (WATCH, "mlp"): 1.10,
}
CHECKED_STEPS = 20
PASS_TURNS = 60
PEER_TURNS = 15


def row(rounds: list[Round], workload: str, name: str, base: str) -> Row:
    own, other = (statistics.median(times[key] for times in rounds) * 1e6 for key in (name, base))
    label, detail = f"{NAMES[workload]}: {name} over {base}", f"{own:.1f} and {other:.1f} µs"
    return Row(label, ratios(rounds, name, base), detail, TARGETS.get((name, workload)))


def common_job(torchleak: str, folder: str) -> dict[str, Any]:
    """What every worker's job has. The loader's log says which bridge this binary uses."""
    command = [torchleak, "run", str(HERE / "tiny.toml"), "-n", "200", "--json"]
    summary = json.loads(output(command, folder, LD_DEBUG="files", LD_DEBUG_OUTPUT="loaded"))
    logs = "".join(log.read_text() for log in Path(folder).glob("loaded.*"))
    bridge = re.findall(r"file=(.*)/probe\.so ", logs)[0]
    return {"bridge": {"folder": bridge}, "torch": summary["cases"][0]["torch"]}


def check_same_work(torchleak: str, job: dict[str, Any], floor: str, workload: str) -> None:
    """The floor must call the same kernels as often, and reach the same result to the bit."""
    result, *lines = output([floor, "describe", workload, str(CHECKED_STEPS)], ".").splitlines()
    expected = Counter({name: int(calls) for name, calls in (line.split("\t") for line in lines)})
    text = (HERE / f"{workload}.toml").read_text()

    worker = BareTimePass(torchleak, job, text)
    found: Counter[str] = Counter()
    for kernel in worker.ask("Profile", "Profiled", iterations=CHECKED_STEPS, seconds=60)[
        "kernels"
    ]:
        found[kernel["kernel"]] += kernel["calls"]
    worker.close()
    if found != expected:
        sys.exit(f"{workload}: only torchleak calls {found - expected}, C++ {expected - found}")

    check = f"assert i != {CHECKED_STEPS - 1} or result.item() == {result}, 'C++ gets {result}'\n"
    worker = BareTimePass(torchleak, job, text.removesuffix("'''\n") + check + "'''\n")
    worker.time(workload, 1, CHECKED_STEPS)
    worker.close()


def passes(torchleak: str, folder: str, rounds: int) -> list[Row]:
    compiler, headers, libraries = compiler_flags(output([torchleak, "torch", "install"], folder))
    floor, source = str(Path(folder, "floor")), str(HERE / "floor.cpp")
    build = [*compiler, *headers, "-O2", "-DNDEBUG", source, "-o", floor]
    measure([*build, *libraries, "-ltorch_cpu", "-lc10"], folder)
    job, rows = common_job(torchleak, folder), []
    for workload in WORKLOADS:
        check_same_work(torchleak, job, floor, workload)
        text = (HERE / f"{workload}.toml").read_text()
        starters: dict[str, Callable[[], Contender]] = {
            FLOOR: partial(Contender, [floor]),
            BARE: partial(BareTimePass, torchleak, job, text),
            MEMORY: partial(MemoryPass, torchleak, job, text),
        }
        times = [one_round(starters, [workload], PASS_TURNS)[workload] for _ in range(rounds)]
        rows += [row(times, workload, BARE, FLOOR), row(times, workload, MEMORY, BARE)]
    return rows


def python_with_peers(torchleak: str, folder: str) -> str:
    base = Path(output([torchleak, "torch", "install", "--python"], folder), "bin", "python")
    measure([str(base), "-m", "venv", "--system-site-packages", "peers"], folder)
    python = str(Path(folder, "peers", "bin", "python"))
    measure([python, "-m", "pip", "install", "psutil", "memray"], folder)
    return python


def peers(torchleak: str, folder: str, rounds: int) -> list[Row]:
    python = python_with_peers(torchleak, folder)
    loop = [python, str(HERE / "loop.py")]
    commands = {
        PYTHON: [*loop, "none"],
        WATCH: [torchleak, "watch", "--", *loop, "none"],
        "a psutil loop": [*loop, "psutil"],
        "memray": [*loop, "memray"],
        "memray with native stacks": [*loop, "memray-native"],
        "torch.profiler": [*loop, "profiler"],
    }
    if shutil.which("heaptrack"):
        # Without a display it does not open its viewer at the end.
        commands["heaptrack"] = ["env", "-u", "DISPLAY", "heaptrack", *loop, "none"]
    else:
        print("heaptrack is not installed, and is left out: `apt install heaptrack`.\n")
    starters = {name: partial(PythonLoop, command) for name, command in commands.items()}
    times = [one_round(starters, WORKLOADS, PEER_TURNS) for _ in range(rounds)]
    return [
        row([both[workload] for both in times], workload, name, PYTHON)
        for workload in WORKLOADS
        for name in commands
        if name != PYTHON
    ]


def against_best_peer(rows: list[Row]) -> list[Row]:
    """The memory pass must add less to its loop than any peer adds to Python's."""
    found = []
    for name in NAMES.values():
        own = [row for row in rows if row.label.startswith(f"{name}: {MEMORY}")]
        others = [row for row in rows if re.match(f"{name}: (?!{WATCH}).* {PYTHON}", row.label)]
        if own and others:
            best = min(others, key=lambda row: row.value)
            label = f"{name}: {MEMORY}, against the best peer"
            found.append(Row(label, own[0].values, best.label.split(": ")[1], best.value))
    return found
