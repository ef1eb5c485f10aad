"""Map-style datasets, and a `DataLoader` that works in the scenario's own process."""

from __future__ import annotations

import math
from collections import _Mapping, _Record
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import _aten
import _native
from torch._tensor import Tensor


class Dataset:
    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no __getitem__")


class TensorDataset(Dataset):
    def __init__(self, *tensors: Tensor) -> None:
        if any(tensor.size(0) != tensors[0].size(0) for tensor in tensors):
            raise ValueError("Size mismatch between tensors")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class Subset(Dataset):
    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset]:
    size = len(dataset)
    counts = list(lengths)
    if abs(sum(counts) - 1) < 1e-9 and sum(counts) <= 1:
        counts = [math.floor(size * fraction) for fraction in lengths]
        for extra in range(size - sum(counts)):
            counts[extra % len(counts)] += 1
    if sum(counts) != size:
        raise ValueError(f"the lengths add up to {sum(counts)}, and the dataset has {size} items")
    return [
        Subset(dataset, part.tolist())
        for part in _aten.randperm(size, generator=generator).split(counts)
    ]


def default_collate(batch: Sequence[Any]) -> Any:
    first = batch[0]
    if isinstance(first, Tensor):
        return _aten.stack(batch, 0)
    if isinstance(first, float):
        return _native.tensor(batch, dtype=_native.float64)
    if isinstance(first, int):
        return _native.tensor(batch)
    if isinstance(first, str):
        return batch
    if isinstance(first, (dict, _Mapping)):
        return {key: default_collate([item[key] for item in batch]) for key in first}
    if not isinstance(first, (list, tuple, _Record)):
        raise TypeError(f"default_collate cannot batch a {type(first).__name__}: pass collate_fn")
    if any(len(item) != len(first) for item in batch):
        raise RuntimeError("the items of a batch must be of equal size")
    columns = [default_collate(column) for column in zip(*batch)]
    return type(first)(*columns) if isinstance(first, _Record) else columns


def _draw_seed(generator: Any) -> int:
    return _aten.empty((), dtype=_native.int64).random_(generator=generator).item()


class DataLoader:
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Any = None,
    ) -> None:
        if num_workers != 0:
            raise NotImplementedError(
                "the libtorch engine cannot start workers; use num_workers=0 or --engine python"
            )
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"batch_size must be positive, got {batch_size}")
        if shuffle and (sampler is not None or batch_sampler is not None):
            raise ValueError("a sampler and shuffle are mutually exclusive")
        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.collate_fn = collate_fn
        self.drop_last = drop_last
        self.generator = generator
        self._shuffle = shuffle

    def _order(self) -> Sequence[Any]:
        if self.sampler is not None:
            return list(self.sampler)
        size = len(self.dataset)
        if not self._shuffle:
            return range(size)
        if self.generator is None:
            return _aten.randperm(
                size, generator=_native.generator("cpu", _draw_seed(None))
            ).tolist()
        order = _aten.randperm(size, generator=self.generator).tolist()
        # PyTorch's sampler draws a second permutation each epoch, and discards it.
        _aten.randperm(size, generator=self.generator)
        return order

    def _batches(self) -> Iterable[Any]:
        if self.batch_sampler is not None:
            return self.batch_sampler
        order, size = self._order(), self.batch_size
        if size is None:
            return order
        return (order[n * size : (n + 1) * size] for n in range(len(self)))

    def _fetch(self, indices: Any) -> Any:
        if self.batch_size is None and self.batch_sampler is None:
            item = self.dataset[indices]
            if self.collate_fn is not None:
                return self.collate_fn(item)
            return list(item) if isinstance(item, tuple) else item
        return (self.collate_fn or default_collate)([self.dataset[index] for index in indices])

    def __iter__(self) -> Iterator[Any]:
        # PyTorch draws a seed for workers here even if there are none. It shuffles on first use.
        _draw_seed(self.generator)
        return (self._fetch(indices) for _ in (0,) for indices in self._batches())

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        items = len(self.dataset if self.sampler is None else self.sampler)
        size = self.batch_size or 1
        return items // size if self.drop_last else (items + size - 1) // size
