"""Times the way from `pip install` to the line and the holder of a leak; see docs/speed.md.

    python3 scripts/first_answer.py dist/torchleak-*.whl PYTHON

PYTHON must have PyTorch. Each round gets a new environment on top of it, an empty cache, and a PATH
with no compiler and no Rust. It exits 1 if the answer is wrong or takes too long.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead_parts.table import Row, markdown

ROUNDS = 3
TARGET_SECONDS = 30
WALKTHROUGH = Path(__file__).resolve().parent.parent / "docs/walkthrough.md"
ANSWER = (9, "first_scores", "view_pins_base")


def one_round(wheel: str, python: str, folder: str) -> list[float]:
    """The seconds of the install, of `watch`, and of the script alone."""
    script = re.findall(r"```python\n(.*?)```", WALKTHROUGH.read_text(), re.DOTALL)[0]
    Path(folder, "train.py").write_text(script)
    subprocess.check_call([python, "-m", "venv", "--system-site-packages", f"{folder}/venv"])
    variables = {name: value for name, value in os.environ.items() if name not in ("CC", "CXX")}
    variables |= {"PATH": f"{folder}/venv/bin", "TORCHLEAK_HOME": f"{folder}/cache"}

    def seconds(code: int, *command: str) -> float:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if done.returncode != code:
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started

    times = [
        seconds(0, "pip", "install", "--no-index", wheel),
        seconds(1, "torchleak", "watch", "--out", "out", "--", "python", "train.py"),
        seconds(0, "python", "train.py"),
    ]
    case = json.loads(Path(folder, "out/summary.json").read_text())["cases"][0]
    at, holder, finding = (case[key][0] for key in ("allocated_at", "held_by", "findings"))
    if (at["line"], holder["name"], finding["kind"]) != ANSWER:
        sys.exit(f"The answer is wrong: {finding['text']}")
    return times


def main(wheel: str, python: str) -> None:
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(wheel, python, folder))
    whole = [install + watch for install, watch, _ in rounds]
    parts = "{:.1f} s to install, {:.1f} s to watch, {:.1f} s alone".format(*rounds[-1])
    rows = [
        Row("to the answer", [1000 * one for one in whole], parts, 1000 * TARGET_SECONDS, "ms"),
        Row(
            "as a ratio to the script alone",
            [one / at[2] for one, at in zip(whole, rounds, strict=True)],
        ),
    ]
    print(markdown(rows))
    sys.exit(rows[0].is_missed)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2])
