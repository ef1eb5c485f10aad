"""Builds the twelve native programs: those in examples/, and those in tests/corpus.

Each takes `clean` or `leak`, and a number of steps. What a leaking one should give is
model-labelled, and its rate is worked out from the shapes in its source.
"""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "native"
# The one that tch wants.
TCH_LIBTORCH = "pip:2.15.0"
FLOAT = 4


class Program(NamedTuple):
    command: str
    pace: str
    layer: str
    rate: int
    function: str
    # A part of the holder's name, or None if no holder must be named.
    holder: str | None
    kind: str
    freed: str


PROGRAMS = [
    Program(
        "train",
        "marker",
        "tensor",
        32 * 138 * FLOAT,
        "Net::forward",
        "predictions",
        "retained_history",
        "at_exit",
    ),
    Program(
        "threaded_server",
        "operators",
        "tensor",
        16 * 256 * FLOAT,
        "Server::infer",
        "main",
        "held",
        "before_exit",
    ),
    Program(
        "recurrent",
        "operators",
        "tensor",
        6 * 8 * 128 * FLOAT,
        "advance",
        "state",
        "retained_history",
        "at_exit",
    ),
    Program(
        "host", "operators", "tensor", 32 * 64 * FLOAT, "predict", None, "never_freed", "never"
    ),
    Program(
        "scripted",
        "operators",
        "tensor",
        16 * 256 * FLOAT,
        "collate",
        "main",
        "held",
        "before_exit",
    ),
    Program(
        "export_rows", "operators", "heap", 512 * FLOAT, "first_row", None, "never_freed", "never"
    ),
    Program(
        "tch/cases tensor-list",
        "operators",
        "tensor",
        100_000 * FLOAT,
        "tensor_list",
        "main",
        "held",
        "before_exit",
    ),
    Program(
        "tch/threaded_server",
        "operators",
        "tensor",
        16 * 256 * FLOAT,
        "embed",
        "main",
        "held",
        "before_exit",
    ),
    Program(
        "tch/own_allocator",
        "operators",
        "tensor",
        64 * 272 * FLOAT,
        "load_batch",
        None,
        "retained_history",
        "before_exit",
    ),
    Program(
        "tch/replay",
        "backward",
        "tensor",
        8 * 128 * FLOAT,
        "observe",
        "main",
        "held",
        "before_exit",
    ),
    Program(
        "tch/beam",
        "operators",
        "tensor",
        8 * 128 * FLOAT,
        "summarise",
        None,
        "never_freed",
        "never",
    ),
    Program("tch/audit_log", "operators", "heap", 2000, "record", "LOG", "held", "never"),
]


def libtorch(torchleak: str, *spec: str) -> Path:
    prefix = Path(
        subprocess.check_output([torchleak, "torch", "install", *spec], text=True).strip()
    )
    return prefix / "torch" if (prefix / "torch/lib").is_dir() else prefix


def cargo(torchleak: str, package: str, *words: str) -> None:
    root = libtorch(torchleak, TCH_LIBTORCH)
    variables = {"LIBTORCH": str(root), "CARGO_TARGET_DIR": str(FOLDER), "TORCHLEAK": torchleak}
    variables["LD_LIBRARY_PATH"] = str(root / "lib")
    subprocess.run(["cargo", *words], cwd=ROOT / package, env=os.environ | variables, check=True)


def build(torchleak: str) -> None:
    cargo(torchleak, "examples/tch", "build", "--release", "--all-targets")
    cargo(torchleak, "tests/corpus/tch", "build", "--release", "--examples")
    shutil.copytree(FOLDER / "release/examples", FOLDER / "tch", dirs_exist_ok=True)
    subprocess.run(["strip", "--strip-debug", FOLDER / "tch/replay"], check=True)

    corpus, variables = (
        ROOT / "tests/corpus/cpp",
        os.environ | {"LIBTORCH": str(libtorch(torchleak))},
    )
    for source in [ROOT / "examples/cpp/train.cpp", *corpus.glob("*.cpp")]:
        name, flags = source.stem, [] if source.stem == "recurrent" else ["-g"]
        name, flags = (
            ("plugin.so", ["-g", "-shared", "-fPIC"]) if name == "plugin" else (name, flags)
        )
        if not (FOLDER / name).exists() or (FOLDER / name).stat().st_mtime < source.stat().st_mtime:
            script = ROOT / "examples/cpp/build.sh"
            subprocess.run([script, source, FOLDER / name, *flags], env=variables, check=True)
    subprocess.run(["cc", "-O2", corpus / "host.c", "-o", FOLDER / "host", "-ldl"], check=True)


def launcher(torchleak: str, command: str) -> tuple[list[str], dict[str, str]]:
    """The words and the environment that start it, in FOLDER."""
    variables = dict(os.environ)
    if command.startswith("tch/"):
        variables["LD_LIBRARY_PATH"] = str(libtorch(torchleak, TCH_LIBTORCH) / "lib")
    return f"./{command}".split(), variables
