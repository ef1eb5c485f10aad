"""Spells the way from one object to another, as a program would."""

from __future__ import annotations

import contextlib
from types import FrameType, FunctionType, MemberDescriptorType
from typing import Any

MAX_KEY_LENGTH = 40
TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
# An `nn.Module` shows the entries of these as attributes.
MODULE_TABLES = ("._modules", "._parameters", "._buffers")


def attributes_of(owner: object) -> dict[str, Any]:
    """Without running any of its class's code."""
    found: dict[str, Any] = {}
    for kind in type(owner).__mro__:
        for name, member in vars(kind).items():
            if isinstance(member, MemberDescriptorType):
                with contextlib.suppress(Exception):
                    found[name] = member.__get__(owner)
    with contextlib.suppress(Exception):
        own = object.__getattribute__(owner, "__dict__")
        found.update(own, __dict__=own)
    return found


def step(owner: Any, part: object, way_to_owner: str) -> str:
    """Empty for a step that code does not spell, such as to an object's `__dict__`."""
    kind = type(owner)
    if issubclass(kind, dict):
        for key, value in dict.items(owner):
            if value is part:
                is_attribute = way_to_owner in ("", *MODULE_TABLES) and type(key) is str
                return f".{key}" if is_attribute else f"[{_spelled(key)}]"
    if kind in (list, tuple):
        return f"[{next((at for at, item in enumerate(owner) if item is part), '*')}]"
    named = dict(owner.f_locals) if kind is FrameType else attributes_of(owner)
    if kind is FunctionType and owner.__closure__ is part:
        return ".__closure__"
    for name, value in named.items():
        if value is part:
            return "" if name == "__dict__" else f".{name}"
    if any(base.__name__ == "Tensor" for base in kind.__mro__):
        return _part_of_tensor(owner, part)
    return "" if type(part) is dict or kind.__name__ == "cell" else "[*]"


def _part_of_tensor(tensor: Any, part: object) -> str:
    for name in TENSOR_HOOKS:
        with contextlib.suppress(Exception):
            if object.__getattribute__(tensor, name) is part:
                return f".{name}"
    return "" if type(part) is dict else ".grad"


def path(root_name: str, chain: list[Any]) -> tuple[str, str]:
    """The whole path from a root, and the last attribute on it as `Class.attribute`."""
    whole, by_class, last = root_name, root_name, root_name
    owner_name = ""
    for owner, part in zip(chain, chain[1:]):
        if last and last not in MODULE_TABLES:
            owner_name = _name_as_owner(owner)
        last = step(owner, part, last)
        if last in MODULE_TABLES and part is not chain[-1]:
            continue
        whole += last
        if last.startswith(".") and (owner_name or last[1:] in TENSOR_HOOKS):
            by_class = (owner_name or type(owner).__name__) + last
    return whole, by_class


def _name_as_owner(owner: Any) -> str:
    kind = type(owner)
    if issubclass(kind, type):
        return owner.__name__
    is_tensor = any(base.__name__ == "Tensor" for base in kind.__mro__)
    return "" if is_tensor or kind.__module__ in ("builtins", "functools") else kind.__name__


def _spelled(key: object) -> str:
    return repr(key)[:MAX_KEY_LENGTH] if type(key) in (str, int, bool, float) else "*"
