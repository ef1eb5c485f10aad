"""Whole programs for `whole.py`: `programs.py NAME STEPS clean|leaking`.

It prints the seconds that its loop took.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any


def train(model: Any, optimizer: Any, batches: Iterable[Any]) -> Iterator[object]:
    import torch

    torch.set_num_threads(1)
    for x, labels in batches:
        scores = model(x)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        yield scores.detach()


def small_network() -> tuple[Any, Any]:
    from torch import nn, optim

    hidden = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
    model = nn.Sequential(*hidden, nn.Linear(128, 10))
    return model, optim.SGD(model.parameters(), 0.01)


def mlp() -> Iterator[object]:
    import torch

    return train(*small_network(), repeat((torch.randn(32, 64), torch.randint(10, (32,)))))


def transformer() -> Iterator[object]:
    import torch
    from torch import nn

    layers = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(1000, 128), *layers, nn.Flatten(), nn.Linear(32 * 128, 10))
    batch = torch.randint(1000, (8, 32)), torch.randint(10, (8,))
    return train(model, torch.optim.AdamW(model.parameters()), repeat(batch))


def loader() -> Iterator[object]:
    """It starts two new workers for each epoch."""
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    data = TensorDataset(torch.randn(32_000, 64), torch.randint(10, (32_000,)))
    batches = DataLoader(data, batch_size=32, shuffle=True, num_workers=2)
    return train(*small_network(), chain.from_iterable(repeat(batches)))


def million_objects() -> Iterator[object]:
    """A quarter of them are containers. Each step reads a few hundred, all over the heap."""
    table = [(f"key {k}", k.to_bytes(160, "little"), k * 0.5) for k in range(250_000)]

    def steps() -> Iterator[object]:
        for step in range(1 << 62):
            rows = (table[(step + k * 997) % len(table)] for k in range(500))
            yield b"%d" % sum(sum(data) for _, data, _ in rows) + bytes(1000)
            sys.audit("torchleak.step")

    return steps()


def pure_python() -> Iterator[object]:
    for step in range(1 << 62):
        rows = [{"id": k, "name": f"u{k}-{step}", "tags": [str(k), k * 0.5]} for k in range(800)]
        yield sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])[:10]
        sys.audit("torchleak.step")


def main(program: Callable[[], Iterator[object]], steps: int, leaks: bool) -> None:
    kept, results = [], program()
    next(results)
    started = time.perf_counter()
    for result in islice(results, steps):
        if leaks:
            kept.append(result)
    print("loop", time.perf_counter() - started)


if __name__ == "__main__":
    main(globals()[sys.argv[1]], int(sys.argv[2]), sys.argv[3] == "leaking")
