import itertools
import random

import torch
from corpus import LEAKS, leak, run
from torch import nn


@leak("state", "retained_history")
def hidden_state_is_not_detached():
    cell, state = nn.GRU(16, 32), None
    for _ in range(200):
        _, state = cell(torch.randn(5, 4, 16), state)  # ALLOC
        state = state if LEAKS else state.detach()


@leak(None, "copy_on_write")
def dataset_of_dicts():
    class Rows(torch.utils.data.Dataset):
        rows = [{"text": f"{n:0300}"} for n in range(250_000)] if LEAKS else torch.ones(250_000, 75)

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            return float(len(self.rows[index]["text"] if LEAKS else self.rows[index]))

    model = nn.Sequential(nn.Linear(1, 512), nn.Linear(512, 512)).double()
    optimizer = torch.optim.SGD(model.parameters(), 1e-9)
    for batch in itertools.islice(
        torch.utils.data.DataLoader(Rows(), 64, shuffle=True, num_workers=2), 500
    ):
        model(batch[:, None]).mean().backward()
        optimizer.step()


@leak("samples", "held")
def adversarial_pair():
    maker, critic, samples = nn.Linear(8, 256), nn.Linear(256, 1), []
    optimizers = [torch.optim.Adam(part.parameters()) for part in (maker, critic)]
    for _ in range(400):
        fake = maker(torch.randn(random.randint(8, 32), 8))  # ALLOC
        critic(fake).mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if LEAKS:
            samples.append(fake.detach())


run(globals())
