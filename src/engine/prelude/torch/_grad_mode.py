"""Autograd's modes, as context managers and decorators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import _native


class _Mode:
    __enter__: Callable[..., None]
    __exit__: Callable[..., None]

    def _clone(self) -> _Mode:
        """A fresh manager with the same settings, so a decorated function can recurse."""
        return type(self)()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def decorated(*args: Any, **kwargs: Any) -> Any:
            with self._clone():
                return function(*args, **kwargs)

        return decorated


class _FixedGradMode(_Mode):
    _enabled: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        # `@torch.no_grad` without parentheses passes the function here.
        mode = object.__new__(cls)
        return mode if function is None else mode(function)

    def __enter__(self) -> None:
        self._previous = _native.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _native.set_grad_enabled(self._previous)


class no_grad(_FixedGradMode):
    _enabled = False


class enable_grad(_FixedGradMode):
    _enabled = True


class set_grad_enabled(_Mode):
    """Takes effect at once, so it also works as a plain call."""

    def __init__(self, mode: bool) -> None:
        self._previous = _native.set_grad_enabled(mode)
        self._mode = mode

    def _clone(self) -> _Mode:
        return set_grad_enabled(self._mode)

    def __enter__(self) -> None:
        _native.set_grad_enabled(self._mode)

    def __exit__(self, *exception: object) -> None:
        _native.set_grad_enabled(self._previous)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        _native.set_grad_enabled(self._previous)
        return super().__call__(function)


class inference_mode(_Mode):
    def __new__(cls, mode: Any = True) -> Any:
        return object.__new__(cls) if isinstance(mode, bool) else cls()(mode)

    def __init__(self, mode: bool = True) -> None:
        self._mode = mode

    def _clone(self) -> _Mode:
        return inference_mode(self._mode)

    def __enter__(self) -> None:
        _native.enter_inference_mode(self._mode)

    def __exit__(self, *exception: object) -> None:
        _native.exit_inference_mode()
