"""Describes a Python environment, or lays an empty one over it. `environment.rs` runs this."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import re
import runpy
import shlex
import shutil
import site
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path
from typing import Any

STAND_IN = "torchleak"
# A package's own program, such as torchrun, in place of one that starts another interpreter.
SCRIPT = """#!/bin/sh
exec {python} -c 'import sys; sys.path.pop(0); from importlib.metadata import EntryPoint
sys.argv.pop(0); sys.exit(EntryPoint("", sys.argv.pop(0), "").load()())' {entry} "$0" "$@"
"""


def distributions() -> dict[str, metadata.Distribution]:
    """Of two with one name, the one that is imported."""
    found: dict[str, metadata.Distribution] = {}
    for package in metadata.distributions():
        if name := package.metadata["Name"]:
            found.setdefault(re.sub(r"[-_.]+", "-", name).lower(), package)
    return found


def site_folders() -> list[str]:
    known = [*site.getsitepackages(), site.getusersitepackages()]
    is_site = re.compile(r"/(site-packages|dist-packages|wheels)$").search
    return [folder for folder in sys.path if folder in known or is_site(folder)]


def local_digest(package: metadata.Distribution) -> str | None:
    """Of a package from a folder or a repository, whose version does not say what is in it."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    # conda's packages claim to come from the folder that they were built in.
    if not origin or (package.read_text("INSTALLER") or "").strip() == "conda":
        return None
    lines = (package.read_text("RECORD") or "").splitlines()
    code = [line for line in lines if not re.search(r"\.dist-info/|\.pyc,|^\.\./", line)]
    return hashlib.sha256("\n".join(sorted(code)).encode()).hexdigest()[:12]


def describe() -> dict[str, Any]:
    library = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), *site_folders()]
    packages = {name: [p.version, local_digest(p)] for name, p in distributions().items()}
    library = [os.path.realpath(folder) for folder in library]
    paths = [os.path.realpath(folder) for folder in sys.path if os.path.isdir(folder)]
    added = [path for path in paths if not any((path + "/").startswith(f + "/") for f in library)]
    return {"python": sys.version, "packages": packages, "library": library, "added": added}


def own_site(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"))


def create(folder: Path, torch_version: str, first: list[str]) -> None:
    """The folders in `first` are searched before this interpreter's own packages."""
    venv.EnvBuilder(symlinks=True).create(folder)
    chain = f"sys.path.extend({first!a}); list(map(site.addsitedir, {site_folders()!a}))"
    (own_site(folder) / "torchleak.pth").write_text(f"import site, sys; {chain}\n")
    packages = distributions()
    for entry in (entry for package in packages.values() for entry in package.entry_points):
        script = folder / "bin" / os.path.basename(entry.name)
        if entry.group == "console_scripts" and not script.exists():
            python, target = shlex.quote(str(folder / "bin/python")), shlex.quote(entry.value)
            script.write_text(SCRIPT.format(python=python, entry=target))
            script.chmod(0o755)

    # uv looks only in the environment's own folder, and would fetch another torch.
    torch = packages.pop("torch", None)
    version = torch.version if torch else torch_version
    stand_in(folder, "torch", version, f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
    (folder / "constraints.txt").write_text(f"torch=={version}\n")
    for name, package in packages.items():
        if text := package.read_text("METADATA"):
            stand_in(folder, name, package.version, text)


def stand_in(folder: Path, name: str, version: str, text: str) -> None:
    info = own_site(folder) / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    record = "".join(f"{info.name}/{file},,\n" for file in ["METADATA", "INSTALLER", "RECORD"])
    for file, content in [("METADATA", text), ("INSTALLER", STAND_IN), ("RECORD", record)]:
        (info / file).write_text(content, encoding="utf-8")


def finish(folder: Path) -> None:
    """The stand-ins would hide the entry points and the files of the real packages."""
    for installer in list(own_site(folder).glob("*.dist-info/INSTALLER")):
        if installer.read_text() == STAND_IN:
            shutil.rmtree(installer.parent)
    if (own_site(folder) / "torch/__init__.py").exists():
        sys.exit("it installed a torch of its own, which would take the place of the build's")


def run_pip(arguments: list[str]) -> None:
    """A build's Python may have no pip, but its standard library has a wheel of one."""
    if not importlib.util.find_spec("pip"):
        bundled = Path(sysconfig.get_path("stdlib"), "ensurepip").glob("_bundled/pip-*.whl")
        sys.path[:0] = [str(next(bundled, None) or sys.exit("there is neither uv nor pip"))]
    sys.argv = ["pip", *arguments]
    runpy.run_module("pip", run_name="__main__")


if __name__ == "__main__":
    action, *words = sys.argv[1:]
    if action == "create":
        create(Path(words[0]), words[1], words[2:])
    elif action == "finish":
        finish(Path(words[0]))
    elif action == "pip":
        run_pip(words)
    else:
        print("\n" + json.dumps(describe()))
