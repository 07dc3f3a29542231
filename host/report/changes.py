"""Why a node had to run: how it differs from its nearest earlier result in the same workflow."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ...cache_backend.keys import differing_parts
from ...cache_backend.reasons import Reason

Node = Mapping[str, Any]  # as a run records it
Nodes = Mapping[str, Node]
Wiring = Mapping[str, Mapping[str, str]]  # for each node, upstream first, each link's source

_MOST_NAMED = 12
_WITHOUT_A_RESULT = ("skipped", "unreached", "stopped", "running")
# The parts of a key that come from outside the graph, by how their names begin.
_FROM_OUTSIDE = {
    "file ": "change.file",
    "variable ": "change.variable",
    "pack ": "change.pack",
    "libraries of ": "change.pack_libraries",
    "state ": "change.state",
    "ComfyUI": "change.host",
    "libraries": "change.libraries",
    "device": "change.device",
    "flags": "change.flags",
    "Encore": "change.encore",
}
# These usually follow from another change, so they are named only where nothing else is.
_FOLLOWING = {
    "changes to inputs": "change.inputs_in_place",
    "random numbers": "change.random_numbers",
    "workflow": "change.workflow",
    "fingerprint": "change.fingerprint",
    "id": "change.id",
    "input order": "change.input_order",
}


class Change(NamedTuple):
    code: str
    name: str = ""
    node: str = ""  # the id of the node where it was made, if it was made in the graph


@dataclass(frozen=True)
class Nearest:
    node: Node
    changes: Sequence[Change]  # the first of them
    count: int


class Comparison:
    """One run against an earlier one. A set of changes is a number, with a bit for each."""

    def __init__(self, nodes: Nodes, wiring: Wiring, earlier: Nodes) -> None:
        self.earlier = earlier
        self.upstream: dict[str, int] = {}  # the changes in each node and in all that feed it
        self._nodes = nodes
        self._bits: dict[Change, int] = {}
        self._changes: list[Change] = []
        self._outside = 0
        for id, sources in wiring.items():
            self.upstream[id] = self._compare(nodes[id], sources)

    def distance(self, id: str) -> float:
        """The number of changes, or infinity if the earlier run has no result of this node."""
        old = self._counterpart(id)
        if old is None or old["outcome"] in _WITHOUT_A_RESULT:
            return math.inf
        count = self.upstream[id].bit_count()
        if old["parts"] or not self._nodes[id]["parts"]:
            return count
        # Without its key's parts, changes outside the graph are hidden, so "none" proves nothing.
        return count + 0.5 if count else sys.maxsize

    def nearest(self, id: str) -> Nearest:
        left, named = self.upstream[id], list[Change]()
        while left and len(named) < _MOST_NAMED:
            lowest = left & -left
            named.append(self._changes[lowest.bit_length() - 1])
            left ^= lowest
        return Nearest(self.earlier[id], named, self.upstream[id].bit_count())

    def _counterpart(self, id: str) -> Node | None:
        old = self.earlier.get(id)
        return old if old is not None and old["class"] == self._nodes[id]["class"] else None

    def _compare(self, node: Node, sources: Mapping[str, str]) -> int:
        old = self._counterpart(node["id"])
        found, was, now = 0, old["parts"] if old else {}, node["parts"]
        for part, source in sources.items():
            inherited = self.upstream.get(source, 0)
            gave_the_same = part in now and now[part] == was.get(part)
            found |= inherited & self._outside if gave_the_same else inherited
        if old is None:
            return found | self._bit(Change("change.added", node=node["id"]))
        if old["inputs"] != node["inputs"]:
            for change in self._edits(node, old):
                found |= self._bit(change)
        if not (was and now) or was == now:
            return found
        for part, value in now.items():
            if was.get(part, value) != value and (outside := _from_outside(part)):
                self._outside |= self._bit(outside)
                found |= self._bit(outside)
        if not found:
            for part in differing_parts(was, now):
                found |= self._bit(_unexplained(node, part))
        return found

    def _edits(self, node: Node, old: Node) -> Iterator[Change]:
        for name in {**node["inputs"], **old["inputs"]}:
            now, was = node["inputs"].get(name), old["inputs"].get(name)
            if now == was or (isinstance(now, list) and self._counterpart(now[0]) is None):
                continue  # a node that was added speaks for itself
            if isinstance(was, list) and was[0] not in self._nodes:
                yield Change("change.removed", title(self.earlier[was[0]]))
            else:
                is_rewired = isinstance(now, list) or isinstance(was, list)
                yield Change("change.link" if is_rewired else "change.input", name, node["id"])

    def _bit(self, change: Change) -> int:
        if change not in self._bits:
            self._bits[change] = 1 << len(self._changes)
            self._changes.append(change)
        return self._bits[change]


def nearest_results(nodes: Nodes, earlier_runs: Sequence[Nodes]) -> dict[str, Nearest]:
    """For each node, the earlier result with the fewest changes. Of equals, the first is taken."""
    wiring = {
        id: {f"link {name}": source for name, source in links(nodes[id])}
        for id in upstream_first(nodes)
    }
    comparisons = [Comparison(nodes, wiring, earlier) for earlier in earlier_runs]
    nearest = {}
    for id in wiring:
        distances = ((rival.distance(id), at) for at, rival in enumerate(comparisons))
        distance, at = min(distances, default=(math.inf, 0))
        if distance < math.inf:
            nearest[id] = comparisons[at].nearest(id)
    return nearest


def cause(id: str, nearest: Nearest, nodes: Nodes) -> Reason:
    """The changes in words. Those made in another node than this one name that node."""
    grouped: dict[tuple[str, str], list[Any]] = {}
    for code, name, node in nearest.changes:
        if code in ("change.input", "change.link"):
            grouped.setdefault((code, node), []).append(Reason("change.input_name", name=name))
        elif code in ("change.added", "change.new_value"):
            grouped.setdefault((code, ""), []).append(title(nodes[node]))
        else:
            grouped.setdefault((code, node), []).append(name)
    reasons = []
    for (code, node), names in grouped.items():
        reason = Reason(code, names=names, count=len(names))
        is_elsewhere = node not in ("", id)
        reasons.append(
            Reason("change.in_node", change=reason, node=title(nodes[node]))
            if is_elsewhere
            else reason
        )
    if unnamed := nearest.count - len(nearest.changes):
        reasons.append(Reason("change.more", count=unnamed))
    return reasons[0] if len(reasons) == 1 else Reason("change.several", changes=reasons)


def looks_alike(nodes: Nodes, earlier: Nodes) -> bool:
    """Whether two prompts that name no workflow have most of their nodes in common."""
    shared = sum(id in earlier and earlier[id]["class"] == nodes[id]["class"] for id in nodes)
    return 2 * shared > max(len(nodes), len(earlier))


def title(node: Node) -> str:
    return f"{node['title']} #{node['id']}"


def links(node: Node) -> Iterator[tuple[str, str]]:
    """Each linked input's name, and the node behind it."""
    return ((name, value[0]) for name, value in node["inputs"].items() if isinstance(value, list))


def upstream_first(nodes: Nodes) -> Iterator[str]:
    """Unlike graphlib, this accepts a ring, which nodes that feed no output may be wired in."""
    seen, waiting = set(), [(id, False) for id in reversed(list(nodes))]
    while waiting:
        id, is_ready = waiting.pop()
        if is_ready:
            yield id
        elif id not in seen:
            seen.add(id)
            waiting += [(id, True), *((source, False) for _, source in links(nodes[id]))]


@lru_cache(1024)
def _from_outside(part: str) -> Change | None:
    start = next((start for start in _FROM_OUTSIDE if part.startswith(start)), None)
    return None if start is None else Change(_FROM_OUTSIDE[start], part.removeprefix(start))


def _unexplained(node: Node, part: str) -> Change:
    kind, _, rest = part.partition(" ")
    name = rest if kind in ("input", "link") and part not in _FOLLOWING else part
    if isinstance(link := node["inputs"].get(name), list):
        return Change("change.new_value", node=link[0])
    if part in _FOLLOWING:
        return Change(_FOLLOWING[part], node=node["id"])
    return _from_outside(part) or Change("change.input", name, node["id"])
