"""Measures how often `compare` and whole nights err, on two cores beside a busy neighbour.

    cargo build --release && python3 scripts/calibrate_gate.py target/release/torchleak

Each trial makes a small git repository, and changes it. Exits 1 if a planted regression is not
reported under its own metric, or if more than 1 in 100 clean changes is called a regression.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from calibrate_compare import WORKLOADS, install_two_builds, start_neighbours
from gate_kinds import CLEAN_IN_PYTHON, PLANTED, Change, clean

# An exit code, and the metrics that regressed.
Result = tuple[int, set[str]]


@dataclass
class Project:
    torchleak: str
    builds: dict[str, Path]
    change: Change
    folder: Path

    def git(self, *words: str) -> None:
        identity = ["-c", "user.name=calibration", "-c", "user.email=calibration@host.test"]
        subprocess.run(["git", *identity, *words], cwd=self.folder, capture_output=True, check=True)

    def call(self, *words: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.torchleak, *words], cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode == 2 or not done.stdout:
            sys.exit(f"torchleak {' '.join(words)}\n{done.stdout}{done.stderr}")
        return done

    def move_to(self, state: int) -> None:
        for name, text in self.change.states[state].items():
            (self.folder / name).write_text(text)
        if self.change.is_committed:
            self.git("init")
            self.git("add", "--", *self.change.states[state])
            self.git("commit", "--allow-empty", "-m", str(state))

    def build(self, state: int) -> str:
        name = self.change.builds[state] if self.change.builds else "2.14.1"
        return str(self.builds.get(name, name))

    def compare(self) -> Result:
        last, workload = len(self.change.states) - 1, ["--engine=auto", "case.toml"]
        if self.change.is_command:
            workload = ["--", "python", "train.py"]
        for state in range(last + 1):
            self.move_to(state)
            if not self.change.is_committed:
                self.call("run", f"--out=run-{state}", *workload)
        if not self.change.is_committed:
            sides = ["run-0", f"run-{last}"]
        elif self.change.builds:
            sides = [f"--torch={self.build(0)}", f"--torch={self.build(last)}", *workload]
        else:
            sides = [f"--rev=HEAD~{last}", "--rev=HEAD", *workload]
        done = self.call("compare", "--json", *sides)
        changes = json.loads(done.stdout)["changes"]
        return done.returncode, {c["metric"] for c in changes if c["outcome"] == "regression"}

    def nights(self) -> Result:
        """One for each state, up to the first that fails."""
        workload = "scenarios = ['case.toml']\nengine = 'auto'"
        if self.change.is_command:
            workload = "command = ['python', 'train.py']"
        for state in range(len(self.change.states)):
            self.move_to(state)
            build, link = self.build(state), self.folder / "libtorch"
            if "/" in build:
                link.unlink(missing_ok=True)
                link.symlink_to(build)
                build = "./libtorch"
            job = f"[jobs.a]\nbuilds = ['{build}']\nmax_bisects = 0\n{workload}"
            (self.folder / "matrix.toml").write_text(job)
            done = self.call("nightly", "--matrix=matrix.toml", "--json")
            problems = json.loads(done.stdout)["jobs"]["a"]["problems"]
            # A first night that fails has caught nothing.
            found = {problem["metric"] for problem in problems if problem["exit"] == 1 and state}
            if done.returncode == 1:
                break
        return done.returncode, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("torchleak", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--clean", type=int, default=50, help="clean trials of each command")
    parser.add_argument("--only", default="", help="only the kinds whose name holds this")
    options = parser.parse_args()
    ways: dict[str, Callable[[Project], Result]] = {
        "compare": Project.compare,
        "nights": Project.nights,
    }
    cleans = [
        (f"{name}, {workload}", change)
        for workload, code in WORKLOADS.items()
        for name, change in clean(*code).items()
    ] + list(CLEAN_IN_PYTHON.items())

    with tempfile.TemporaryDirectory() as scratch:
        plain, marked = install_two_builds(options.torchleak, Path(scratch))
        for flags in (["2.6.0"], ["--python", "2.14.1"]):
            install = [options.torchleak, "torch", "install", *flags]
            subprocess.run(install, stdout=subprocess.DEVNULL, check=True)
        start_neighbours()

        def trial(way: str, name: str, change: Change) -> Result:
            started, builds = time.monotonic(), {"plain": plain, "marked": marked}
            with tempfile.TemporaryDirectory() as folder:
                code, metrics = ways[way](Project(options.torchleak, builds, change, Path(folder)))
            seconds = time.monotonic() - started
            print(f"  {way}, {name}: exit {code} {sorted(metrics)}, {seconds:.0f} s", flush=True)
            return code, metrics

        kinds = {name: change for name, change in PLANTED.items() if options.only in name}
        missed = [
            f"{name} ({way})"
            for (name, change), way in itertools.product(kinds.items(), ways)
            if change.metric not in trial(way, name, change)[1]
        ]
        chosen = itertools.cycle(pair for pair in cleans if options.only in pair[0])
        trials = list(itertools.islice(chosen, options.clean))
        codes = {way: Counter(trial(way, *pair)[0] for pair in trials) for way in ways}

    print(f"{len(kinds)} kinds planted, each in both ways. Missed: {', '.join(missed) or 'none'}")
    for way, count in codes.items():
        print(f"{way}: {count[1]} false alarms and {count[3]} without an answer in {len(trials)}")
    alarms = sum(count[1] for count in codes.values())
    sys.exit(bool(missed) or alarms * 100 > len(trials) * len(ways))


if __name__ == "__main__":
    main()
