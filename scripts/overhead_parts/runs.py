"""The cost of whole runs: the time to a verdict, and how time and memory scale."""

import re
import statistics
import subprocess
import time
from pathlib import Path

from overhead_parts.table import Row
from speed import measure, output

FEW, MANY = 1_000_000, 10_000_000
ONE_OPERATOR = "setup = 'x = torch.ones(4)'\nstep = 'y = x + x'\ndevice = 'cpu'\n"


def ratio_row(label: str, pairs: list[tuple[float, float]], most: float) -> Row:
    own, other = map(statistics.median, zip(*pairs, strict=True))
    return Row(label, [a / b for a, b in pairs], f"{own:.2f} and {other:.2f} s", most)


def verdict(torchleak: str, folder: str, rounds: int) -> list[Row]:
    python = Path(output([torchleak, "torch", "install", "--python"], folder), "bin", "python")
    measure([torchleak, "new", "small"], folder)
    case = ["small.toml", "--variant", "suspect"]
    Path(folder, "small.py").write_text(output([torchleak, "export", *case], folder) + "\n")

    def pair() -> tuple[float, float]:
        ours = measure([torchleak, "run", *case], folder)[0]
        return ours, measure([str(python), "small.py"], folder)[0]

    pair()  # fills the page cache
    label = "a verdict on a small scenario, over its Python script"
    return [ratio_row(label, [pair() for _ in range(rounds)], 0.5)]


def seconds_and_peak(command: list[str], folder: str) -> tuple[float, int]:
    """The peak is in bytes, and of that process alone: `getrusage` would add its workers."""
    started, peak_kib = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.005)
    if process.returncode != 0:
        raise SystemExit(f"{command} ended with status {process.returncode}")
    return time.perf_counter() - started, peak_kib * 1024


def scaling(torchleak: str, folder: str, rounds: int) -> list[Row]:
    Path(folder, "long.toml").write_text(ONE_OPERATOR)

    def run(iterations: int) -> tuple[float, int]:
        return seconds_and_peak([torchleak, "run", "long.toml", "-n", str(iterations)], folder)

    runs = [(run(MANY), run(FEW)) for _ in range(rounds)]
    times = [(many[0], few[0]) for many, few in runs]
    peaks = [many[1] / 1e6 for many, _ in runs]
    return [
        ratio_row("10 million iterations, over 1 million", times, 10),
        Row("the driver's peak memory at 10 million", peaks, most=100, unit="MB"),
    ]
