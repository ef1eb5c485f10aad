"""Measures how often `watch` errs, on the programs in tests/corpus; see docs/watch.md.

    python3 scripts/calibrate_watch.py target/release/torchleak

Each program runs clean and leaking. Exits 1 on a false leak or a missed one, if over 5% of the
runs are inconclusive, or if the line, the holder or the cause is wrong in over 5% of the leaks.
"""

import argparse
import ast
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
PACKAGES = CORPUS / "requirements.txt"
# Nothing was changed because of its programs.
HELD_OUT = "held_out"
MARK = "# ALLOC"
MAX_SHARE = 0.05
ERRORS = ("false leak", "missed leak", "inconclusive", "wrong line", "wrong holder", "wrong cause")


class Program(NamedTuple):
    file: Path
    name: str
    holder: str | None
    cause: str
    # In its file, or within a notebook's cell.
    lines: set[int]


def marked_lines(text: str) -> set[int]:
    return {number for number, line in enumerate(text.splitlines(), 1) if MARK in line}


def programs() -> Iterator[Program]:
    for file in sorted(CORPUS.glob("*.py")):
        text = file.read_text()
        for node in ast.parse(text).body:
            if not isinstance(node, ast.FunctionDef) or not node.decorator_list:
                continue
            label = node.decorator_list[0]
            if isinstance(label, ast.Call) and ast.unparse(label.func) == "leak":
                holder, cause = map(ast.literal_eval, label.args)
                parts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
                in_cells = {line for cell in parts for line in marked_lines(str(cell))}
                in_file = marked_lines(text) & set(range(node.lineno, (node.end_lineno or 0) + 1))
                for number, line in enumerate(text.splitlines(), 1):
                    if node.name.startswith(line.partition(f"{MARK} ")[2] or " "):
                        in_file.add(number)
                yield Program(file, node.name, holder, cause, in_cells or in_file)


def errors(program: Program, leaks: bool, case: dict[str, Any]) -> list[str]:
    if case["verdict"] == "inconclusive":
        return ["inconclusive"]
    if (case["verdict"] == "leak") != leaks:
        return ["missed leak" if leaks else "false leak"]
    if not leaks:
        return []
    finding, line = case["findings"][0], next((site["line"] for site in case["allocated_at"]), None)
    holder = " ".join(held[key] for held in case["held_by"][:1] for key in ("name", "path"))
    checks = {
        "wrong line": line in program.lines if program.lines else line is None,
        "wrong holder": program.holder in holder if program.holder else not holder,
        "wrong cause": finding.get("pattern", finding["kind"]) == program.cause,
    }
    return [error for error, is_right in checks.items() if not is_right]


def watch(torchleak: Path, python: Path, folder: Path, program: Program, state: str) -> list[str]:
    out = folder / f"{program.file.stem}.{program.name}.{state}"
    command: list[str | Path] = [
        torchleak,
        "watch",
        "--json",
        "--out",
        out,
        "--",
        python,
        "-B",
        program.file,
    ]
    done = subprocess.run(
        [*command, program.name, state], capture_output=True, text=True, cwd=folder
    )
    # The cases that leak come first.
    case = json.loads(done.stdout)["cases"][0]
    if case["status"] != "measured":
        sys.exit(f"{out.name} failed:\n{done.stderr[-3000:]}")
    found = errors(program, state == "leak", case)
    if found:
        print(f"{out.name}: {', '.join(found)}", file=sys.stderr)
    return found


def environment(torchleak: Path, folder: Path) -> Path:
    base = subprocess.check_output([torchleak, "torch", "install", "--python"], text=True).strip()
    subprocess.check_call([f"{base}/bin/python", "-m", "venv", "--system-site-packages", folder])
    python = folder / "bin" / "python"
    subprocess.check_call([python, "-m", "pip", "install", "--quiet", "-r", PACKAGES])
    return python


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("torchleak", type=lambda path: Path(path).resolve())
    parser.add_argument("--python", type=Path, help="one that has the packages already")
    parser.add_argument("--only", action="append", help="programs with this in their file or name")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the recordings")
    options = parser.parse_args()
    chosen = [
        program
        for program in programs()
        if any(part in f"{program.file.stem}.{program.name}" for part in options.only or [""])
    ]
    runs = [(program, state) for program in chosen for state in ("clean", "leak")]

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        python = options.python or environment(options.torchleak, Path(scratch) / "environment")
        found = list(pool.map(lambda run: watch(options.torchleak, python, folder, *run), runs))

    print(f"| programs | runs | {' | '.join(ERRORS)} |\n{'|---' * (2 + len(ERRORS))}|")
    for title, is_held_out in (("in view", False), ("held out", True)):
        own = [
            names
            for (program, _), names in zip(runs, found, strict=True)
            if program.file.stem.startswith(HELD_OUT) == is_held_out
        ]
        counts = Counter(name for names in own for name in names)
        print(f"| {title} | {len(own)} | {' | '.join(str(counts[name]) for name in ERRORS)} |")
    counts = Counter(name for names in found for name in names)
    allowed = [0, 0, MAX_SHARE * len(runs), *[MAX_SHARE * len(chosen)] * 3]
    sys.exit(int(any(counts[name] > most for name, most in zip(ERRORS, allowed, strict=True))))


if __name__ == "__main__":
    main()
