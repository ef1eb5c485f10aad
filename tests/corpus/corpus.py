"""What the programs of the corpus share. `scripts/calibrate_watch.py` runs them.

    python tests/corpus/FILE.py PROGRAM clean|leak

Each program is a function. `@leak` says what `watch` should find when it leaks, and `# ALLOC`
marks the lines that may be named. In shared code, the start of the
program's name follows it. These labels are model-labelled.
"""

import sys

import torch

LEAKS = sys.argv[2] == "leak"
torch.manual_seed(0)
torch.set_num_threads(1)


def leak(holder, cause):
    """`holder` is part of its name or path, if there is one. `cause` is a kind or a pattern."""
    return lambda program: program


def step():
    sys.audit("torchleak.step")


def run(programs):
    programs[sys.argv[1]]()
