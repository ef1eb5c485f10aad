"""The programs that gpu_self_check.py watches: `gpu_programs.py NAME DEVICE`.

All but `clean` keep 16 KiB in each step, from the line whose comment names them.
"""

import sys
import threading
import time
from typing import Any

import torch
from torch import nn

STEPS = 300
history: list[Any] = []


def clean(device: str) -> None:
    torch.backends.cudnn.benchmark = True
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 10, 3)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(800, 3, 32, 32), torch.randint(10, (800,)))
    batches = torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, pin_memory=True)
    for _ in range(10):
        for x, y in batches:
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype=torch.float16):
                scores = model(x.to(device, non_blocking=True))
                loss = nn.functional.cross_entropy(scores, y.to(device, non_blocking=True))
            loss.backward()
            optimizer.step()


def pinned(device: str) -> None:
    model = nn.Linear(64, 64).to(device)
    data = torch.utils.data.TensorDataset(torch.randn(64 * STEPS, 64))
    for (x,) in torch.utils.data.DataLoader(data, batch_size=64, pin_memory=True):
        y = model(x.to(device, non_blocking=True))  # pinned
        y.sum().backward()
        history.append(y.detach())


def to_host(device: str) -> None:
    """A copy that does not block goes into pinned memory."""
    model = nn.Linear(64, 64).to(device).requires_grad_(False)
    for _ in range(STEPS):
        y = model(torch.ones(64, 64, device=device))
        history.append(y.to("cpu", non_blocking=True))  # to_host


def no_loop(device: str) -> None:
    """It calls no module and no optimizer, like a program that replays a CUDA graph."""
    for _ in range(2 * STEPS):
        history.append(torch.ones(64, 64, device=device))  # no_loop
        time.sleep(0.01)


def other_thread(device: str) -> None:
    model = nn.Linear(64, 64).to(device).requires_grad_(False)

    def serve() -> None:
        for _ in range(STEPS):
            history.append(model(torch.ones(64, 64, device=device)))  # other_thread

    thread = threading.Thread(target=serve)
    thread.start()
    thread.join()


def record_stream(device: str) -> None:
    model, side = nn.Linear(64, 64).to(device), torch.cuda.Stream(device)
    for _ in range(STEPS):
        with torch.cuda.stream(side):
            x = torch.randn(64, 64).to(device)  # record_stream
        torch.cuda.current_stream(device).wait_stream(side)
        x.record_stream(torch.cuda.current_stream(device))
        model(x).sum().backward()
        history.append(x)


def profiled(device: str) -> None:
    """The profiler must get each of the GPU's blocks, as it does without torchleak."""
    model = nn.Linear(64, 64).to(device).requires_grad_(False)
    on_host = [torch.profiler.ProfilerActivity.CPU]
    for step in range(STEPS):
        history.append(model(torch.ones(64, 64, device=device)))  # profiled
        if step == 20:
            with torch.profiler.profile(activities=on_host, profile_memory=True) as profile:
                torch.ones(512, device=device)
            ones = next(event for event in profile.events() if event.name == "aten::ones")
            assert ones.device_memory_usage == 2048


if __name__ == "__main__":
    torch.cuda.set_device(sys.argv[2])
    globals()[sys.argv[1]](sys.argv[2])
