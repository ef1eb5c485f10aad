"""Finds what holds the growth. The thresholds are those of `engine/holders`."""

from __future__ import annotations

import gc
import sys
from collections import Counter, defaultdict
from types import FunctionType, ModuleType
from typing import Any, Callable, Dict, List, Tuple

from . import forks, counter, naming
from .object_tree import NO_PARENT, ObjectTree, split, table_of
from .counter import HEAP, LAYERS, Growth, native
from .probe import Probe

MIN_SHARE = 0.05
MIN_ITERATIONS = 2.5
SHARE_TO_DESCEND = 0.5
SHARE_OF_HISTORY = 0.2
MAX_HOLDERS = 8
MAX_BRANCHES = 4
PINNING_FACTOR = 2
# Once this much is explained, the libraries' objects are not searched.
EXPLAINED_SHARE = 0.7
GARBAGE = "<garbage>"

Roots = List[Tuple[str, object]]
Json = Dict[str, Any]


def find(
    growth: list[Growth], tiers: list[Roots], is_ours: Callable[[str], bool], probe: Probe | None
) -> Json | None:
    """`tiers` are the variables to search from, those to blame first coming first.

    Gives `holders`, once for each layer in which they matter; and for each of `growth` the bytes
    that are `held` by variables, held `elsewhere` in Python, and `garbage`.
    """

    def search(order: int) -> Json | None:
        ordered = [roots[::order] for roots in tiers]
        return forks.answer(lambda: Search(growth, probe).run(ordered, is_ours))

    found = search(1)
    # Where two variables share the growth, each order blames one of them.
    again = (
        search(-1)
        if found and any(not holder["is_elsewhere"] for holder in found["holders"])
        else None
    )
    if found and again:
        known = {holder["path"] for holder in found["holders"]}
        identities = {holder["identity"] for holder in found["holders"]}
        found["holders"] += [
            holder
            for holder in again["holders"]
            if holder["path"] not in known and holder["identity"] not in identities
        ]
    if found:
        found["holders"].sort(key=lambda holder: -holder["bytes"])
        del found["holders"][MAX_HOLDERS * len(LAYERS) :]
    return found


def min_bytes(growth: list[Growth], layer: int) -> float:
    """Any variable that a step assigns may hold a few iterations' worth."""
    grown = sum(site.bytes for site in growth if site.layer == layer)
    rate = sum(site.rate for site in growth if site.layer == layer)
    return max(1.0, min(max(MIN_ITERATIONS * rate, MIN_SHARE * grown), grown / 2))


def significant(parts: list[Growth], growth: list[Growth]) -> list[Json]:
    """Less is the error in the estimate of each site's growth."""
    parts = [part for part in parts if part.bytes > 0]
    return [
        part.to_json()
        for part in parts
        if sum(other.bytes for other in parts if other.layer == part.layer)
        >= min_bytes(growth, part.layer)
    ]


