"""Loads this folder as the package `_torchleak`, without putting it on `sys.path`.

Run as a script, it is a worker of the python engine. Otherwise `startup.h` runs it, for `watch`.
Until `load` has hidden the program's folder, it imports only what Python has loaded by itself.
"""

import builtins
import os
import sys

PACKAGE = "_torchleak"


class Importer:
    """Gives our modules a copy of the builtins, which the program cannot patch, and no file name,
    which keeps them out of its coverage report."""

    def __init__(self, folder: str) -> None:
        self.folder, self.builtins = folder, dict(vars(builtins))
        self.codes: list[object] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        spec = sys.modules["_frozen_importlib"].ModuleSpec
        return spec(name, self) if name.startswith(f"{PACKAGE}.") else None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"].partition(".")[2]
        with open(os.path.join(self.folder, f"{name}.py"), "rb") as file:
            code = compile(file.read(), f"<torchleak {name}>", "exec", dont_inherit=True)
        # `Batch` is the scenario's to use, so what it allocates counts.
        if name != "batch":
            self.codes.append(code)
        vars(module)["__builtins__"] = self.builtins
        exec(code, vars(module))


def load(part: str) -> None:
    folder, modules = os.path.dirname(__file__), set(sys.modules)
    importer, package = Importer(folder), type(sys)(PACKAGE)
    vars(package).update(__path__=[], codes=importer.codes)
    sys.modules[PACKAGE] = package
    sys.meta_path.insert(0, importer)  # type: ignore[arg-type]
    # The program's own `json.py` or `queue.py` must not stand in for the standard library's.
    is_safe = getattr(sys.flags, "safe_path", sys.flags.isolated)
    first = [] if is_safe or "site" not in sys.modules else [sys.path.pop(0)]
    try:
        __import__(f"{PACKAGE}.{part}")
    finally:
        sys.path[:0] = [path for path in first if path != folder]
        if part == "watch":
            sys.meta_path.remove(importer)  # type: ignore[arg-type]
            # Nor the other way round. And so the program cannot patch the copies that we use.
            ours = [name for name in set(sys.modules) - modules if not name.startswith(PACKAGE)]
            vars(package)["imports"] = [sys.modules.pop(name) for name in ours]
    sys.modules[f"{PACKAGE}.{part}"].start()


if globals().get("__name__") == "__main__":
    load("worker")
else:
    try:
        load("watch")
    except Exception as error:
        print(f"torchleak: the Python agent did not start: {error!r}", file=sys.stderr)
