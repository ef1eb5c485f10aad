"""Sweeps each minor release against the one before, and checks the worst findings in plain PyTorch.

    python3 scripts/sweep_releases.py target/release/torchleak results/releases

It prints the two tables of docs/sweep.md. It takes over an hour, and fetches about 50 GB. A pair
that has its folder already is not swept again.
"""

import argparse
import json
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

# Builds from one source differ least in their compilers and libraries. conda-forge lacks 2.2, 2.11
# and whatever came after 2.14.
ROWS = [
    "2.0.0 2.1.2",
    "pip:2.1.2 pip:2.2.2 pip:2.3.1",
    "2.3.1 2.4.1 2.5.1 2.6.0 2.7.1 2.8.0 2.9.1 2.10.0",
    "pip:2.10.0 pip:2.11.0 pip:2.12.1",
    "2.12.1 2.13.0 2.14.1",
    "pip:2.14.1 pip:2.15.0 pip:2.16.0",
]
PAIRS = [pair for row in ROWS for pair in pairwise(row.split())]
NEWEST = PAIRS[-1][1]
# Other outputs are not counted, since so many of them are fixes.
METRICS = ["time", "peak", "leak", "runs"]
WORST = 20
THRESHOLD = 1.5
# The fastest of so many processes counts.
REPEATS = 3
# Less growth than this is Python's own.
MIN_LEAK_BYTES = 64
FIGURES = {
    "time": r"Time per iteration: ([\d,.]+) us",
    "leak": r"malloc bytes +([-+][\d,.]+)",
    "peak": r"Peak of one step's tensors: ([\d,]+) bytes",
}
UNITS = {"time": "µs", "leak": "B", "peak": "B"}
# To one digit, so that another rounding is seldom taken for another result.
PRINT_RESULT = """
import hashlib
parts = result if isinstance(result, (list, tuple)) else [result]
dense = [torch.as_tensor(part).detach().to_dense() for part in parts if part is not None]
flat = [torch.view_as_real(part.resolve_conj()) if part.is_complex() else part for part in dense]
seen = [(p.dtype, p.shape, [f"{round(x, 2) + 0:.0e}" for x in p.flatten().tolist()]) for p in flat]
print(hashlib.sha256(repr(seen).encode()).hexdigest())
"""


class Found(NamedTuple):
    builds: list[str]
    finding: dict[str, Any]


def sweep(torchleak: Path, folder: Path, base: str, new: str) -> dict[str, Any]:
    out = folder / f"{base}-{new}".replace(":", "")
    if not (out / "sweep.json").exists():
        # The tables have no improvements, so no time goes to confirming them.
        flags = ["--torch", base, "--torch", new, "--device", "cpu", "--budget", "1s"]
        flags += ["--threshold", "100%"]
        subprocess.run([torchleak, "sweep", *flags, "--out", out], stdout=subprocess.DEVNULL)
    return json.loads((out / "sweep.json").read_text())


def measure(torchleak: Path, build: str, finding: dict[str, Any]) -> float | str:
    """What the script in the finding's report prints on that build."""
    install = [str(torchleak), "torch", "install", "--python", build]
    python = Path(subprocess.check_output(install, text=True).strip()) / "bin/python"
    script = Path(finding["report"]).read_text().split("```python\n")[1].split("```")[0]
    metric, figures = finding["metric"], []
    script += PRINT_RESULT if metric == "output" else ""
    for _ in range(REPEATS if metric == "time" else 1):
        with tempfile.TemporaryDirectory() as empty:
            done = subprocess.run([python, "-c", script], cwd=empty, capture_output=True, text=True)
        if done.returncode != 0 or metric == "runs":
            return "fails" if done.returncode else "runs"
        if metric == "output":
            return done.stdout.splitlines()[-1]
        figures += [
            float(text.replace(",", "")) for text in re.findall(FIGURES[metric], done.stdout)
        ]
    return min(figures)


def is_worse(metric: str, base: float | str, new: float | str) -> bool:
    if isinstance(base, str) or isinstance(new, str):
        return base not in ("fails", new) and (new == "fails") == (metric == "runs")
    return new > max(base * THRESHOLD, MIN_LEAK_BYTES if metric == "leak" else 0)


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def check(torchleak: Path, found: Found) -> tuple[bool, str]:
    finding, metric = found.finding, found.finding["metric"]
    base, new, newest = (measure(torchleak, build, finding) for build in [*found.builds, NEWEST])
    held = is_worse(metric, base, new)

    def show(figure: float | str) -> str:
        if isinstance(figure, float):
            return f"{figure:,.{1 if figure < 100 else 0}f} {UNITS[metric]}"
        return figure if figure in ("runs", "fails") else "same" if figure == base else "differs"

    layout = [finding["layout"]] * (finding["layout"] != "strided")
    call = ", ".join([finding["dtype"], *layout, finding["inputs"], finding["mode"]])
    ratio = f" {finding['ratio']:.1f}×" if finding["ratio"] else ""
    shown = ["-" if metric == "output" else show(base), show(new), show(newest)]
    name, pair = f"`{finding['op'].removeprefix('aten::')}`", " → ".join(found.builds)
    return held, row(name, call, pair, metric + ratio, *shown, "yes" if held else "**no**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torchleak", type=Path)
    parser.add_argument("folder", type=Path, help="for the sweeps")
    arguments = parser.parse_args()
    torchleak, everything = arguments.torchleak.resolve(), []

    print(row("Builds", "Operators", *METRICS), row(*["---"] * (2 + len(METRICS))), sep="\n")
    for base, new in PAIRS:
        result = sweep(torchleak, arguments.folder.resolve(), base, new)
        counts = [sum(one["metric"] == metric for one in result["findings"]) for metric in METRICS]
        print(row(f"{base} → {new}", f"{result['operators']['run']:,}", *counts), flush=True)
        everything += [Found([base, new], finding) for finding in result["findings"]]

    headings = ["Operator", "Call", "Builds", "The sweep", "Base", "New", NEWEST, "Held"]
    print("", row(*headings), row(*["---"] * len(headings)), sep="\n")
    count = 0
    for found in sorted(everything, key=lambda found: -found.finding["severity"])[:WORST]:
        held, line = check(torchleak, found)
        count += held
        print(line, flush=True)
    print(f"\n{count} of {WORST} held.")


if __name__ == "__main__":
    main()
