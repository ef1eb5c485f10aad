"""A user's tests. Each name says what must become of it."""

import logging
import os
import random
import unittest
import warnings
from collections import deque

import pytest
import torchleak

import torch

SEEN = []


class Trainer:
    def __init__(self):
        self.model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 1))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.history = []

    def step(self, keeps=False):
        loss = self.model(torch.randn(16, 32)).square().mean()  # the loss
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        if keeps:
            self.history.append(loss)


@pytest.fixture
def trainer():
    with open("fixtures.log", "a") as log:
        print("set up", file=log, flush=True)
        yield Trainer()
        print("torn down", file=log)


@pytest.fixture
def recent():
    return deque(maxlen=100)


@pytest.mark.no_leak
@pytest.mark.parametrize("keeps", [False, True], ids=["passes", "fails"])
def test_training(trainer, keeps):
    trainer.step(keeps)


# On a busy machine the common budget would end just after its buffer has filled.
@pytest.mark.no_leak(budget="15s")
def test_passes_with_what_pytest_keeps(caplog, capsys, monkeypatch, tmp_path, recent, request):
    request.addfinalizer(list)
    monkeypatch.setenv("SOME_SETTING", "on")
    monkeypatch.syspath_prepend(tmp_path)
    logging.getLogger("user").warning("a message")
    warnings.warn("old", DeprecationWarning, stacklevel=1)
    print("a line")
    (tmp_path / "file").write_text("text")
    recent.append(torch.ones(64))
    cycle = [torch.ones(256)]
    cycle.append(cycle)
    assert len(caplog.records) == 1


@pytest.fixture
def pool():
    return [cycle_of(100) for _ in range(50_000)]


def cycle_of(size):
    cycle = [bytes(size)]
    cycle.append(cycle)
    return cycle


@pytest.mark.no_leak
@pytest.mark.filterwarnings("ignore")
def test_passes_when_old_cycles_are_replaced(pool):
    pool[random.randrange(len(pool))] = cycle_of(100)
    warnings.warn(f"each is new: {random.random()}", stacklevel=1)


@pytest.mark.no_leak(max_growth="1MiB")
def test_fails_by_its_stricter_assertion():
    torchleak.assert_no_leak(lambda: SEEN.append(bytes(100)))


@pytest.mark.no_leak
def test_fails_with_a_fixture_that_it_asks_for(request):
    request.getfixturevalue("trainer").history.append(bytes(1000))  # the bytes


@pytest.mark.no_leak
def test_fails_for_one_float():
    SEEN.append(float(len(SEEN)))  # the float


@pytest.mark.no_leak(max_growth="2KiB", max_peak=1 << 30)
def test_passes_within_its_budgets():
    SEEN.append(bytes(1000))


@pytest.mark.no_leak(max_peak="1MiB")
@pytest.mark.parametrize("size", [1 << 16, 1 << 20], ids=["passes", "fails"])
def test_peak(size):
    torch.ones(size)


@pytest.mark.no_leak
def test_fails_if_it_cannot_be_repeated(tmp_path):
    os.mkdir(tmp_path / "once")


@pytest.mark.no_leak(max_peak="a lot")
def test_fails_with_a_bad_budget():
    pass


def test_fails_at_its_second_assertion(trainer):
    torchleak.assert_no_leak(trainer.step)
    outputs = []
    torchleak.assert_no_leak(lambda: outputs.append(torch.ones(256)))  # the outputs


def test_passes_though_its_repeats_upset_it():
    calls = [0]

    def count():
        calls[0] = min(calls[0] + 1, 9)

    with pytest.raises(AssertionError):
        torchleak.assert_no_leak(lambda: SEEN.append(bytes(1000)), budget=0.5)
    torchleak.assert_no_leak(count)
    assert calls == [1]
    torchleak.assert_no_leak(list)


def test_passes_unmarked():
    SEEN.append(1)


@pytest.mark.no_leak
class TestOfUnittest(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.kept = []

    async def test_passes(self):
        self.addCleanup(list)
        with self.subTest():
            self.assertEqual(torch.ones(3).sum(), 3)

    def test_fails_by_what_it_adds_to_its_set_up(self):
        self.kept.append(bytes(1000))

    def test_fails_by_itself(self):
        self.assertEqual(1, 2)
