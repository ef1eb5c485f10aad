"""Runs a copy of a test or a script under torchleak, to measure one thing in it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, Dict

from . import _confine, _origin
from ._measure import Answer, no_answer

CHARACTERS_OF_OUTPUT_SHOWN = 4000
SECONDS_TO_TEAR_DOWN = 20
# They would have the copy write coverage, or hide its objects from the counter.
LEFT_OUT = ("COV_CORE_", "COVERAGE_PROCESS_", "PYTHONDEVMODE", "PYTHONMALLOC", "PYTEST_XDIST_")


# The key of the answer that says why the copy gave no more of them.
FAILURE = "failure"
Answers = Dict[str, Answer]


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


def run(arguments: list[str], folder: str | None, job: dict[str, Any], confined: bool) -> Answers:
    """`arguments` are Python's. A `confined` copy can write only to caches and temporary files."""
    __tracebackhide__ = True
    if _origin.JOB:
        raise RuntimeError("torchleak could not be loaded into this Python")
    command = [executable(), "watch", "--on-request", "--", sys.executable, *arguments]
    inherited = _origin.ENVIRONMENT.items()
    environment = {name: value for name, value in inherited if not name.startswith(LEFT_OUT)}
    # So that all copies go through a set in one order, and none of its items is left out.
    environment.setdefault("PYTHONHASHSEED", "0")
    with contextlib.ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="torchleak-")))
        recordings = tempfile.mkdtemp(prefix="torchleak-")
        cleanup.callback(_remove_if_empty, recordings)
        (scratch / "job.json").write_text(json.dumps({**job, "recordings": recordings}))
        (scratch / "answers").touch()
        environment[_origin.VARIABLE] = str(scratch / "job.json")
        if confined:
            environment["TMPDIR"] = str(scratch)
            writable = json.dumps([str(scratch), recordings, "/dev", "/proc", *_caches()])
            command[:0] = [sys.executable, "-I", "-S", _confine.__file__, writable]
        # A pipe would stay open for as long as any process that the copy has left behind.
        output = cleanup.enter_context(open(scratch / "output", "w+", errors="replace"))
        streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        _wait_for(subprocess.Popen(command, cwd=folder, env=environment, **streams))
        answers = dict(map(json.loads, (scratch / "answers").read_text().splitlines()))
        output.seek(max(0, os.path.getsize(output.name) - CHARACTERS_OF_OUTPUT_SHOWN))
        why = f"Its second run ended without measuring it:\n\n{output.read()}"
        return {FAILURE: no_answer(why), **answers}


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _caches() -> list[str]:
    variables = _origin.ENVIRONMENT
    usual = variables.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    own = variables.get("TORCHLEAK_HOME") or usual
    with contextlib.suppress(OSError):
        os.makedirs(own, exist_ok=True)
    named = [variables.get(name, "") for name in ("HF_HOME", "TORCH_HOME", "TRITON_CACHE_DIR")]
    return [usual, own, *named, *map(os.path.expanduser, ("~/.triton", "~/.nv"))]


def _wait_for(copy: subprocess.Popen[bytes]) -> None:
    """After Ctrl-C or a timeout, it gets time to tear its fixtures down."""
    try:
        copy.wait()
    except BaseException as error:
        # Ctrl-C has reached the copy too.
        if not isinstance(error, KeyboardInterrupt):
            copy.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            copy.wait(SECONDS_TO_TEAR_DOWN)
        raise
    finally:
        copy.kill()


def save(key: str, answer: Answer) -> None:
    """In a copy, for the process that has started it."""
    if _origin.JOB:
        with open(Path(_origin.JOB).with_name("answers"), "a") as answers:
            print(json.dumps([key, answer]), file=answers)
