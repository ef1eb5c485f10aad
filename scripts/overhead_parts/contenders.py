"""Processes that wait, and on request time a few batches of a workload's steps."""

import bisect
import json
import mmap
import os
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
# Cores differ in how busy they are, so every loop runs on the same one.
CORE = max(os.sched_getaffinity(0))

# These mirror src/native/ring.rs, and `RingEntry` in src/native/messages.rs.
RING_HEAD = struct.Struct("4q")
RING_RECORD = struct.Struct("7qd")
RING_CAPACITY = 1 << 15
SAMPLE_TAG = 0


class Contender:
    """A process such as floor.cpp's, in a folder of its own."""

    def __init__(self, command: Sequence[str | Path], **environment: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.log = Path(self.folder.name, "stderr")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder.name,
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def time(self, workload: str, count: int, size: int) -> list[float]:
        """Seconds per step, in each of `count` batches of `size` steps."""
        self.send(f"{workload} {count} {size}")
        return [float(word) / size for word in self.line_starting("seconds").split()[1:]]

    def pin(self) -> None:
        os.sched_setaffinity(self.process.pid, {CORE})

    def send(self, line: str) -> None:
        assert self.process.stdin
        try:
            print(line, file=self.process.stdin, flush=True)
        except BrokenPipeError:
            raise self.failure("it has ended") from None

    def line_starting(self, start: str) -> str:
        assert self.process.stdout
        other = ""
        for line in self.process.stdout:
            if line.startswith(start):
                return str(line)
            other = line
            if line.startswith('{"Stopped"'):
                break
        raise self.failure(other)

    def failure(self, last_output: str) -> SystemExit:
        return SystemExit(f"{self.process.args!r} failed: {last_output}\n{self.log.read_text()}")

    def close(self) -> None:
        self.process.communicate()
        self.folder.cleanup()


class PythonLoop(Contender):
    """loop.py. It pins itself, so that the tool around it keeps every core."""

    def pin(self) -> None:
        self.send(f"core {CORE}")


class Worker(Contender):
    """A worker of torchleak's, asked as its driver would ask it: `run` cannot take turns."""

    def __init__(self, torchleak: str, job: dict[str, Any], text: str, **environment: str) -> None:
        super().__init__([torchleak, "worker"], **environment)
        ring = Path(self.folder.name, "ring")
        ring.write_bytes(bytes(RING_HEAD.size + RING_CAPACITY * RING_RECORD.size))
        with ring.open("r+b") as file:
            self.ring = mmap.mmap(file.fileno(), 0)
        source = {"name": "workload", "path": "workload.toml", "text": text + "[variants.only]\n"}
        fixed = {"variant": "only", "settings": [], "placement": "cpu", "gpu_uuid": ""}
        own = {"source": source, "ring": str(ring), "shows_output": False}
        self.send(json.dumps(job | fixed | own))

    def ask(self, request: str, reply: str, **fields: float | None) -> Any:
        self.send(json.dumps({request: fields}))
        return json.loads(self.line_starting(f'{{"{reply}"'))[reply]


class BareTimePass(Worker):
    def __init__(self, torchleak: str, job: dict[str, Any], text: str) -> None:
        super().__init__(torchleak, job | {"pass": "Timing"}, text)

    def time(self, workload: str, count: int, size: int) -> list[float]:
        seconds = self.ask("Time", "Timed", count=count, size=size, lifetime=1 << 62)
        return [batch / size for batch in seconds]


class MemoryPass(Worker):
    def __init__(self, torchleak: str, job: dict[str, Any], text: str) -> None:
        counter = str(Path(job["bridge"]["folder"], "counter.so"))
        memory = {"pass": {"Memory": {"max_bytes": 1 << 40}}}
        super().__init__(torchleak, job | memory, text, LD_PRELOAD=counter)
        self.iterations = 0

    def time(self, workload: str, count: int, size: int) -> list[float]:
        """By the times in the pass's own samples, so all that it does between steps counts."""
        self.iterations += (count + 1) * size
        self.ask("Record", "Recorded", iterations=self.iterations, budget=None)
        iterations, seconds = zip(*self.take_samples(), strict=True)
        ends = [bisect.bisect_left(iterations, iterations[0] + n * size) for n in range(count + 1)]
        return [
            (seconds[last] - seconds[first]) / (iterations[last] - iterations[first])
            for first, last in zip(ends, ends[1:], strict=False)
        ]

    def take_samples(self) -> list[tuple[int, float]]:
        written, read, *rest = RING_HEAD.unpack_from(self.ring)
        places = (n % RING_CAPACITY * RING_RECORD.size for n in range(read, written))
        records = [RING_RECORD.unpack_from(self.ring, RING_HEAD.size + at) for at in places]
        RING_HEAD.pack_into(self.ring, 0, written, written, *rest)
        return [(record[1], record[-1]) for record in records if record[0] == SAMPLE_TAG]
