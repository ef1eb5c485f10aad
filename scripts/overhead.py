"""Measures torchleak's overhead beside a C++ loop and beside its peers; see docs/speed.md.

    cargo build --release && python3 scripts/overhead.py target/release/torchleak

Prints a Markdown table, and exits 1 if a target is missed. An idle machine gives the best figures.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from overhead_parts import native, runs, steps, table, whole

# Each part, and the sets of fresh processes that it takes.
PARTS: dict[str, tuple[Callable[[str, str, int], list[table.Row]], int]] = {
    "short-programs": (partial(whole.whole_runs, 5), 1),
    "long-programs": (partial(whole.whole_runs, 30), 1),
    "native-programs": (native.whole_runs, 3),
    "passes": (steps.passes, 9),
    "peers": (steps.peers, 3),
    "verdict": (runs.verdict, 5),
    "scaling": (runs.scaling, 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("torchleak", type=Path, help="a release build")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; repeatable")
    parser.add_argument("--rounds", type=int, help="sets of fresh processes for each figure")
    options = parser.parse_args()
    if not options.torchleak.is_file():
        parser.error(f"{options.torchleak} is not a file")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")

    rows = []
    for name in options.only or PARTS:
        (part, rounds), started = PARTS[name], time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            rows += part(str(options.torchleak.resolve()), folder, options.rounds or rounds)
        print(f"{name}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
    rows += steps.against_best_peer(rows)
    print(table.markdown(rows))
    sys.exit(1 if any(row.is_missed for row in rows) else 0)


if __name__ == "__main__":
    main()
