#!/usr/bin/env python3
"""Finds a torchleak binary, and runs `torchleak nightly` with the same arguments."""

import argparse
import os
import shutil
import sys


def main() -> int:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--torchleak", default=os.environ.get("TORCHLEAK"))
    given = parser.parse_known_args()[0].torchleak
    candidates = [given] if given else ["target/release/torchleak", "torchleak"]
    for binary in filter(None, map(shutil.which, candidates)):
        os.execv(binary, [binary, "nightly", *sys.argv[1:]])
    print(
        f"error: cannot run {' or '.join(candidates)}; "
        "build it with `cargo build --release`, or name it with --torchleak",
        file=sys.stderr,
    )
    return 2


sys.exit(main())
