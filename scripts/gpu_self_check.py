"""Holds torchleak's figures on a GPU against PyTorch's own, nvidia-smi's and CUDA events'.

    python scripts/gpu_self_check.py target/release/torchleak --out self-check.md

Run it with the Python that has PyTorch, on a card that nobody else is using: one check fills it.
Needs a C++ compiler, and no network. Prints a Markdown table, and exits 1 if a check fails.
The most telling checks come first, and `--out` is saved after each row.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gpu_checks import CHECKS
from gpu_runs import Bench, NoFigures, OutOfTime
from gpu_table import FAIL, Row, failed, markdown, not_checked

# A figure that is missing or of the wrong kind fails its check, and the others still run.
TROUBLE = (NoFigures, OSError, subprocess.SubprocessError, LookupError, TypeError, ValueError)
SECONDS_TO_FINISH = 5


def cuda_device(text: str) -> str:
    if not re.fullmatch(r"cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError("give cuda or cuda:N")
    return "cuda:0" if text == "cuda" else text


def describe(bench: Bench) -> dict[str, str]:
    machine = bench.machine
    version = subprocess.check_output([bench.binary, "--version"], text=True)
    return {
        "GPU": f"{machine['name']}, {machine['memory_bytes'] / 2**30:.0f} GiB",
        "Driver": machine["driver"] or "unknown",
        "PyTorch": machine["torch"],
        "CUDA": str(machine["cuda"]),
        "cuDNN": str(machine["cudnn"]),
        "torchleak": version.removeprefix("torchleak "),
    }


def run_checks(bench: Bench, only: list[str] | None) -> Iterator[Row]:
    for check in CHECKS:
        if only and check.__name__ not in only:
            continue
        name = check.__name__.replace("_", " ")
        print(f"Checking: {name}", file=sys.stderr, flush=True)
        try:
            yield from check(bench)
        except OutOfTime:
            yield not_checked(name, "the time was up")
        except TROUBLE as error:
            yield failed(name, f"{type(error).__name__}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("torchleak", type=Path, help="the binary")
    parser.add_argument("--device", type=cuda_device, default="cuda:0", metavar="cuda:N")
    parser.add_argument("--out", type=Path, metavar="FILE.md", help="also write the table here")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the recordings here")
    names = [check.__name__ for check in CHECKS]
    parser.add_argument("--only", choices=names, action="append", help="run this check; repeatable")
    parser.add_argument("--minutes", type=float, default=8, help="stop by then (default: 8)")
    arguments = parser.parse_args()

    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        deadline = started + 60 * arguments.minutes - SECONDS_TO_FINISH
        bench = Bench(arguments.torchleak.resolve(), arguments.device, folder, deadline)
        try:
            machine = describe(bench)
        except (*TROUBLE, OutOfTime) as error:
            sys.exit(f"Nothing was checked: {error!r}")
        rows: list[Row] = []
        for row in run_checks(bench, arguments.only):
            rows.append(row)
            text = markdown(machine | {"Took": f"{time.monotonic() - started:.0f} s"}, rows)
            if arguments.out:
                arguments.out.parent.mkdir(parents=True, exist_ok=True)
                arguments.out.write_text(text)
    print(text, end="")
    sys.exit(1 if any(row.outcome == FAIL for row in rows) else 0)


if __name__ == "__main__":
    main()
