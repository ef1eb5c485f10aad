"""`nn.Module`. Parameters, buffers and children are plain attributes, found by scanning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import _native
from torch._grad_mode import no_grad
from torch._tensor import Tensor
from torch.nn._parameter import _SET_TO_NONE, Parameter, _zero_grads


class _HookHandle:
    _last_id = 0

    def __init__(
        self, hooks: dict[int, Any], hook: Callable[..., Any], prepend: bool, with_kwargs: bool
    ) -> None:
        _HookHandle._last_id += 1
        self.id = _HookHandle._last_id
        self._call_hooks = hooks
        earlier = list(hooks) if prepend else []
        hooks[self.id] = (hook, with_kwargs)
        for key in earlier:
            hooks[key] = hooks.pop(key)

    def remove(self) -> None:
        self._call_hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _IncompatibleKeys:
    def __init__(self, missing_keys: list[str], unexpected_keys: list[str]) -> None:
        self.missing_keys = missing_keys
        self.unexpected_keys = unexpected_keys

    def __iter__(self) -> Iterator[list[str]]:
        return iter([self.missing_keys, self.unexpected_keys])


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(named: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for pair in named:
        first.setdefault(id(pair[1]), pair)
    return list(first.values())


def _hooks_of(module: Module) -> Any:
    # Modules check for hooks only after the first one is registered, which keeps calls fast.
    Module.__call__ = Module._call_with_hooks  # type: ignore[method-assign]
    module._call_hooks = module._call_hooks or ({}, {})
    return module._call_hooks


class Module:
    forward: Callable[..., Any]
    # The hooks before and after forward. None until one is registered.
    _call_hooks: Any = None

    def __init__(self) -> None:
        self.training = True
        # For each buffer's name, whether it is part of the state dict.
        self._buffer_persistence: dict[str, bool] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _call_with_hooks(self, *args: Any, **kwargs: Any) -> Any:
        if self._call_hooks is None:
            return self.forward(*args, **kwargs)
        before, after = self._call_hooks
        for hook, with_kwargs in list(before.values()):
            changed = hook(self, args, kwargs) if with_kwargs else hook(self, args)
            if changed is not None and with_kwargs:
                args, kwargs = changed
            elif changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook, with_kwargs in list(after.values()):
            changed = hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
            if changed is not None:
                output = changed
        return output

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> _HookHandle:
        return _HookHandle(_hooks_of(self)[0], hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> _HookHandle:
        return _HookHandle(_hooks_of(self)[1], hook, prepend, with_kwargs)

    def _register_member(self, name: str, value: Any, kind: type) -> None:
        if not name or "." in name:
            raise KeyError(f"a name must not be empty or contain a dot, got '{name}'")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"'{name}' must be a {kind.__name__} or None, got a {type(value).__name__}"
            )
        setattr(self, name, value)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register_member(name, tensor, Tensor)
        self._buffer_persistence[name] = persistent

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register_member(name, param, Parameter)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register_member(name, module, Module)

    def register_module(self, name: str, module: Module | None) -> None:
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Any:
        found = self
        for name in target.split(".") if target else []:
            found = getattr(found, name)
        return found

    def get_parameter(self, target: str) -> Parameter:
        return self.get_submodule(target)

    def get_buffer(self, target: str) -> Tensor:
        return self.get_submodule(target)

    @property
    def _modules(self) -> dict[str, Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Module)}

    @property
    def _parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Parameter)}

    @property
    def _buffers(self) -> dict[str, Tensor]:
        own = vars(self)
        return {name: own[name] for name in self._buffer_persistence if own.get(name) is not None}

    def _gather_modules(
        self, prefix: str, found: list[tuple[str, Module]], seen: set[int] | None
    ) -> None:
        if seen is not None:
            if id(self) in seen:
                return
            seen.add(id(self))
        found.append((prefix, self))
        for name, child in self._modules.items():
            child._gather_modules(_joined(prefix, name), found, seen)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        found: list[tuple[str, Module]] = []
        self._gather_modules(prefix, found, set() if remove_duplicate else None)
        return iter(found)

    def modules(self) -> Iterator[Module]:
        return iter([module for _, module in self.named_modules()])

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return iter(_distinct(self._modules.items()))

    def children(self) -> Iterator[Module]:
        return iter([child for _, child in self.named_children()])

    def _named_members(
        self, kind: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = (
            self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
            if recurse
            else [(prefix, self)]
        )
        named = [
            (_joined(path, name), member)
            for path, owner in owners
            for name, member in getattr(owner, kind).items()
        ]
        return iter(_distinct(named) if remove_duplicate else named)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members("_parameters", prefix, recurse, remove_duplicate)

    def _gather_parameters(self, found: dict[int, Parameter], seen: set[int]) -> None:
        seen.add(id(self))
        children = []
        for value in vars(self).values():
            if isinstance(value, Parameter):
                found[id(value)] = value
            elif isinstance(value, Module):
                children.append(value)
        for child in children:
            if id(child) not in seen:
                child._gather_parameters(found, seen)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        if not recurse:
            return iter([param for _, param in self.named_parameters(recurse=False)])
        # Training loops call this on every step, so it builds no names.
        found: dict[int, Parameter] = {}
        self._gather_parameters(found, set())
        return iter(list(found.values()))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return iter([buffer for _, buffer in self.named_buffers(recurse=recurse)])

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self._modules.values():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = _SET_TO_NONE) -> None:
        _zero_grads(self.parameters(), set_to_none)

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        for child in self.children():
            child._apply(convert)
        # Parameters keep their identity, so an optimizer made earlier still holds them.
        with no_grad():
            for param in self._parameters.values():
                grad = param.grad
                param.data = convert(param)
                if grad is not None:
                    grad.data = convert(grad)
        for name, buffer in self._buffers.items():
            setattr(self, name, convert(buffer))
        return self

    def to(
        self,
        *args: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        for arg in args:
            if isinstance(arg, Tensor):
                device, dtype = arg.device, arg.dtype
            elif isinstance(arg, _native.dtype):
                dtype = arg
            elif isinstance(arg, bool):
                non_blocking = arg
            elif arg is not None:
                device = arg
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"Module.to takes floating point or complex dtypes, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            options = {} if device is None else {"device": device}
            if dtype is not None and (tensor.dtype.is_floating_point or tensor.dtype.is_complex):
                options["dtype"] = dtype
            if memory_format is not None and tensor.dim() in (4, 5):
                options["memory_format"] = memory_format
            return tensor.to(non_blocking=non_blocking, **options) if options else tensor

        return self._apply(convert)

    def _cast_floats(self, dtype: _native.dtype) -> Self:
        return self._apply(
            lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor
        )

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    def cpu(self) -> Self:
        return self.to("cpu")

    def _state_tensors(self, prefix: str) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for path, owner in self.named_modules(remove_duplicate=False):
            for name, tensor in [*owner._parameters.items(), *owner._buffers.items()]:
                if owner._buffer_persistence.get(name, True):
                    state[prefix + _joined(path, name)] = tensor
        return state

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        state = self._state_tensors(prefix)
        return state if keep_vars else {key: tensor.detach() for key, tensor in state.items()}

    def load_state_dict(self, state_dict: Any, strict: bool = True) -> _IncompatibleKeys:
        own = self._state_tensors("")
        missing = [key for key in own if key not in state_dict]
        unexpected = [key for key in state_dict if key not in own]
        if strict and (missing or unexpected):
            raise RuntimeError(
                f"the state_dict has missing keys {missing} and unexpected keys {unexpected}"
            )
        with no_grad():
            for key, tensor in own.items():
                if key in state_dict:
                    source = state_dict[key]
                    if source.shape != tensor.shape:
                        raise RuntimeError(
                            f"size mismatch for {key}: got {source.shape}, expected {tensor.shape}"
                        )
                    tensor.copy_(source)
        return _IncompatibleKeys(missing, unexpected)

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{type(self).__name__}({extra})"
        body = "\n".join([extra, *lines] if extra else lines).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def half(self) -> Self:
        return self._cast_floats(_native.float16)

    def bfloat16(self) -> Self:
        return self._cast_floats(_native.bfloat16)

    def double(self) -> Self:
        return self._cast_floats(_native.float64)

    def float(self) -> Self:
        return self._cast_floats(_native.float32)
