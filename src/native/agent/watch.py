"""The agent inside a watched program. Whatever goes wrong here must leave the program running."""

from __future__ import annotations

import atexit
import os
import sys
from types import CodeType
from typing import Any

from . import counter, free_lists, lines
from .axes import Axes
from .checks import GrowthChecker
from .counter import native
from .driver import ask_for_probe, catching_errors, note, post
from .probe import Probe

LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def start() -> None:
    counter.attach()
    if native.tl_has_shared_counters():
        Agent().start()


class Agent:
    def __init__(self) -> None:
        self.libraries = [os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep]
        self.files: dict[str, int] = {}
        self.checker = GrowthChecker(self.files)
        self.axes = Axes(self.checker)
        # The counter calls these, and does not keep them alive.
        self.listeners = [
            catching_errors(f) for f in (self.on_exec, self.axes.mark, self.checker.check_now)
        ]

    def start(self) -> None:
        try:
            lines.follow()
        except Exception as error:
            note(f"Source lines cannot be found in Python {sys.version.split()[0]}: {error}.")
        if not native.tl_object_block(id(self.files)) and os.getenv("PYTHONMALLOC") != "malloc":
            note("This Python's objects cannot be counted, so they appear only in `resident`.")
        free_lists.keep_full()
        native.tl_listen(*map(id, self.listeners))
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self.on_fork)
        if "torch" in sys.modules:
            self.on_torch()
        else:
            sys.meta_path.insert(0, self)
        post("HasLoaded", "Python")

    def stop(self) -> None:
        post("Exiting")
        native.tl_listen(None, None, None)
        catching_errors(self.checker.check_at_exit)(self.axes.iterations)
        native.tl_follow_frames(None)

    def on_fork(self) -> None:
        self.checker.forget(is_child=True)
        self.axes.forget()

    def on_exec(self, code: object) -> None:
        if not isinstance(code, CodeType):
            return
        path = code.co_filename
        if path not in self.files:
            if not self.is_users(path):
                return
            absolute = os.path.abspath(path)
            # The same in every process, which `hash` is not.
            self.files[path] = int.from_bytes(os.fsencode(absolute), "little") % (2**61 - 1)
            post("File", [self.files[path], path if path[0] == "<" else absolute])
        elif path.startswith("<"):
            return
        lines.register(code, self.files[path])

    def is_users(self, path: str) -> bool:
        if path.startswith("<"):
            # `python -c`, or a script on stdin, and not what `dataclasses` and its like generate.
            return path in ("<string>", "<stdin>") and sys._getframe(2).f_back is None
        if (
            any(path.startswith(folder) for folder in self.libraries)
            and "site-packages" not in path
        ):
            return False
        is_installed = any(f"{os.sep}{folder}{os.sep}" in path for folder in LIBRARY_FOLDERS)
        return not is_installed and os.path.isfile(path)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """As an import hook: learns when `import torch` has finished."""
        if name != "torch":
            return None
        finders = (
            getattr(finder, "find_spec", None) for finder in sys.meta_path if finder is not self
        )
        spec = next(filter(None, (find(name, path, target) for find in finders if find)), None)
        if spec is None or not spec.origin or not hasattr(spec.loader, "__dict__"):
            return spec
        self.libraries.append(os.path.dirname(spec.origin) + os.sep)
        execute = spec.loader.exec_module

        def execute_and_tell(module: Any) -> None:
            del spec.loader.exec_module
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                catching_errors(self.on_torch)()
                self.checker.start_over()
                post("HasLoaded", "Torch")

        spec.loader.exec_module = execute_and_tell
        return spec

    def on_torch(self) -> None:
        torch = sys.modules["torch"]
        post("Torch", str(torch.__version__))
        catching_errors(self.axes.hook)(torch)
        try:
            probe = Probe(ask_for_probe(os.path.dirname(torch.__file__ or "")))
            probe.call("count_tensors")
        except (OSError, RuntimeError) as error:
            note(f"The probe could not load, so tensors count as `heap`: {error}")
            return
        native.tl_announce(counter.COUNTS_TENSORS)
        self.checker.probe = probe
        if torch.version.cuda:
            probe.call("follow_gpu_blocks")
            self.axes.gpus = (torch.cuda, probe)
