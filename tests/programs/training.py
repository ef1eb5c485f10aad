"""A training program with the fault that its argument names. A comment marks each faulty line."""

import copy
import gc
import os
import signal
import sys
import time

import torch
from torch import nn

FAULT = sys.argv[1]


class Node:
    def __init__(self):
        self.me = self
        self.payload = torch.ones(10_000)  # garbage


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = []
        # Workers share these 200 MB with their parent.
        self.table = torch.ones(50_000_000) if FAULT in ("table", "workers") else None

    def __len__(self):
        # Python reuses floats, so a busy line is charged for them, and they take longer to show.
        return 6000 if FAULT == "floats" else 1200

    def __getitem__(self, index):
        if FAULT == "workers-leak":
            self.cache.append(torch.ones(10_000))  # worker
            # A worker searches for the holder only once it has lived for some tenths of a second.
            time.sleep(0.004)
        return torch.randn(32)


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
        self.criterion = nn.MSELoss()
        self.history, self.total = [], 0.0
        if FAULT != "inference":
            self.optimizer = torch.optim.Adam(self.model.parameters())

    def step(self, number, x):
        loss = self.criterion(self.model(x), torch.zeros(len(x), 1))
        if FAULT != "inference":
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        if FAULT in ("history", "killed", "inference") or os.environ.get("RANK") == FAULT:
            self.history.append(torch.ones(10_000))  # history
        elif FAULT == "graph":
            self.total += loss
        elif FAULT == "snapshots":
            self.history.append(copy.deepcopy(self.model.state_dict()))
        elif FAULT == "workers-batches":
            self.history.append(x)
        elif FAULT == "shapes":
            nn.functional.conv2d(torch.ones(2, 3, 8, 8 + number), torch.ones(4, 3, 3, 3))
        elif FAULT == "view":
            self.history.append(torch.ones(10_000).detach()[0])
        elif FAULT == "cycle":
            rows = torch.ones(16, 256, requires_grad=True) + 1
            rows /= rows.norm(dim=1, keepdim=True)
        elif FAULT == "hooks":
            for _ in range(10):
                self.model[0].weight.register_hook(lambda grad: grad)  # hooks
        elif FAULT == "folds" and number % 30 == 29:
            self.history.append(self.optimizer)
            self.optimizer = torch.optim.Adam(self.model.parameters())
        elif FAULT == "floats":
            self.history.append(loss.item())  # floats
        elif FAULT.startswith("garbage"):
            Node()
        if FAULT == "killed" and number == 250:
            os.kill(os.getpid(), signal.SIGKILL)


def main():
    if FAULT == "garbage-uncollected":
        gc.disable()
    workers = 2 if "workers" in FAULT else 0
    trainer = Trainer()
    batches = torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=workers)
    for number, x in enumerate(batches):
        trainer.step(number, x)
    if FAULT == "floats":
        evaluation = torch.ones(10_000_000)
        time.sleep(0.3)
        del evaluation


if __name__ == "__main__":
    main()
