"""Times contenders in turn, so that a busy machine slows none of them more than the others.

As in src/measure/alternate.rs: each short batch counts with its fastest time over many turns,
and fresh processes average out luck with memory layout.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing

from overhead_parts.contenders import Contender

WORKLOADS = ("mlp", "tiny")
# About a millisecond, which mostly escapes the scheduler.
BATCH_SIZES = {"mlp": 4, "tiny": 256}
BATCHES = 3
# The memory pass samples its sites on each of the first 128.
WARM_UP_STEPS = 256

# Seconds per step, by contender, from one set of processes.
Round = dict[str, float]


def take_turns(contenders: Mapping[str, Contender], workload: str, turns: int) -> Round:
    size, order = BATCH_SIZES[workload], list(contenders)
    for contender in contenders.values():
        contender.time(workload, 1, WARM_UP_STEPS)
        contender.pin()
    times: dict[str, list[list[float]]] = {name: [] for name in order}
    for _ in range(turns):
        order.append(order.pop(0))
        for name in order:
            # The first batch finds the caches full of the last contender.
            times[name].append(contenders[name].time(workload, BATCHES + 1, size)[1:])
    return {name: statistics.mean(map(min, *by_turn)) for name, by_turn in times.items()}


def one_round(
    starters: Mapping[str, Callable[[], Contender]], workloads: Iterable[str], turns: int
) -> dict[str, Round]:
    with ExitStack() as stack:
        running = {name: stack.enter_context(closing(start())) for name, start in starters.items()}
        return {workload: take_turns(running, workload, turns) for workload in workloads}


def ratios(rounds: Iterable[Round], name: str, base: str) -> list[float]:
    return [times[name] / times[base] for times in rounds]
