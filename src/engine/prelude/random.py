"""Python's `random`. Each function consumes the generator as CPython's does, so seeds agree."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import _native

random = _native.random_float
getrandbits = _native.random_bits

# The Box-Muller method makes two numbers at a time. This holds the second until the next call.
_spare_gauss: float | None = None


def seed(a: int) -> None:
    global _spare_gauss
    if not isinstance(a, int):
        raise TypeError("the libtorch engine supports only an int as the argument of random.seed")
    _native.random_seed(abs(a))
    _spare_gauss = None


def _below(n: int) -> int:
    bits = n.bit_length()
    value = getrandbits(bits)
    while value >= n:
        value = getrandbits(bits)
    return value


def randrange(start: int, stop: int | None = None, step: int = 1) -> int:
    values = range(start) if stop is None else range(start, stop, step)
    if len(values) == 0:
        raise ValueError("empty range for randrange()")
    return values[_below(len(values))]


def randint(a: int, b: int) -> int:
    if b < a:
        raise ValueError(f"empty range in randint({a}, {b})")
    return a + _below(b - a + 1)


def uniform(a: float, b: float) -> float:
    return a + (b - a) * random()


def choice(seq: Sequence[Any]) -> Any:
    if len(seq) == 0:
        raise IndexError("cannot choose from an empty sequence")
    return seq[_below(len(seq))]


def _first_above(totals: Sequence[float], value: float) -> int:
    low, high = 0, len(totals) - 1
    while low < high:
        middle = (low + high) // 2
        if value < totals[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def choices(
    population: Sequence[Any],
    weights: Iterable[float] | None = None,
    *,
    cum_weights: Sequence[float] | None = None,
    k: int = 1,
) -> list[Any]:
    n = len(population)
    if weights is not None:
        if cum_weights is not None:
            raise TypeError("give weights or cum_weights, not both")
        totals: list[float] = []
        for weight in weights:
            totals.append(totals[-1] + weight if totals else weight)
        cum_weights = totals
    if cum_weights is None:
        return [population[int(random() * n)] for _ in range(k)]
    if len(cum_weights) != n:
        raise ValueError(f"{len(cum_weights)} weights for a population of {n}")
    total = float(cum_weights[-1])
    if not 0 < total < math.inf:
        raise ValueError("the weights must add up to a finite number above zero")
    return [population[_first_above(cum_weights, random() * total)] for _ in range(k)]


def sample(population: Sequence[Any], k: int) -> list[Any]:
    if isinstance(population, (dict, set)):
        raise TypeError("the population must be a sequence")
    n = len(population)
    if not 0 <= k <= n:
        raise ValueError(f"cannot take a sample of {k} from a population of {n}")
    picked = []
    # CPython changes method at this size, and the two methods draw different numbers.
    if n <= 21 + (4 ** math.ceil(math.log(3 * k, 4)) if k > 5 else 0):
        pool = list(population)
        for left in range(n, n - k, -1):
            index = _below(left)
            picked.append(pool[index])
            pool[index] = pool[left - 1]
        return picked
    taken = set()
    while len(picked) < k:
        index = _below(n)
        if index not in taken:
            taken.add(index)
            picked.append(population[index])
    return picked


def shuffle(x: list[Any]) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = _below(last + 1)
        x[last], x[other] = x[other], x[last]


def gauss(mu: float = 0.0, sigma: float = 1.0) -> float:
    global _spare_gauss
    z = _spare_gauss
    _spare_gauss = None
    if z is None:
        angle = random() * (2 * math.pi)
        radius = math.sqrt(-2.0 * math.log(1.0 - random()))
        z = math.cos(angle) * radius
        _spare_gauss = math.sin(angle) * radius
    return mu + z * sigma


def expovariate(lambd: float = 1.0) -> float:
    return -math.log(1.0 - random()) / lambd
