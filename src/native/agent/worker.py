"""A worker of the python engine. `native/messages.rs` defines what it reads and writes."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import traceback
from typing import Any

PR_SET_PDEATHSIG = 1


class Driver:
    """Takes stdin and stdout, so that nothing the scenario reads or prints gets in between."""

    def __init__(self) -> None:
        self.requests, self.replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Any:
        line = self.requests.readline()
        return json.loads(line) if line else None

    def send(self, reply: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
        text = json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n"
        while text:
            text = text[os.write(self.replies, text) :]


def start() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    driver = Driver()
    job = driver.receive()
    # The scenario's own subprocesses are not measured.
    os.environ.pop("LD_PRELOAD", None)
    if job["users_preload"]:
        os.environ["LD_PRELOAD"] = job["users_preload"]
    sys.argv[:] = [job["path"]]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        server = Server(job, driver)
    except BaseException as error:
        reason = traceback.format_exception_only(type(error), error)[-1].strip()
        driver.send(raised("", f"cannot use torch in {sys.executable}: {reason}", 0))
    else:
        server.serve()
    # Freeing a scenario's objects can take long.
    os._exit(0)


def raised(exception: str, message: str, line: int) -> object:
    return {"Raised": {"exception": exception, "message": message, "line": line}}


class Server:
    def __init__(self, job: dict[str, Any], driver: Driver) -> None:
        import torch

        from .probe import Probe
        from .recorder import Recorder
        from .session import Session
        from .timer import Timer

        self.job, self.driver = job, driver
        self.probe = Probe(job["probe"])
        self.torch, self.classes = torch, (Session, Recorder, Timer)
        self.session: Session | None = None
        self.recorder: Recorder | None = None
        self.timer: Timer | None = None
        # After torch, so that the scenario's own modules cannot stand in for its dependencies.
        sys.path[:0] = job["folders"]
        driver.send({"Ready": {"build_config": self.probe.call("build_config")}})
        if not job["shows_output"]:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)

    def serve(self) -> None:
        for request in iter(self.driver.receive, None):
            name, arguments = (request, {}) if isinstance(request, str) else request.popitem()
            try:
                self.driver.send(self.answer(name, arguments))
            except BaseException as error:
                self.driver.send(self.describe(error))

    def describe(self, error: BaseException) -> object:
        line = self.session.line_of(error.__traceback__) if self.session else 0
        if isinstance(error, SyntaxError) and error.filename in ("<setup>", "<step>"):
            known = self.job[error.filename.strip("<>")]["lines"]
            return raised("SyntaxError", error.msg, known[min(error.lineno or 1, len(known)) - 1])
        if self.recorder:
            self.recorder.name_sites()
        return raised(type(error).__name__, str(error), line)

    def begin(self) -> None:
        session_class, recorder_class, timer_class = self.classes
        self.session = session_class(self.job)
        device = self.torch.device(self.job["device"])
        if device.type == "cuda":
            self.torch.cuda.set_device(device)
            self.torch.cuda.init()
            self.probe.call("use_gpu", device.index)
        if self.job["max_bytes"] is None:
            self.timer = timer_class(self.session, self.probe)
        else:
            self.recorder = recorder_class(self.session, self.probe, self.driver.send)
            self.recorder.set_up()

    def answer(self, name: str, arguments: Any) -> object:
        if name == "GpuVersions":
            return {name: self.probe.call("gpu_versions")}
        if self.session is None:
            self.begin()
        recorder: Any = self.recorder
        timer: Any = self.timer
        if name == "Record":
            done = recorder.record(**arguments, max_bytes=self.job["max_bytes"])
            self.driver.send({"Garbage": recorder.garbage_left()})
            return {"Recorded": {"iterations": done}}
        if name == "UnheldHeap":
            return {"HeapBySite": recorder.unheld_heap()}
        if name == "Replay":
            return {"HeapBySite": recorder.replay(**arguments)}
        if name == "BreakCycles":
            return {"LostGraph": recorder.break_cycles(**arguments)}
        if name == "Examine":
            return {"Examined": recorder.examine(**arguments)}
        if name == "Time":
            return {"Timed": timer.time(**arguments)}
        if name == "TimeSteps":
            return {"TimedSteps": timer.time_steps(**arguments)}
        if name == "Describe":
            return {"Described": [timer.session.describe(*each) for each in arguments["variables"]]}
        return {"Profiled": timer.profile(**arguments)}
