"""Adds a Jupyter kernel that runs this Python under torchleak, for `%%torchleak`."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

from . import _copy


def _main() -> None:
    parser = argparse.ArgumentParser("python -m torchleak.kernel", description=__doc__)
    parser.add_argument(
        "--name", default="torchleak", help="to keep those of several Pythons apart"
    )
    parser.add_argument("--sys-prefix", action="store_true", help="for this environment alone")
    options = parser.parse_args()
    try:
        from ipykernel.kernelspec import get_kernel_dict
        from jupyter_client.kernelspec import KernelSpecManager
    except ImportError:
        sys.exit(f"error: {sys.executable} has no ipykernel. Install that first")

    spec = get_kernel_dict()
    spec["display_name"] = f"Python ({options.name})"
    place = {"prefix": sys.prefix} if options.sys_prefix else {"user": True}
    try:
        spec["argv"][:0] = [_copy.executable(), "watch", "--on-request", "--"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            Path(folder, "kernel.json").write_text(json.dumps(spec, indent=1))
            path = KernelSpecManager().install_kernel_spec(folder, options.name, **place)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f'Added the kernel "{spec["display_name"]}" in {path}. Choose it in your notebook.')


if __name__ == "__main__":
    _main()
