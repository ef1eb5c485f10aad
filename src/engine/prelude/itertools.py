"""The parts of Python's `itertools` that training loops use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

# The engine has no `yield`, so an endless iterator is a generator expression of this length.
_FOREVER = 2**62


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


def count(start: float = 0, step: float = 1) -> Iterator[float]:
    return (start + step * n for n in range(_FOREVER))


def repeat(object: Any, times: int = _FOREVER) -> Iterator[Any]:
    return (object for _ in range(times))


def _keep(kept: list[Any], item: Any) -> Any:
    kept.append(item)
    return item


def cycle(iterable: Iterable[Any]) -> Iterator[Any]:
    # Like CPython's, this keeps every item of the first pass: a well-known cause of growth.
    kept: list[Any] = []
    first = (_keep(kept, item) for item in iterable)
    later = (item for _ in (0,) if kept for _ in range(_FOREVER) for item in kept)
    return chain(first, later)


def islice(iterable: Iterable[Any], *bounds: int | None) -> Iterator[Any]:
    span = slice(*bounds)
    stop = _FOREVER if span.stop is None else span.stop
    start, step = span.start or 0, span.step or 1
    if start < 0 or stop < 0 or step < 0:
        raise ValueError("islice takes no negative bounds")
    return (
        item for n, item in zip(range(stop), iterable) if n >= start and (n - start) % step == 0
    )


def product(*iterables: Iterable[Any], repeat: int = 1) -> Iterator[tuple[Any, ...]]:
    rows: Iterator[tuple[Any, ...]] = iter([()])
    for pool in [list(iterable) for iterable in iterables] * repeat:
        rows = _extended(rows, pool)
    return rows


def _extended(rows: Iterator[tuple[Any, ...]], pool: list[Any]) -> Iterator[tuple[Any, ...]]:
    return ((*row, item) for row in rows for item in pool)


def combinations(iterable: Iterable[Any], r: int) -> Iterator[tuple[Any, ...]]:
    pool = list(iterable)
    if r == 0:
        return iter([()])
    return (
        (pool[n], *rest) for n in range(len(pool)) for rest in combinations(pool[n + 1 :], r - 1)
    )
