"""Measures how often `compare` errs about time, on two cores beside a busy neighbour.

    cargo build --release && python3 scripts/calibrate_compare.py target/release/torchleak

A build is compared with itself, and with a copy of itself under another version number, on which
the scenario does its work 11 times in place of 10. Exits 1 if more than 1 in 100 of the first kind
is called a regression, or fewer than 9 in 10 of the second. Recordings of one build are held
against each other too.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

PLANTED_PATCH = 99
RECORDINGS = 10
# Each has a set-up, and one unit of work.
WORKLOADS = {
    "tiny operators": ("x = torch.rand(16)", "(x + x).relu().sum()"),
    "MLP training step": (
        "model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))\n"
        "sgd = torch.optim.SGD(model.parameters(), lr=0.01)\n"
        "x, y = torch.rand(32, 64), torch.randint(10, (32,))",
        "sgd.zero_grad(); F.cross_entropy(model(x), y).backward(); sgd.step()",
    ),
    "matrix product": ("x = torch.rand(128, 128)", "x @ x"),
    "streaming 2 MiB": ("x, y = torch.rand(262144), torch.rand(262144)", "x.mul_(1.0).add_(y)"),
}


def scenario(setup: str, work: str) -> str:
    return (
        f"iterations = 60\nsetup = '''\n{setup}\n"
        f"units = 11 if torch.__version__.endswith('.{PLANTED_PATCH}') else 10\n'''\n"
        f"step = '''\nfor _ in range(units):\n    {work}\n'''\n"
    )


def copy_under_another_version(prefix: Path, copy: Path) -> None:
    copy.mkdir()
    subprocess.run(["cp", "-rs", prefix / "include", copy], check=True)
    (copy / "lib").symlink_to(prefix / "lib")
    for header in (copy / "include/torch").rglob("version.h"):
        text = re.sub(
            r"(define TORCH_VERSION_PATCH) \d+", rf"\1 {PLANTED_PATCH}", header.read_text()
        )
        header.unlink()
        header.write_text(text)


def be_a_busy_neighbour(seed: int, share_asleep: float) -> None:
    """Computes, floods the caches or sleeps, each for up to a second."""
    rng, block = random.Random(seed), bytearray(64 << 20)
    while True:
        mood, until = rng.random(), time.monotonic() + rng.random()
        while time.monotonic() < until:
            if mood < share_asleep:
                time.sleep(0.01)
            elif mood < (1 + share_asleep) / 2:
                bytes(block)
            else:
                sum(range(100_000))


def install_two_builds(torchleak: str, folder: Path) -> tuple[Path, Path]:
    """The pinned build, and a copy of it that a scenario can tell from it."""

    def install(*spec: str) -> Path:
        command = [torchleak, "torch", "install", *spec]
        return Path(subprocess.check_output(command, text=True).strip())

    build, copy = install(), folder / "copy"
    copy_under_another_version(build, copy)
    install(str(copy))
    return build, copy


def start_neighbours() -> None:
    """Of two cores, one is taken for good, and the other now and then."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for seed, share_asleep in enumerate([0.0, 0.6]):
        arguments = (seed, share_asleep)
        multiprocessing.Process(target=be_a_busy_neighbour, args=arguments, daemon=True).start()


def compare(torchleak: str, work: str, new_build: Path, base_build: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.toml").write_text(scenario(*WORKLOADS[work]))
        builds = ["--torch", str(base_build), "--torch", str(new_build)]
        command = [torchleak, "compare", "case.toml", "--json", *builds]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not result.stdout:
        sys.exit(result.stderr)
    changes: list[dict[str, Any]] = json.loads(result.stdout)["changes"]
    change = next(change for change in changes if change["metric"] == "time")
    return change | {"alarm": result.returncode == 1}


def alarms(label: str, trials: int, torchleak: str, builds: tuple[Path, Path]) -> int:
    changes, started = [], time.monotonic()
    for trial in range(trials):
        work = list(WORKLOADS)[trial % len(WORKLOADS)]
        change = compare(torchleak, work, new_build=builds[1], base_build=builds[0])
        changes.append(change)
        detail = f"{change['ratio']:.3f}, {change['pairs']} pairs, {change['outcome']}"
        print(f"  {label}, {work}: {detail}", file=sys.stderr, flush=True)
    ratios = [change["ratio"] for change in changes]
    outcomes = Counter(change["outcome"] for change in changes)
    count = sum(change["alarm"] for change in changes)
    print(
        f"{label}: {count} alarms in {trials}; {dict(outcomes)}; ratios {min(ratios):.3f} to "
        f"{max(ratios):.3f}, median {statistics.median(ratios):.3f}; "
        f"{(time.monotonic() - started) / trials:.1f} s each",
        flush=True,
    )
    return count


def alarms_between_recordings(torchleak: str, build: Path) -> tuple[int, int]:
    """Returns the alarms and the trials. By its path, the build is not known to be the same."""
    codes = []
    for workload in WORKLOADS.values():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "case.toml").write_text(scenario(*workload))
            runs = [str(number) for number in range(RECORDINGS)]
            for run in runs:
                command = [torchleak, "run", "case.toml", "--torch", str(build), "--out", run]
                subprocess.run(command, cwd=folder, capture_output=True, check=True)
            for pair in itertools.permutations(runs, 2):
                command = [torchleak, "compare", *pair]
                codes.append(subprocess.run(command, cwd=folder, capture_output=True).returncode)
    count = sum(code != 0 for code in codes)
    print(f"recordings of one build: {count} alarms in {len(codes)}", flush=True)
    return count, len(codes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("torchleak", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--same", type=int, default=100, help="trials of a build against itself")
    parser.add_argument("--slower", type=int, default=30, help="trials with a 10%% slowdown")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        build, slower = install_two_builds(options.torchleak, Path(folder))
        start_neighbours()
        recorded, pairs = alarms_between_recordings(options.torchleak, build)
        caught = alarms("10% slower", options.slower, options.torchleak, (build, slower))
        false_alarms = alarms("against itself", options.same, options.torchleak, (build, build))
    is_jumpy = false_alarms * 100 > options.same or recorded * 100 > pairs
    sys.exit(is_jumpy or caught * 10 < options.slower * 9)


if __name__ == "__main__":
    main()
