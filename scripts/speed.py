"""Measures torchleak's speed targets, each beside a floor taken in the same run.

    cargo build --release && python3 scripts/speed.py target/release/torchleak

Exits 1 if a target is missed. Run it on an idle machine. `--sweeps` measures those in place of the
rest, once each.
"""

import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 3
MODELS = str(Path(__file__).resolve().parent / "overhead_parts/models.toml")
BUILDS = ["2.13.0", "2.14.1"]


def output(command: list[str], folder: str, **environment: str) -> str:
    """What the command prints. If it fails, so does the script, with the command's words."""
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def compiler_flags(prefix: str) -> tuple[list[str], list[str], list[str]]:
    """The compiler, and its flags for the headers and the libraries of this libtorch."""
    return (
        [os.environ.get("CXX", "c++"), "-std=c++20", "-DGLOG_USE_GLOG_EXPORT"],
        [f"-I{prefix}/include", f"-I{prefix}/include/torch/csrc/api/include"],
        [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-Wl,--no-as-needed", "-ltorch"],
    )


def measure(command: list[str], folder: str, **environment: str) -> tuple[float, float]:
    """Wall and CPU seconds."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall_before, cpu_before = time.perf_counter(), cpu()
    output(command, folder, **environment)
    return time.perf_counter() - wall_before, cpu() - cpu_before


def compare(
    label: str,
    target: float,
    ours: Callable[[], float],
    floor: Callable[[], float],
    rounds: int = ROUNDS,
) -> bool:
    pairs = [(ours(), floor()) for _ in range(rounds)]
    seconds = statistics.median(own for own, _ in pairs)
    ratio = statistics.median(own / other for own, other in pairs)
    outcome = "met" if seconds <= target else "MISSED"
    print(
        f"{label:28} {seconds:6.2f} s   target {target:3} s {outcome:6}   {ratio:6.2f} x its floor",
        flush=True,
    )
    return seconds <= target


def compare_models(torchleak: str, engine: str, folder: str) -> bool:
    """Its floor is the time that the cases' own iterations take, once on each build."""
    output([torchleak, "torch", "install", *BUILDS, *["--python"] * (engine == "python")], folder)
    command = [torchleak, "compare", MODELS, "--json", f"--engine={engine}"]
    floors = []

    def ours() -> float:
        started = time.perf_counter()
        builds = [f"--torch={build}" for build in BUILDS]
        done = subprocess.run([*command, *builds], cwd=folder, capture_output=True, text=True)
        # The two builds may really differ.
        if done.returncode not in (0, 1):
            sys.exit(done.stdout + done.stderr)
        parts = [part for c in json.loads(done.stdout)["changes"] for part in c.get("parts", [])]
        floors.append(sum(p["base"] + p["new"] for p in parts if p["part"] == "whole_run"))
        return time.perf_counter() - started

    return compare(f"six models, {engine} engine", 60, ours, floors.pop)


def sweep(torchleak: str, builds: list[str], load: Callable[[], float], folder: str) -> bool:
    """It is held against starting one process for each trial on each build, as a scenario does."""
    output([torchleak, "torch", "install", *builds], folder)
    command = [torchleak, "sweep", "--json", *(f"--torch={build}" for build in builds)]
    trials = []

    def ours() -> float:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            sys.exit(done.stdout + done.stderr)
        found = json.loads(done.stdout)
        trials.append(found["trials"] * len(builds))
        counts = {kind: len(found[kind]) for kind in ["findings", "improvements", "unconfirmed"]}
        print(f"{found['operators']['run']} operators, {found['trials']} trials, {counts}")
        return time.perf_counter() - started

    def starts() -> float:
        return trials.pop() * statistics.median(load() for _ in range(ROUNDS))

    return compare(f"sweep of {' and '.join(builds)}", [180, 480][len(builds) - 1], ours, starts, 1)


def main(torchleak: str, only_sweeps: bool) -> None:
    prefix = output([torchleak, "torch", "install"], ".")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cpp").write_text("#include <torch/torch.h>\nint main() {}\n")
        Path(folder, "load.cpp").write_text("int main() {}\n")
        compiler, headers, libraries = compiler_flags(prefix)
        measure([*compiler, "load.cpp", "-o", "load", *libraries], folder)
        measure([torchleak, "new", "small"], folder)

        def run(*arguments: str) -> float:
            return measure([torchleak, "run", *arguments], folder)[0]

        def load() -> float:
            return measure(["./load"], folder)[0]

        def build_bridge() -> float:
            with tempfile.TemporaryDirectory() as cache:
                return measure(
                    [torchleak, "torch", "install", prefix], folder, TORCHLEAK_HOME=cache
                )[1]

        def parse_headers() -> float:
            return measure([*compiler, *headers, "-c", "empty.cpp"], folder)[1]

        if only_sweeps:
            met = [sweep(torchleak, builds, load, folder) for builds in (BUILDS[1:], BUILDS)]
            sys.exit(0 if all(met) else 1)
        print("Floors: a process that only loads libtorch; compiling only")
        print("`#include <torch/torch.h>`; the models' own iterations.")
        met = [
            compare("the five cases", 30, run, load),
            compare(
                "one small scenario", 2, lambda: run("small.toml", "--variant", "suspect"), load
            ),
            compare("the bridge, in CPU time", 45, build_bridge, parse_headers),
            *(compare_models(torchleak, engine, folder) for engine in ["libtorch", "python"]),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--sweeps"]):
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()), only_sweeps=len(sys.argv) > 2)
