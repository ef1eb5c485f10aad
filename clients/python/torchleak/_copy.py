"""Runs a copy of a test or a script under torchleak, to measure one thing in it."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from . import _origin
from ._measure import Answer, no_answer

CHARACTERS_OF_OUTPUT_SHOWN = 4000
# They would have the copy write coverage, or hide its objects from the counter.
LEFT_OUT = ("COV_CORE_", "COVERAGE_PROCESS_", "PYTHONDEVMODE", "PYTHONMALLOC", "PYTEST_XDIST_")


class Measured(SystemExit):
    """Ends the copy, whose remaining code expects one call and not thousands."""


def executable() -> str:
    """The one that was installed with this package, whether or not that is on the PATH."""
    try:
        files = metadata.files("torchleak") or []
    except metadata.PackageNotFoundError:
        files = []
    own = [os.path.normpath(file.locate()) for file in files if file.name == "torchleak"]
    chosen = os.environ.get("TORCHLEAK")
    for name in [chosen] if chosen else [*own, "torchleak"]:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise RuntimeError(
        f"cannot find the command {chosen or 'torchleak'!r}, so nothing was measured. "
        "Install torchleak, or set TORCHLEAK to its path"
    )


def run(arguments: list[str], folder: str | None, job: dict[str, Any]) -> Answer:
    """`arguments` are Python's."""
    __tracebackhide__ = True
    if _origin.JOB:
        raise RuntimeError("torchleak could not be loaded into this Python")
    command = [executable(), "watch", "--on-request", "--", sys.executable, *arguments]
    inherited = _origin.ENVIRONMENT.items()
    environment = {name: value for name, value in inherited if not name.startswith(LEFT_OUT)}
    with tempfile.TemporaryDirectory(prefix="torchleak-") as scratch:
        path = Path(scratch, "job.json")
        path.write_text(json.dumps(job))
        environment[_origin.VARIABLE] = str(path)
        # A pipe would stay open for as long as any process that the copy has left behind.
        with open(path.with_name("output"), "w+", errors="replace") as output:
            streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            subprocess.run(command, cwd=folder, env=environment, **streams)
            if _answer_beside(path).exists():
                return json.loads(_answer_beside(path).read_text())
            output.seek(max(0, os.path.getsize(output.name) - CHARACTERS_OF_OUTPUT_SHOWN))
            return no_answer(f"Its second run ended without measuring it:\n\n{output.read()}")


@functools.lru_cache(maxsize=None)
def job() -> dict[str, Any]:
    """Empty unless this process is a copy."""
    return json.loads(Path(_origin.JOB).read_text()) if _origin.JOB else {}


def save(answer: Answer) -> None:
    """The first one stands."""
    if not (path := _answer_beside(Path(_origin.JOB or ""))).exists():
        path.write_text(json.dumps(answer))


def finish(answer: Answer) -> NoReturn:
    save(answer)
    raise Measured


def _answer_beside(job: Path) -> Path:
    return job.with_name("answer.json")
