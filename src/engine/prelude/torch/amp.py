"""Mixed precision: `autocast` and `GradScaler`."""

from __future__ import annotations

from typing import Any

import _aten
import _native
from torch._grad_mode import _Mode

_DEFAULT_DTYPES = {"cpu": _native.bfloat16, "cuda": _native.float16}

# The autocast blocks that are open, outermost first.
_open: list[autocast] = []


def _innermost(device_type: str) -> autocast | None:
    for block in reversed(_open):
        if block.device == device_type:
            return block
    return None


def _usable(device_type: str) -> bool:
    return device_type != "cuda" or _native.cuda_device_count() > 0


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    block = _innermost(device_type)
    return block is not None and block._enabled


class autocast(_Mode):
    def __init__(
        self,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str) or device_type not in _DEFAULT_DTYPES:
            raise ValueError(f"autocast's device_type must be 'cpu' or 'cuda', got {device_type!r}")
        if cache_enabled is False:
            raise NotImplementedError("autocast(cache_enabled=False) needs --engine python")
        if dtype is None:
            outer = _innermost(device_type)
            dtype = _DEFAULT_DTYPES[device_type] if outer is None else outer.fast_dtype
        self.device: str = device_type
        self.fast_dtype: Any = dtype
        # PyTorch warns and runs without autocast in these cases.
        lower = device_type == "cuda" or dtype in (_native.bfloat16, _native.float16)
        self._enabled: bool = bool(enabled) and lower and _usable(device_type)

    def _clone(self) -> _Mode:
        return self

    def __enter__(self) -> None:
        _native.enter_autocast(self.device, self.fast_dtype, self._enabled)
        _open.append(self)

    def __exit__(self, *exception: object) -> None:
        _open.pop()
        _native.exit_autocast()


class GradScaler:
    """Keeps its scale as a Python float, so it runs on any device and any libtorch."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and _usable(_native.device(device).type)
        self._scale = float(init_scale)
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._good_steps = 0
        # For each optimizer's id, whether its gradients have been finite since the last update.
        self._finite: dict[int, bool] = {}

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        if not self._enabled:
            return outputs
        if isinstance(outputs, (list, tuple)):
            return type(outputs)([self.scale(output) for output in outputs])
        return outputs * _aten.full((), self._scale, dtype=_native.float32, device=outputs.device)

    def unscale_(self, optimizer: Any) -> None:
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() has already been called since the last update()")
        finite = True
        for group in optimizer.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    grad = param.grad.detach()
                    values = grad._values() if grad.is_sparse else grad
                    finite = finite and bool(values.isfinite().all())
                    values.mul_(1.0 / self._scale)
        self._finite[id(optimizer)] = finite

    def step(self, optimizer: Any) -> Any:
        if not self._enabled:
            return optimizer.step()
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        return optimizer.step() if self._finite[id(optimizer)] else None

    def update(self, new_scale: float | None = None) -> None:
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif all(self._finite.values()):
            self._good_steps += 1
            if self._good_steps == self._growth_interval:
                self._scale *= self._growth_factor
                self._good_steps = 0
        else:
            self._scale *= self._backoff_factor
            self._good_steps = 0
        self._finite.clear()
