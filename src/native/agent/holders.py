"""Weighs what keeps the growth alive. `judge/holders.rs` decides what the weights mean."""

from __future__ import annotations

import gc
import sys
from collections import Counter, defaultdict
from types import FunctionType, ModuleType
from typing import Any, Callable, Dict, List, Tuple

from . import counter, forks, naming
from .counter import LAYERS, Growth, native
from .object_tree import NO_PARENT, ObjectTree, split, table_of
from .probe import Probe

GARBAGE = "<garbage>"

Roots = List[Tuple[str, object]]
Json = Dict[str, Any]


def weigh(
    growth: list[Growth],
    bounds: Json,
    tiers: list[Roots],
    is_ours: Callable[[str], bool],
    probe: Probe | None,
    by_class: bool = False,
) -> Json | None:
    """Returns `HolderWeights`. `tiers` are the variables to search from, likeliest first."""

    def search(order: int) -> Json | None:
        ordered = [roots[::order] for roots in tiers]
        return forks.answer(lambda: Search(growth, bounds, probe, by_class).run(ordered, is_ours))

    weights = search(1)
    if weights and not all(found["is_elsewhere"] for found in weights["candidates"]):
        weights["reversed"] = (search(-1) or {}).get("candidates", [])
    return weights


class Search:
    def __init__(
        self, growth: list[Growth], bounds: Json, probe: Probe | None, by_class: bool
    ) -> None:
        self.growth, self.bounds, self.names_by_class = growth, bounds, by_class
        self.tree = ObjectTree(growth, probe)
        self.layers = list(dict.fromkeys(site.layer for site in growth))

    def run(self, tiers: list[Roots], is_ours: Callable[[str], bool]) -> Json:
        tree = self.tree
        gc.unfreeze()
        namespaces = {id(vars(module)) for module in _modules().values()}
        tree.seen.update(map(id, [tiers, self, tree, *vars(tree).values()]))

        def is_near(value: Any) -> bool:
            kind = type(value)
            if kind is FunctionType or issubclass(kind, type):
                return is_ours(getattr(value, "__module__", None) or "")
            return not issubclass(kind, ModuleType) and id(value) not in namespaces

        for roots in tiers:
            tree.add(roots, is_near)
        self.variables_end = len(tree.objects)
        if not self.is_explained():
            tree.add(_modules().items(), lambda _: True)
        garbage: list[Any] = []
        if not self.is_explained():
            anchored, garbage = self.unnamed()
            tree.add(((f"<{type(root).__name__}>", root) for root in anchored), lambda _: True)
        garbage_start = len(tree.objects)
        tree.add(((GARBAGE, root) for root in garbage), lambda _: True)
        return {
            "candidates": self.candidates(garbage_start),
            "reached": self.by_site(range(self.variables_end)),
            "garbage": self.by_site(range(garbage_start, len(tree.objects))),
        }

    def grown(self, layer: int) -> int:
        return sum(site.bytes for site in self.growth if site.layer == layer)

    def min_bytes(self, layer: int) -> float:
        """As `SearchBounds::min_bytes`. A watched program measures its growth itself."""
        rate = sum(site.rate for site in self.growth if site.layer == layer)
        grown, bounds = self.grown(layer), self.bounds
        wanted = max(bounds["min_iterations"] * rate, bounds["min_share"] * grown)
        return max(1.0, min(wanted, grown / 2))

    def is_most(self, part: int, whole: int) -> bool:
        return part > self.bounds["share_to_descend"] * whole

    def is_explained(self) -> bool:
        held = sum(w.bytes for w in self.tree.weights if w.layer == self.layers[0])
        return held >= self.bounds["explained_share"] * self.grown(self.layers[0])

    def unnamed(self) -> tuple[list[Any], list[Any]]:
        """Of the objects that no name leads to: those that C code or another thread refers to,
        which their reference counts show, and the rest."""
        tree = self.tree
        tree.seen.update(id(m) for name, m in sys.modules.items() if name.startswith("_torchleak"))
        rest = [value for value in gc.get_objects() if id(value) not in tree.seen]
        inner = Counter(id(part) for value in rest for part in gc.get_referents(value))
        # What only C++ keeps must be free to go when a tensor that keeps it is emptied.
        rest = [value for value in rest if inner[id(value)] or not tree.is_tensor(value)]
        # An object that only this list refers to gives the count of our own references.
        rest.append([])
        outer = [sys.getrefcount(value) - inner[id(value)] for value in rest]
        is_anchored = [count > outer[-1] or not inner[id(v)] for v, count in zip(rest, outer)]
        return [value for value, keeps in zip(rest, is_anchored) if keeps], rest

    def by_site(self, nodes: Any) -> list[int]:
        sums: dict[tuple[int, int], int] = defaultdict(int)
        for weight in self.tree.weights:
            if weight.node in nodes:
                sums[weight.site, weight.layer] += weight.bytes
        return [sums[site.site, site.layer] for site in self.growth]

    def below(self, top: int) -> set[int]:
        nodes = {top}
        for node in range(top, len(self.tree.parents)):
            if self.tree.parents[node] in nodes:
                nodes.add(node)
        return nodes

    def candidates(self, garbage_start: int) -> list[Json]:
        found: list[Json] = []
        for layer in self.layers:
            totals, min_bytes = self.totals(layer), self.min_bytes(layer)
            children: dict[int, list[int]] = defaultdict(list)
            for node, size in totals.items():
                if size >= min_bytes and node < garbage_start:
                    children[self.tree.parents[node]].append(node)
            for root in children[NO_PARENT]:
                nodes = self.descend(root, totals, children)
                found += filter(None, [self.describe(node, layer) for node in nodes])
        return found

    def totals(self, layer: int) -> dict[int, int]:
        """Each node's bytes with all below it."""
        parents = self.tree.parents
        totals = [0] * len(parents)
        for weight in self.tree.weights:
            if weight.layer == layer:
                totals[weight.node] += weight.bytes
        for node in reversed(range(len(parents))):
            if parents[node] != NO_PARENT:
                totals[parents[node]] += totals[node]
        return {node: size for node, size in enumerate(totals) if size}

    def descend(
        self, node: int, totals: dict[int, int], children: dict[int, list[int]]
    ) -> list[int]:
        """Down to the collections whose items hold the growth."""
        objects, parts = self.tree.objects, children[node]
        while len(parts) == 1 and self.is_most(totals[parts[0]], totals[node]):
            # The links of a chain are items, not owners.
            if type(objects[parts[0]]) is type(objects[node]) and type(objects[node]) is not dict:
                return [node]
            node, parts = parts[0], children[parts[0]]
        is_few = 1 < len(parts) <= self.bounds["max_branches"]
        is_split = self.is_most(sum(totals[part] for part in parts), totals[node])
        if is_few and is_split and type(objects[node]) not in (list, tuple):
            return [holder for part in parts for holder in self.descend(part, totals, children)]
        return [node]

    def describe(self, node: int, layer: int) -> Json | None:
        tree, value, nodes = self.tree, self.tree.objects[node], self.below(node)
        weights = [w for w in tree.weights if w.layer == layer and w.node in nodes]
        history = sum(weight.bytes for weight in weights if weight.is_history)
        chain = [node]
        while tree.parents[chain[-1]] != NO_PARENT:
            chain.append(tree.parents[chain[-1]])
        variable = tree.root_names[chain[-1]]
        # What only C++ keeps of a tensor is in a cycle of autograd's, not held.
        if variable.startswith("<") and tree.is_tensor(tree.objects[chain[-1]]):
            return None
        # All of a library is no answer: those are the objects that the same line set up once.
        if any(value is part for module in _modules().values() for part in (module, vars(module))):
            return None
        path, by_class = naming.path(variable, [tree.objects[link] for link in reversed(chain)])
        if self.is_most(history, sum(weight.bytes for weight in weights)):
            path += ".grad_fn" if tree.is_tensor(value) else "[*].grad_fn" * _has_items(value)
        sites: Counter[int] = Counter()
        for weight in weights:
            sites[weight.site] += weight.bytes
        extents = [tree.extents[at] for at in nodes if at in tree.extents]
        visible, storage = (sum(extent[part] for extent in extents) for part in (0, 1))
        # A container's table is allocated anew by the line that makes it grow.
        storing = counter.name_of(split(table_of(value))[0])
        main_site = sites.most_common(1)[0][0]
        made = counter.name_of(split(native.tl_object_block(id(value)))[0])
        is_stored = storing.file == counter.name_of(main_site).file and storing.line != made.line
        return {
            "name": by_class if self.names_by_class else variable,
            "path": path,
            "line": storing.line if storing.line and is_stored else None,
            "layer": LAYERS[layer],
            "main_site": main_site,
            "kept": self.by_site(nodes),
            "history_bytes": history,
            "visible_and_storage_bytes": (min(visible, storage), storage) if visible else None,
            "is_one_tensor": tree.is_tensor(value),
            "is_elsewhere": node >= self.variables_end,
            "ids": [id(tree.objects[link]) for link in chain],
        }


def _has_items(value: object) -> bool:
    return hasattr(type(value), "__getitem__") and not hasattr(type(value), "forward")


def _modules() -> dict[str, ModuleType]:
    modules = list(sys.modules.items())
    is_theirs = [isinstance(m, ModuleType) and not n.startswith("_torchleak") for n, m in modules]
    return {name: module for (name, module), keeps in zip(modules, is_theirs) if keeps}
