"""`torch.backends`: switches for the libraries whose caches often look like leaks."""

from __future__ import annotations

import _native


class _Flags:
    def __init__(self, backend: _Backend, settings: dict[str, bool]) -> None:
        self._backend = backend
        self._settings = settings

    def __enter__(self) -> None:
        self._previous = {name: getattr(self._backend, name) for name in self._settings}
        for name, value in self._settings.items():
            setattr(self._backend, name, value)

    def __exit__(self, *exception: object) -> None:
        for name, value in self._previous.items():
            setattr(self._backend, name, value)


class _Backend:
    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def enabled(self) -> bool:
        return _native.backend_enabled(self._name)

    @enabled.setter
    def enabled(self, flag: bool) -> None:
        _native.set_backend_enabled(self._name, flag)

    def flags(self, enabled: bool = False, **others: bool) -> _Flags:
        return _Flags(self, {"enabled": enabled, **others})


def _switch(name: str) -> property:
    return property(
        lambda _: _native.backend_enabled(name),
        lambda _, flag: _native.set_backend_enabled(name, flag),
    )


class _Cudnn(_Backend):
    benchmark = _switch("cudnn_benchmark")
    deterministic = _switch("cudnn_deterministic")


mkldnn = _Backend("mkldnn")
cudnn = _Cudnn("cudnn")
