"""How a watched program reaches the driver. `record/program/mailbox.rs` is the other side."""

from __future__ import annotations

import json
import os
from _io import FileIO
from os import getpid
from time import sleep
from typing import Any, Callable

from .counter import native

# Read at once, since a program may clear its environment.
MAILBOX = os.environ["TORCHLEAK_MAILBOX"]
REPLIES = os.environ["TORCHLEAK_REPLIES"]
POLL_SECONDS = 0.005


def post(kind: str, content: object = None) -> None:
    """If the driver has exited, the message is dropped."""
    line = json.dumps([getpid(), kind if content is None else {kind: content}], ensure_ascii=False)
    try:
        with FileIO(MAILBOX, "a") as mailbox:
            mailbox.write(line.encode(errors="replace") + b"\n")
    except OSError as error:
        # A `TimeoutError` is one too.
        if is_from_signal_handler(error):
            raise


def note(text: str) -> None:
    post("Note", text)


def ask_for_probe(torch_folder: str, is_for_gpu: bool = False) -> str:
    """The path of the probe for this torch, which the driver may have to compile first."""
    post("WantsProbe", [torch_folder, is_for_gpu])
    return wait_for_reply(torch_folder.encode(errors="replace").decode())


def wait_for_reply(*keys: str) -> Any:
    """The first to any of these."""
    bytes_read = 0
    while True:
        # Opened anew, since that fails once the driver has gone.
        with FileIO(REPLIES) as replies:
            replies.seek(bytes_read)
            lines = replies.read().split(b"\n")[:-1]
        bytes_read += sum(map(len, lines)) + len(lines)
        for key, outcome in map(json.loads, lines):
            if key in keys:
                if "Err" in outcome:
                    raise RuntimeError(outcome["Err"])
                return outcome["Ok"]
        sleep(POLL_SECONDS)


def is_from_signal_handler(error: Exception) -> bool:
    """Python runs the program's handlers wherever it happens to be. They are known by being given
    the frame that they interrupt."""
    entry = error.__traceback__
    while entry:
        frame, entry = entry.tb_frame, entry.tb_next
        if frame.f_back and any(value is frame.f_back for value in frame.f_locals.values()):
            return True
    return False


def guarded(function: Callable[..., None]) -> Any:
    """No error of the agent's may reach the program, and no debugger or profiler should see it."""

    def call(*arguments: object) -> None:
        try:
            function(*arguments)
        except RecursionError:
            return
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            note(f"torchleak's agent hit an error. The program continues: {error!r}")

    return native.tl_untraced(call)
