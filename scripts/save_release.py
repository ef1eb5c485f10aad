"""Saves what a released torchleak writes and prints. tests/cli/released.rs holds later ones to it.

    python3 scripts/save_release.py TORCHLEAK tests/released/format-N.tar.gz

Run it from the checkout of that release. It needs libtorch 2.1.2 and 2.14.1, which it fetches.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Any later version draws these again.
DERIVED = {".png", ".svg", ".html"}

STEADY = "iterations = 60\nsetup = 'kept = []'\nstep = 'x = torch.ones(256)'\n"
LEAKING = STEADY.replace("x = torch.ones(256)", "kept.append(torch.ones(256))")
KINDS = """\
iterations = 100
step = 'x = torch.ones(256)'
setup = '''
from collections import deque
kept, recent, total = [], deque(maxlen=40), 0.0
w = torch.ones(64, requires_grad=True)
'''
[variants.flat]
expect = { verdict = "flat" }
[variants.held]
step = 'kept.append(torch.ones(256))'
after_exit = true
[variants.history]
step = 'total += (w * w).sum()'
[variants.buffer]
step = 'recent.append(torch.ones(1024))'
[variants.peak]
step = 'torch.ones(4096 * (i + 1)).sum()'
[variants.device]
device = "cuda"
step = 'kept.append(torch.ones(256, device=device))'
[variants.cache]
step = 'F.conv2d(torch.ones(2, 3, 8, 8 + i), torch.ones(4, 3, 3, 3))'
[variants.short]
iterations = 3
[variants.failed]
step = 'assert i < 50'
"""
MATRIX = '[jobs.small]\nbuilds = ["2.14.1"]\nscenarios = ["nightly.toml"]\nbisect_over = "matrix"\n'

MEASURE = [
    "run kinds.toml --out run",
    "run leaking.toml --engine python --out python-engine",
    "run steady.toml --out before",
    "run leaking.toml --out after",
    "report run --compact --out compact",
    "watch --out watch -- python training.py history",
    "watch --out watch-clean -- python training.py floats",
    "watch --out watch-garbage -- python training.py garbage",
    "watch --out watch-clock -- ./native leak",
    "analyze nvidia-smi.csv --out analysis",
    "compare before after --out compared",
    "compare steady.toml --torch 2.1.2 --torch 2.14.1 --out side-by-side",
]
# Each reads only what is saved, so its answer is the same on any machine.
REOPEN = [
    *(f"report {command.split('--out ')[1].split()[0]} --page" for command in MEASURE),
    "report history/small/recent --page",
    "compare before after",
    "compare compact run",
    "list kinds.toml",
]
# These measure or describe the machine, so only their JSON's fields stay the same.
FIELDS_ONLY = {
    "bisect": "bisect inplace-centre --builds 2.14.1 2.1.2 --out bisect",
    "reduce": "reduce leaking.toml --out reduced",
    "doctor": "doctor",
    "torch list": "torch list",
}


def output(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def answer(torchleak: str, command: str) -> dict[str, Any]:
    before, _, program = command.partition(" -- ")
    arguments = [*before.split(), "--json", *(["--", *program.split()] if program else [])]
    done = output(torchleak, *arguments)
    if not done.stdout:
        sys.exit(f"{command} gave no answer:\n{done.stderr}")
    return {"arguments": arguments, "exit": done.returncode, "json": json.loads(done.stdout)}


def without_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_values(inner) for key, inner in value.items()}
    return [without_values(item) for item in value] if isinstance(value, list) else None


def flags(program: list[str], words: list[str]) -> dict[str, list[str]]:
    """Those of this command and of every command below it."""
    text = output(*program, *words, "--help").stdout
    found = {" ".join(words): sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)))}
    for name in re.findall(r"^  (\w+)  ", text.partition("Commands:\n")[2], re.MULTILINE):
        found |= flags(program, [*words, name]) if name != "help" else {}
    return found


def save(torchleak: str) -> None:
    texts = {"kinds": KINDS, "steady": STEADY, "leaking": LEAKING, "matrix": MATRIX}
    for name, text in texts.items():
        Path(f"{name}.toml").write_text(text)
    for source in ["tests/programs/training.py", "tests/logs/nvidia-smi.csv"]:
        shutil.copy(ROOT / source, ".")
    output("c++", "-x", "c", ROOT / "tests/programs/native.c", "-o", "native").check_returncode()
    environment = output(torchleak, "torch", "install", "--python").stdout.strip()
    os.environ["PATH"] = f"{environment}/bin:{os.environ['PATH']}"

    for command in MEASURE:
        answer(torchleak, command)
    fields = {name: answer(torchleak, command)["json"] for name, command in FIELDS_ONLY.items()}
    nightly = [sys.executable, str(ROOT / "scripts/nightly.py")]
    for number, text in enumerate([STEADY, STEADY, LEAKING]):
        Path("nightly.toml").write_text(text)
        night = ["--matrix=matrix.toml", "--history=history", f"--out=results/{number}"]
        output(*nightly, *night, f"--torchleak={torchleak}")
        # Nights are named by their second.
        time.sleep(1)
    fields["night"] = json.loads(Path("results/2/report/night.json").read_text())

    stages = [["all"], ["plan"], ["shard"], ["conclude"]]
    released = {
        "answers": [answer(torchleak, command) for command in REOPEN],
        "fields": without_values(fields),
        "flags": flags([torchleak], []),
        "nightly_flags": {" ".join(s): flags(nightly, s)[" ".join(s)] for s in stages},
    }
    Path("released.json").write_text(json.dumps(released, indent=1))
    Path("native").unlink()
    shutil.rmtree("results")


def kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    anonymous = entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
    return None if Path(entry.name).suffix in DERIVED else anonymous


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torchleak", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("archive", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        save(options.torchleak)
        with tarfile.open(options.archive, "x:gz") as archive:
            archive.add(".", filter=kept)


if __name__ == "__main__":
    main()
