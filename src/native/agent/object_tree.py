"""Walks a fork's objects from given roots, and weighs each in the bytes of the growing sites.

Dropping variables, as the libtorch engine does, would run a real program's finalizers, which
delete files and stop workers. So Python's objects are only looked at: a block's header says which
site it came from. Tensors are opaque, but safe to empty, and the counter says what that frees.
"""

from __future__ import annotations

import array
import builtins
import ctypes
import gc
import sys
import types
from typing import Any, Callable, Iterable, NamedTuple

from . import counter
from .counter import HEAP, Growth, native
from .probe import Probe

NO_PARENT = -1
WORD = 8
# Where these keep the pointer to their items, after the head that every object has.
TABLE_FIELDS = {list: WORD, dict: 2 * WORD, set: 3 * WORD, bytearray: 2 * WORD, array.array: WORD}
MIN_OPAQUE = 8
# The head, and the pointers to its attributes and its weak references.
PLAIN_INSTANCE_BYTES = object.__basicsize__ + 2 * WORD
PLAIN_TYPES = {kind for kind in vars(types).values() if isinstance(kind, type)}
SMALL_SET_BYTES = set.__basicsize__


class Weight(NamedTuple):
    node: int
    site: int
    layer: int
    bytes: int
    # It is autograd's graph behind a tensor, or what that has saved.
    is_history: bool = False


def split(block: int) -> tuple[int, int]:
    """The counter's description of a block, as its site and its size."""
    return block & 0xFFFF, block >> 16


def table_of(value: object) -> int:
    """The block with a container's items."""
    for kind, offset in TABLE_FIELDS.items():
        if issubclass(type(value), kind):
            field = id(value) + object.__basicsize__ + offset
            is_inline = (
                0 <= ctypes.c_ssize_t.from_address(field).value - id(value) < SMALL_SET_BYTES
            )
            return 0 if kind is set and is_inline else native.tl_table_block(field)
    return 0


def _is_key(tensor: Any, owner: Any) -> bool:
    """Only a parameter is looked for, since its hash runs no code of the program's."""
    is_parameter = type(tensor) is sys.modules["torch"].nn.Parameter
    return is_parameter and issubclass(type(owner), dict) and dict.__contains__(owner, tensor)


