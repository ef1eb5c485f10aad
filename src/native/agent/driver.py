"""How a watched program reaches the driver. `record/program/mailbox.rs` is the other side."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Callable

# Read at once, since a program may clear its environment.
MAILBOX = os.environ["TORCHLEAK_MAILBOX"]
REPLIES = os.environ["TORCHLEAK_REPLIES"]
SEARCH_BOUNDS = json.loads(os.environ["TORCHLEAK_SEARCH_BOUNDS"])
POLL_SECONDS = 0.005


def post(kind: str, content: object = None, sender: int | None = None) -> None:
    """If the driver has exited, the message is dropped."""
    envelope = [sender or os.getpid(), kind if content is None else {kind: content}]
    with contextlib.suppress(OSError), open(MAILBOX, "ab", buffering=0) as mailbox:
        mailbox.write(json.dumps(envelope, ensure_ascii=False).encode(errors="replace") + b"\n")


def note(text: str) -> None:
    post("Note", text)


def ask_for_probe(torch_folder: str) -> str:
    """The path of the probe for this torch, which the driver may have to compile first."""
    post("WantsProbe", torch_folder)
    while True:
        with open(REPLIES, "rb") as replies:
            whole_lines = replies.read().split(b"\n")[:-1]
        for folder, outcome in map(json.loads, whole_lines):
            if folder == torch_folder.encode(errors="replace").decode():
                if "Err" in outcome:
                    raise RuntimeError(outcome["Err"])
                return outcome["Ok"]
        time.sleep(POLL_SECONDS)


def catching_errors(function: Callable[..., None]) -> Callable[..., None]:
    """No error of the agent's may reach the program."""

    def call(*arguments: object) -> None:
        try:
            function(*arguments)
        except Exception as error:
            note(f"torchleak's agent hit an error. The program continues: {error!r}")

    return call
