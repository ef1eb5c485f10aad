"""Runs the same lines under torchleak and in plain PyTorch, for gpu_self_check.py."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

# So that one check that hangs leaves time for the others.
MAX_SECONDS_PER_COMMAND = 150
PROGRAMS = Path(__file__).with_name("gpu_programs.py")


class NoFigures(Exception):
    pass


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Workload:
    name: str
    setup: str
    step: str
    iterations: int
    # For both sides, such as the allocator's settings.
    variables: dict[str, str] = field(default_factory=dict)
    engine: str = "libtorch"

    def toml(self) -> str:
        blocks = f"setup = '''\n{self.setup}\n'''\nstep = '''\n{self.step}\n'''\n"
        return f"iterations = {self.iterations}\n{blocks}"


@dataclass(frozen=True)
class Run:
    """The recording of one case."""

    folder: Path
    case: dict[str, Any]

    def measured(self) -> dict[str, Any]:
        if self.case["status"] != "measured":
            raise NoFigures(f"{self.case['status']}: {self.case['reason']}")
        return self.case

    def manifest(self) -> dict[str, Any]:
        return json.loads((self.folder / "manifest.json").read_text())

    def rows(self, file: str) -> list[dict[str, str]]:
        with open(self.folder / self.case["folder"] / file, newline="") as lines:
            return list(csv.DictReader(lines))

    def series(self, layer: str) -> dict[int, int]:
        """Bytes by iteration, where sampled."""
        rows, column = self.rows("memory.csv"), f"{layer}_bytes"
        return {int(row["iteration"]): int(row[column]) for row in rows if row.get(column)}


@dataclass
class Bench:
    binary: Path
    device: str
    folder: Path
    # By `time.monotonic`.
    deadline: float

    def json_from(self, command: list[str], variables: dict[str, str], stdin: str = "") -> Any:
        """The exit code is no guide, since a leak that was planted makes it 1."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        pipes: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(
            command, env=os.environ | variables, text=True, start_new_session=True, **pipes
        ) as process:
            try:
                stdout, stderr = process.communicate(stdin, min(left, MAX_SECONDS_PER_COMMAND))
            except BaseException as error:
                os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired) and left < MAX_SECONDS_PER_COMMAND:
                    raise OutOfTime from None
                raise
        try:
            return json.loads(stdout)
        except json.JSONDecodeError:
            sys.stderr.write(stderr)
            last_line = stderr.strip().rpartition("\n")[2]
            raise NoFigures(f"exit {process.returncode}: {last_line}") from None

    def torchleak(self, name: str, words: list[str], **variables: str) -> dict[str, Any]:
        flags = ["--torch", sys.executable, "--device", self.device, "--json"]
        out = ["--out", str(self.folder / name)]
        return self.json_from([str(self.binary), "run", *words, *flags, *out], variables)

    def run(self, workload: Workload) -> Run:
        scenario = self.folder / f"{workload.name}.toml"
        scenario.write_text(workload.toml())
        words = [str(scenario), "--engine", workload.engine]
        summary = self.torchleak(workload.name, words, **workload.variables)
        (case,) = summary["cases"]
        if case["device"] != self.device:
            raise NoFigures(f"it ran on {case['device']}: {case['reason']}")
        return Run(Path(summary["run_dir"]), case)

    def watch(self, program: str, **variables: str) -> Run:
        """One of gpu_programs.py."""
        out = self.folder / "-".join(["watch", program, *map(str.lower, variables)])
        flags = ["--json", "--out", str(out), "--", sys.executable, str(PROGRAMS)]
        command = [str(self.binary), "watch", *flags, program, self.device]
        summary = self.json_from(command, variables)
        return Run(Path(summary["run_dir"]), summary["cases"][0])

    def ask_pytorch(
        self, measure: str, variables: dict[str, str], **arguments: Any
    ) -> dict[str, Any]:
        # A fresh process each time: a context kept here would take memory from the next check.
        script = Path(__file__).with_name("gpu_reference.py")
        request = {"measure": measure, "arguments": arguments | {"device": self.device}}
        return self.json_from([sys.executable, str(script)], variables, json.dumps(request))

    def reference(self, measure: str, workload: Workload, **arguments: Any) -> dict[str, Any]:
        lines = {"setup": workload.setup, "step": workload.step, "iterations": workload.iterations}
        return self.ask_pytorch(measure, workload.variables, **lines, **arguments)

    @cached_property
    def machine(self) -> dict[str, Any]:
        return self.ask_pytorch("machine", {})