class ObjectTree:
    """A tree of the shortest paths to each object. A node's parent comes before it."""

    def __init__(self, growth: list[Growth], probe: Probe | None) -> None:
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.root_names: dict[int, str] = {}
        self.weights: list[Weight] = []
        # For tensors: the bytes of their own elements, and of their storage.
        self.extents: dict[int, tuple[int, int]] = {}
        self.seen: set[int] = set()
        self.growth = growth
        self._heap_sites = {site.site for site in growth if site.layer == HEAP}
        self._opaque: dict[int, list[int]] = {}
        self._probe = probe
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        self.tensor_class: Any = getattr(torch, "Tensor", ()) if probe else ()
        # Such a tensor keeps its count of users in memory that the fork shares with the program.
        strategy = getattr(getattr(torch, "multiprocessing", None), "_sharing_strategy", None)
        self._shares_by_name = strategy == "file_system"
        self._array_class: Any = getattr(numpy, "ndarray", ())

    def add(self, roots: Iterable[tuple[str, object]], may_enter: Callable[[Any], bool]) -> None:
        node = start = len(self.objects)
        keys: list[tuple[object, int]] = []
        for name, root in roots:
            if may_enter(root) and self._visit(root, NO_PARENT):
                self.root_names[len(self.objects) - 1] = name
        while node < len(self.objects):
            owner = self.objects[node]
            for part in self.parts_of(owner):
                if id(part) in self.seen or not may_enter(part):
                    continue
                if self.is_tensor(part) and _is_key(part, owner):
                    keys.append((part, node))
                else:
                    self._visit(part, node)
            node += 1
            # A parameter is a key of its optimizer's state, but is better named by its model.
            while node == len(self.objects) and keys:
                self._visit(*keys.pop())
        # Of two tensors that share something, the last to be emptied frees it.
        for node in reversed(range(start, len(self.objects))):
            if self.is_tensor(self.objects[node]):
                self._empty(node)
        self._share_out()

    def _share_out(self) -> None:
        """An extension's object, such as an image, owns blocks that cannot be seen. Where a site
        has made many, they are taken to own what else it gained."""
        for site in self.growth:
            owners = self._opaque.pop(site.site, []) if site.layer == HEAP else []
            if len(owners) >= MIN_OPAQUE:
                own = (w.bytes for w in self.weights if (w.site, w.layer) == (site.site, HEAP))
                share = max(0, site.bytes - sum(own)) // len(owners)
                self.weights.extend(Weight(node, site.site, HEAP, share) for node in owners)

    def is_tensor(self, value: object) -> bool:
        return issubclass(type(value), self.tensor_class)

    def parts_of(self, value: Any) -> list[Any]:
        parts = gc.get_referents(value)
        if issubclass(type(value), dict):
            # The collector skips keys that are all strings.
            parts.extend(key for key in dict.keys(value) if type(key) is str)
        elif issubclass(type(value), self._array_class):
            parts.append(self._array_class.base.__get__(value))
        elif self.is_tensor(value) and self._ask(value, "is_leaf"):
            parts.append(self._ask(value, "grad"))
        return parts

    def _visit(self, value: Any, parent: int) -> bool:
        if id(value) in self.seen:
            return False
        node = len(self.objects)
        self.seen.add(id(value))
        self.objects.append(value)
        self.parents.append(parent)
        if self._probe and self.is_tensor(value) and self._ask(value, "_cdata"):
            self._probe.retain(self._ask(value, "_cdata"))
        if self._heap_sites:
            block = native.tl_object_block(id(value))
            self._weigh_block(node, block)
            self._weigh_block(node, table_of(value))
            if issubclass(type(value), self._array_class):
                self._weigh_array(node, self._array_class.view(value, self._array_class))
            elif split(block)[0] in self._heap_sites and self._is_opaque(value):
                self._opaque.setdefault(split(block)[0], []).append(node)
        return True

    def _is_opaque(self, value: object) -> bool:
        kind = type(value)
        is_known = kind.__module__ == "builtins" and kind.__name__ in vars(builtins)
        is_known = is_known or kind in PLAIN_TYPES or issubclass(kind, (tuple, list, dict))
        return (
            kind.__basicsize__ > PLAIN_INSTANCE_BYTES and not is_known and not self.is_tensor(value)
        )

    def _weigh_array(self, node: int, plain: Any) -> None:
        if self._array_class.flags.__get__(self.objects[node]).owndata:
            self._weigh_block(node, native.tl_malloc_block(plain.__array_interface__["data"][0]))

    def _weigh_block(self, node: int, block: int) -> None:
        site, size = split(block)
        if site in self._heap_sites:
            self.weights.append(Weight(node, site, HEAP, size))

    def _ask(self, tensor: Any, name: str) -> Any:
        """Past a subclass's own attributes. Sparse and other tensors lack some."""
        try:
            return getattr(self.tensor_class, name).__get__(tensor)
        except Exception:
            return None

    def _empty(self, node: int) -> None:
        assert self._probe
        tensor = self.objects[node]
        address = self._ask(tensor, "_cdata")
        if not address or (self._shares_by_name and self._ask(tensor, "is_shared")()):
            return
        self._weigh_block(node, native.tl_malloc_block(address))
        try:
            storage = self._ask(tensor, "untyped_storage") or self._ask(tensor, "_storage")
            visible = self._ask(tensor, "numel")() * self._ask(tensor, "element_size")()
            size = storage().nbytes()
            # A traced tensor has symbolic sizes.
            if type(visible) is type(size) is int:
                self.extents[node] = (visible, size)
        except Exception:
            pass
        has_history = self._ask(tensor, "grad_fn") is not None
        self._weigh_release(node, self._probe.release_history, address, has_history)
        self._weigh_release(node, self._probe.release_storage, address, False)

    def _weigh_release(
        self, node: int, release: Callable[[int], None], address: int, is_history: bool
    ) -> None:
        before = self._live()
        release(address)
        for site, earlier, now in zip(self.growth, before, self._live()):
            if now < earlier:
                self.weights.append(Weight(node, site.site, site.layer, earlier - now, is_history))

    def _live(self) -> list[int]:
        return [counter.read_site(site.site, site.layer) for site in self.growth]
