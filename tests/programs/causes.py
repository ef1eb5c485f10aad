"""A training loop with one cause of growth, named by its argument. Comments mark its lines."""

import collections
import functools
import mmap
import signal
import sys
import time
from unittest import mock

import torch

cause = sys.argv[1]
model = torch.nn.Linear(8, 1)
kept = []


def train(steps, each=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.ones(2, 8)).sum().backward()
        optimizer.step()
        if each:
            each(step)


def fill(step):
    replay.append(torch.ones(2000))  # replay
    if cause == "deque-and-leak":
        kept.append(torch.ones(20))  # small


def fill_both(step):
    replay.append(torch.ones(2000))
    kept.append(replay[-1])


@functools.lru_cache(maxsize=None if cause == "function-cache" else 5000)
def features(step):
    return torch.ones(2000)


class Sample:
    def __init__(self):
        self.data = torch.ones(2000)

    @functools.cache  # noqa: B019
    def size(self):
        return len(self.data)


def fail(step):
    def attempt():
        batch = torch.ones(2000)
        raise ValueError(len(batch))

    try:
        attempt()
    except ValueError as error:
        kept.append(error)


def touch(step):
    table[step] = 1
    if cause == "preallocated-and-mapped":
        kept.append(mmap.mmap(-1, 1 << 18))
        kept[-1].write(bytes(1 << 18))


def trial():
    net = torch.nn.Linear(512, 512, bias=False)  # trial
    optimizer = torch.optim.SGD(net.parameters(), lr=0.001)
    for _ in range(30):
        net(torch.ones(512)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return net if cause == "trials" else None


def spike(step):
    scores = torch.ones(50 << 20 if step == 70 else 10)  # spike
    if cause == "spike-and-kill" and step == 70:
        signal.raise_signal(signal.SIGKILL)
    del scores


def leave_garbage(step):
    class Temporary:
        pass


class Names(torch.utils.data.Dataset):
    def __len__(self):
        return len(names)

    def __getitem__(self, index):
        return len(names[index])


def read_batch(step):
    next(batches)
    time.sleep(0.005)


if cause in ("deque", "deque-and-leak", "deque-and-list", "huge-deque"):
    replay = collections.deque(maxlen=10**10 if cause == "huge-deque" else 50_000)
    train(400, fill_both if cause == "deque-and-list" else fill)
elif cause == "deque-of-lists":
    replay = collections.deque(([] for _ in range(20)), maxlen=50_000)
    train(400, lambda step: replay[step % 20].append(torch.ones(2000)))
elif cause in ("lru-cache", "function-cache"):
    train(400, features)
elif cause == "method-cache":
    train(400, lambda step: Sample().size())
elif cause == "wrappers":
    train(400, lambda step: kept.append(torch.no_grad()(torch.ones(2000).sum)))
elif cause == "mocks":
    train(400, lambda step: kept.append(mock.MagicMock()))
elif cause == "tracebacks":
    train(400, fail)
elif cause.startswith("preallocated"):
    table = torch.empty(2048, 1 << 16)
    train(800, touch)
elif cause.endswith("trials"):
    for _ in range(int(sys.argv[2])):
        kept.append(trial())
elif cause == "epochs":
    for _ in range(3):
        train(20)
        kept.append(torch.ones(1 << 18))
        time.sleep(0.2)
        sys.audit("torchleak.step")
elif cause.startswith("spike"):
    train(100, spike)
elif cause == "classes":
    train(300, leave_garbage)
elif cause in ("strings", "array"):
    names = (
        [f"{n:0400}" for n in range(300_000)] if cause == "strings" else torch.ones(300_000, 100)
    )
    batches = iter(torch.utils.data.DataLoader(Names(), 128, shuffle=True, num_workers=1))
    train(300, read_batch)
elif cause == "traces":
    for _ in range(60):
        torch.jit.trace(model, torch.ones(8))
