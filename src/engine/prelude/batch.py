"""`Batch`: a record of tensors that moves in place, as PyTorch Geometric's `Data` does."""

from __future__ import annotations

from typing import Any


class Batch:
    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def to(self, *args: Any, **kwargs: Any) -> Batch:
        for name, value in list(vars(self).items()):
            if hasattr(value, "to"):
                setattr(self, name, value.to(*args, **kwargs))
        return self
