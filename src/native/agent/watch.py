"""The agent inside a watched program. Whatever goes wrong here must leave the program running."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from os import getcwd
from os.path import dirname, join, normpath
from time import monotonic
from types import CodeType
from typing import Any

from . import counter, holders, layout, lines, own_code, tensors
from .axes import Axes
from .counter import native
from .driver import MAILBOX, ask_for_probe, guarded, is_from_signal_handler, note, post
from .gpus import Gpus
from .on_request import Service
from .probe import Probe


def start() -> None:
    counter.attach()
    if native.tl_has_shared_counters():
        Agent().start()


class Agent:
    def __init__(self) -> None:
        self.classifier = own_code.Classifier()
        self.files: dict[str, int] = {}
        self.axes = Axes()
        # The counter calls these, and does not keep them alive.
        self.listeners = [guarded(self.on_exec), guarded(self.axes.on_iteration)]
        self.collector = (gc.isenabled, gc.disable, gc.enable)
        # A timed program gets its iterations found, and nothing else.
        self.only_times = "TORCHLEAK_ONLY_TIME" in os.environ

    def prepare_to_count(self) -> None:
        try:
            lines.follow()
        except Exception as error:
            lost = "Source lines" if layout.is_verified() else "Source lines and variables"
            note(f"{lost} cannot be found in Python {sys.version.split()[0]}: {error}.")
        if layout.is_verified():
            holders.allow_searches(self.files)
        if counter.misses_objects():
            native.tl_announce(counter.MISSES_OBJECTS)
        refill = native.tl_keep_free_lists_full(*self.collector)
        gc.callbacks.append(refill)
        if native.tl_serves_requests():
            # The `torchleak` package looks for it there.
            vars(sys.modules[__package__])["service"] = Service(self.axes, refill)

    def start(self) -> None:
        if not self.only_times:
            self.prepare_to_count()
        on_exec, on_iteration = map(id, self.listeners)
        native.tl_listen(None if self.only_times else on_exec, on_iteration, MAILBOX.encode())
        atexit.register(guarded(self.stop))
        os.register_at_fork(after_in_child=guarded(self.axes.forget))
        if "torch" in sys.modules:
            guarded(self.on_torch)()
        else:
            sys.meta_path.insert(0, self)
        post("HasLoaded", "Python")

    def stop(self) -> None:
        native.tl_listen(None, None, None)
        try:
            post("Exiting")
            if not self.only_times:
                native.tl_check_at_exit()
        finally:
            native.tl_follow_frames(None)

    def on_exec(self, code: object) -> None:
        if not isinstance(code, CodeType):
            return
        path = code.co_filename
        kind = self.classifier.kind_of(path, is_outermost=sys._getframe(1).f_back is None)
        if kind == own_code.LIBRARY:
            return
        if path not in self.files:
            absolute = normpath(path if path[0] == "/" else join(getcwd(), path))
            name, text = own_code.describe_cell(path) if own_code.is_cell(path) else ("", "")
            # A cell that is run again has a new path, but the same lines.
            identity = ascii(text or absolute).encode()
            # The same in every process, which `hash` is not.
            self.files[path] = int.from_bytes(identity, "little") % (2**61 - 1)
            if name:
                post("Cell", [self.files[path], path, name, text])
            else:
                post("File", [self.files[path], path if path[0] == "<" else absolute])
        lines.register(code, self.files[path], is_launcher=kind == own_code.LAUNCHER)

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
        self.classifier.libraries.append(dirname(spec.origin) + "/")
        execute = spec.loader.exec_module

        def execute_and_tell(module: Any) -> None:
            del spec.loader.exec_module
            started = monotonic()
            execute(module)
            if self in sys.meta_path:
                guarded(post)("ImportedTorchIn", monotonic() - started)
                sys.meta_path.remove(self)
                guarded(self.on_torch)()

        spec.loader.exec_module = execute_and_tell
        return spec

    def on_torch(self) -> None:
        torch = sys.modules["torch"]
        post("Torch", str(torch.__version__))
        guarded(self.axes.hook)(torch)
        if not self.only_times:
            guarded(self.count_tensors)(torch)
        elif "TORCHLEAK_CALLS" in os.environ:
            guarded(self.list_calls)(torch)
        native.tl_start_checks_over()
        post("HasLoaded", "Torch")

    def list_calls(self, torch: Any) -> None:
        Probe(ask_for_probe(dirname(torch.__file__ or ""))).call("list_calls")

    def count_tensors(self, torch: Any) -> None:
        is_counted = hasattr(torch, "empty_strided") and tensors.follow(torch)
        cuda = getattr(getattr(torch, "version", None), "cuda", None)
        probe = "" if is_counted and not cuda else _load_probe(torch, is_counted)
        if is_counted or isinstance(probe, Probe):
            native.tl_announce(counter.COUNTS_TENSORS)
        else:
            note(f"Tensors count as `heap`, since {probe}.")
        if cuda:
            self.axes.gpus = Gpus(torch, probe)


def _load_probe(torch: Any, is_for_gpu: bool) -> Probe | str:
    """Or else the reason why not."""
    try:
        probe = Probe(ask_for_probe(dirname(torch.__file__ or ""), is_for_gpu))
        probe.call("count_tensors")
    except (OSError, RuntimeError) as error:
        if is_from_signal_handler(error):
            raise
        return str(error)
    return probe
