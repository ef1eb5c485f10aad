"""Runs an experiment in a fork of this process, where it cannot damage the program."""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import gc
import json
import os
from typing import Any, Callable

from .counter import native

MAX_SECONDS = 120
PR_SET_PDEATHSIG = 1


def _fork_hook_counts() -> Any:
    """The addresses of the lengths of the three lists of fork hooks, found by a hook of ours."""

    def marker() -> None:
        pass

    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    lists = [owner for owner in gc.get_referrers(marker) if type(owner) is list]
    return (ctypes.c_void_p * 3)(*(id(hooks) + object.__basicsize__ for hooks in lists))


FORK_HOOK_COUNTS = _fork_hook_counts()


def start(experiment: Callable[[], object], keeps: int = -1, outlives_us: bool = False) -> int:
    """Returns the fork's process ID, or -1. Of our open files it has only `keeps`."""
    was_enabled = gc.isenabled()
    # A collection in the fork would run the program's finalizers a second time.
    gc.disable()
    # Taken first, so that no other thread gets to run while the hooks are hidden.
    _imp.acquire_lock()
    fork = native.tl_fork(FORK_HOOK_COUNTS)
    if fork != 0:
        _imp.release_lock()
        if was_enabled:
            gc.enable()
        return fork
    try:
        _isolate(keeps, outlives_us)
        experiment()
    finally:
        os._exit(0)


def _isolate(keeps: int, outlives_us: bool) -> None:
    """Cuts the fork off from the program's files, pipes and signals."""
    if not outlives_us:
        native.prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for file in map(int, os.listdir("/proc/self/fd")):
        if file not in (keeps, nowhere):
            os.dup2(nowhere, file)
    _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])
    _signal.alarm(MAX_SECONDS)
    # If memory runs out, the kernel should end the fork and not the program.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def answer(experiment: Callable[[], object]) -> Any:
    """Its result, through JSON; None if the fork died."""
    reading, writing = os.pipe()

    def run() -> None:
        with open(writing, "w") as pipe:
            pipe.write(json.dumps(experiment()))

    fork = start(run, keeps=writing)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    if fork > 0:
        native.tl_reap(fork, 1)
    try:
        return json.loads(text)
    except ValueError:
        return None
