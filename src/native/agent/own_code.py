"""Tells the user's own code from that of libraries."""

from __future__ import annotations

import os
import sys
import time
from _io import FileIO
from os import listdir, stat
from os.path import basename, dirname

from .driver import is_from_signal_handler

LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/")
# In the names that IPython, ipykernel, Colab and marimo give to a cell, and IPython to `%%time`.
CELL_MARKS = ("ipython-input-", "/ipykernel_", "__marimo__cell", "<timed ")
# A launcher's line, or a generated one, counts only where no line of the user's own is running.
LIBRARY, LAUNCHER, OWN = range(3)


def is_cell(path: str) -> bool:
    return any(mark in path for mark in CELL_MARKS) and not _is_file(path)


def describe_cell(path: str) -> tuple[str, str]:
    """Its name as a traceback gives it, and its source."""
    entry = getattr(sys.modules.get("linecache"), "cache", {}).get(path, ())
    shell = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    compiler = getattr(getattr(shell, "_instance", None), "compile", None)
    number = getattr(compiler, "_filename_map", {}).get(path)
    name = path if number is None else f"Cell In[{number}]"
    return name, "".join(entry[2]) if len(entry) > 2 else ""


class Classifier:
    def __init__(self) -> None:
        self.libraries = [dirname(os.__file__) + "/"]
        self.scripts = {dirname(sys.executable), os.path.expanduser("~/.local/bin")}
        self.started_at, self.temporary = time.time(), os.environ.get("TMPDIR") or "/tmp/"
        # By folder.
        self.local_packages: dict[str, set[str]] = {}
        # The installed package that `python -m` or a console script started; empty for none.
        self.started: str | None = None

    def kind_of(self, path: str, is_outermost: bool) -> int:
        kind = self.find_kind(path, is_outermost)
        if kind == OWN and self.started is None:
            self.started = ""
        return kind

    def find_kind(self, path: str, is_outermost: bool) -> int:
        if is_cell(path):
            return OWN
        if path.startswith("<"):
            # `python -c`, or a script on stdin, and not what `dataclasses` and its like generate.
            return OWN if path in ("<string>", "<stdin>") and is_outermost else LIBRARY
        for mark in LIBRARY_FOLDERS:
            folder, found, within = path.rpartition(mark)
            if found:
                return self.kind_of_installed(folder + mark, within.partition("/")[0])
        if any(path.startswith(folder) for folder in self.libraries) or not _is_file(path):
            return LIBRARY
        is_console_script = dirname(path) in self.scripts and "." not in basename(path)
        # PyG and torch.compile write code to temporary files, and import that.
        is_new = path.startswith(self.temporary) and _written_at(path) > self.started_at
        is_generated = is_new or "/torchinductor_" in path
        return LAUNCHER if is_console_script or is_generated else OWN

    def kind_of_installed(self, folder: str, package: str) -> int:
        if self.started is None:
            self.started = package
        if package in ("torch", "torchleak"):
            return LIBRARY
        if folder not in self.local_packages:
            self.local_packages[folder] = _installed_from_a_folder(folder)
        if package in self.local_packages[folder]:
            return OWN
        return LAUNCHER if package == self.started else LIBRARY


def _is_file(path: str) -> bool:
    return _written_at(path) >= 0


def _written_at(path: str) -> float:
    try:
        return stat(path).st_mtime
    except (OSError, ValueError) as error:
        if is_from_signal_handler(error):
            raise
        return -1


def _read(path: str) -> str:
    try:
        with FileIO(path) as file:
            return file.read().decode(errors="replace")
    except OSError as error:
        if is_from_signal_handler(error):
            raise
        return ""


def _installed_from_a_folder(site: str) -> set[str]:
    """What `pip install .` put there. conda's packages were built that way too, but elsewhere."""
    packages = set()
    for name in listdir(site) if _is_file(site) else ():
        origin = _read(f"{site}{name}/direct_url.json") if name.endswith(".dist-info") else ""
        if '"dir_info"' in origin and "conda" not in _read(f"{site}{name}/INSTALLER"):
            files = _read(f"{site}{name}/RECORD").splitlines()
            packages |= {row.partition(",")[0].partition("/")[0] for row in files}
    return packages
