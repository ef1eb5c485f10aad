"""Calls to the torchleak binary."""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .exits import Exit, Stop
from .files import Json

RELEASE_BUILD = "target/release/torchleak"
MAX_LINES_QUOTED = 12


@dataclass(frozen=True)
class Reply:
    exit: Exit
    document: Json
    warnings: list[str]


class Torchleak:
    def __init__(self, given: str | None) -> None:
        candidates = [given] if given else [RELEASE_BUILD, "torchleak"]
        found = next(filter(None, map(shutil.which, candidates)), None)
        if found is None:
            raise Stop(
                f"cannot run {' or '.join(candidates)}; "
                "build it with `cargo build --release`, or name it with --torchleak"
            )
        self.path = found

    def call(self, command: str, flags: Sequence[str], targets: Sequence[str | Path] = ()) -> Reply:
        """Passes its progress on. Raises `Stop`, with its last words, if it gives no document."""
        words = [*command.split(), "--json", *(word for flag in flags for word in as_typed(flag))]
        words += ["--", *map(str, targets)] if targets else []
        print(f"+ torchleak {shlex.join(words)}", file=sys.stderr, flush=True)
        said = []
        with tempfile.TemporaryFile() as stdout:
            with subprocess.Popen(
                [self.path, *words], stdout=stdout, stderr=subprocess.PIPE, errors="replace"
            ) as process:
                for line in process.stderr or []:
                    print(line, end="", file=sys.stderr, flush=True)
                    said.append(line.rstrip())
            stdout.seek(0)
            output = stdout.read()
        code = process.returncode
        try:
            warnings = [
                line.removeprefix("warning: ") for line in said if line.startswith("warning")
            ]
            return Reply(Exit(code), json.loads(output), warnings)
        except ValueError:
            exit = Exit.BAD_INPUT if code == Exit.BAD_INPUT else Exit.NO_ANSWER
            raise Stop(last_words(said, command, code), exit) from None


def as_typed(flag: str) -> list[str]:
    """A bisect's report repeats its command line, and would put `--name=value` in quotes."""
    return [flag] if "=-" in flag else flag.split("=", 1)


def last_words(said: list[str], command: str, code: int) -> str:
    errors = [at for at, line in enumerate(said) if line.startswith("error")]
    if errors and code in (Exit.BAD_INPUT, Exit.NO_ANSWER):
        return "\n".join(said[errors[-1] :][:MAX_LINES_QUOTED]).removeprefix("error: ")
    ending = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
    return "\n".join([f"`torchleak {command}` {ending} and no result", *said[-MAX_LINES_QUOTED:]])