class Search:
    def __init__(self, growth: list[Growth], probe: Probe | None) -> None:
        self.growth = growth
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
        variables_end = garbage_start = len(tree.objects)
        if not self.is_explained():
            tree.add(_modules().items(), lambda _: True)
        if not self.is_explained():
            anchored, garbage = self.unnamed()
            tree.add(((f"<{type(root).__name__}>", root) for root in anchored), lambda _: True)
            garbage_start = len(tree.objects)
            tree.add(((GARBAGE, root) for root in garbage), lambda _: True)
        else:
            garbage_start = len(tree.objects)

        holders = self.holders(variables_end, garbage_start)
        return {
            "holders": holders,
            "held": self.by_site(range(variables_end)),
            "elsewhere": self.by_site(
                self.below([h["node"] for h in holders if h["is_elsewhere"]])
            ),
            "garbage": self.by_site(range(garbage_start, len(tree.objects))),
        }

    def grown(self, layer: int) -> int:
        return sum(site.bytes for site in self.growth if site.layer == layer)

    def is_explained(self) -> bool:
        held = sum(w.bytes for w in self.tree.weights if w.layer == self.layers[0])
        return held >= EXPLAINED_SHARE * self.grown(self.layers[0])

    def unnamed(self) -> tuple[list[Any], list[Any]]:
        """Of the objects that no name leads to: those that C code or another thread refers to,
        which their reference counts show, and the rest."""
        tree = self.tree
        tree.seen.update(
            id(m) for name, m in sys.modules.items() if name.startswith("_torchleak")
        )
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

    def below(self, tops: list[int]) -> set[int]:
        nodes = set(tops)
        for node in range(min(tops, default=sys.maxsize), len(self.tree.parents)):
            if self.tree.parents[node] in nodes:
                nodes.add(node)
        return nodes

    def holders(self, variables_end: int, garbage_start: int) -> list[Json]:
        found: list[Json] = []
        for layer in self.layers:
            totals = self.totals(layer)
            children: dict[int, list[int]] = defaultdict(list)
            for node, size in totals.items():
                if size >= min_bytes(self.growth, layer) and node < garbage_start:
                    children[self.tree.parents[node]].append(node)
            for root in children[NO_PARENT]:
                for node in self.descend(root, totals, children):
                    holder = self.describe(node, self.below([node]), layer)
                    if holder:
                        found.append({**holder, "is_elsewhere": node >= variables_end})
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
        while len(parts) == 1 and totals[parts[0]] > SHARE_TO_DESCEND * totals[node]:
            # The links of a chain are items, not owners.
            if type(objects[parts[0]]) is type(objects[node]) and type(objects[node]) is not dict:
                return [node]
            node, parts = parts[0], children[parts[0]]
        is_few = 1 < len(parts) <= MAX_BRANCHES and type(objects[node]) not in (list, tuple)
        if is_few and sum(totals[part] for part in parts) > SHARE_TO_DESCEND * totals[node]:
            return [holder for part in parts for holder in self.descend(part, totals, children)]
        return [node]

    def describe(self, node: int, nodes: set[int], layer: int) -> Json | None:
        tree, value = self.tree, self.tree.objects[node]
        weights = [w for w in tree.weights if w.layer == layer and w.node in nodes]
        size = sum(weight.bytes for weight in weights)
        history = sum(weight.bytes for weight in weights if weight.is_history)
        keeps_history = history >= SHARE_OF_HISTORY * size
        # One plain tensor is the latest of a series that something else collects.
        if tree.is_tensor(value) and not keeps_history and size < self.grown(layer) / 2:
            return None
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
        if history > SHARE_TO_DESCEND * size:
            path += ".grad_fn" if tree.is_tensor(value) else "[*].grad_fn" * _has_items(value)
        sites: Counter[int] = Counter()
        for weight in weights:
            sites[weight.site] += weight.bytes
        extents = [tree.extents[at] for at in nodes if at in tree.extents]
        visible, storage = (sum(extent[part] for extent in extents) for part in (0, 1))
        is_pinning = layer != HEAP and 0 < visible * PINNING_FACTOR <= min(size, storage)
        # A container's table is allocated anew by the line that makes it grow.
        storing = counter.name_of(split(table_of(value))[0])
        main_site = sites.most_common(1)[0][0]
        made = counter.name_of(split(native.tl_object_block(id(value)))[0])
        is_stored = storing.file == counter.name_of(main_site).file and storing.line != made.line
        return {
            "node": node,
            "identity": id(value),
            "variable": variable,
            "by_class": by_class,
            "path": path,
            "line": storing.line if storing.line and is_stored else None,
            "layer": LAYERS[layer],
            "bytes": size,
            "main_site": main_site,
            "keeps_history": keeps_history,
            "visible_bytes": visible if is_pinning else None,
        }


def _has_items(value: object) -> bool:
    return hasattr(type(value), "__getitem__") and not hasattr(type(value), "forward")


def _modules() -> dict[str, ModuleType]:
    modules = list(sys.modules.items())
    is_theirs = [isinstance(m, ModuleType) and not n.startswith("_torchleak") for n, m in modules]
    return {name: module for (name, module), keeps in zip(modules, is_theirs) if keeps}
