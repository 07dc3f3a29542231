"""The keys that a freshly started host would give the nodes of this prompt.

These keys cover all but the content of files. Which files a node reads is known only once it has
run, so `entries` looks that up by this key, and adds their digests.
"""

import weakref
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ...cache_backend.keys import Key
from .codec import LiveValueError
from .graph import Graph, Link, Node
from .lineage import Slot, content_digest


def node_key(node: Node, links: Mapping[str, str], setting: Mapping[str, str]) -> Key:
    linked = {f"link {name}": key for name, key in links.items()}
    return Key("node", {**setting, **node.own_parts, **linked})


class Expected:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._setting: Mapping[str, str] = {}
        self._keys: dict[str, Key | None] = {}
        self._consumers: defaultdict[str, set[str]] = defaultdict(set)
        self._by_value: set[str] = set()
        self._values: dict[Link, Any] = {}  # a weak reference, until its digest is asked for

    def key(self, id: str, setting: Mapping[str, str]) -> Key | None:
        """None while it rests on a value that an impure node has yet to return."""
        if setting != self._setting:
            self._setting, self._keys = setting, {}
        for node in self._graph.upward(id, self._keys) if id not in self._keys else ():
            self._keys[node.id] = self._compute(node)
        return self._keys[id]

    def link(self, link: Link, setting: Mapping[str, str]) -> str | None:
        self.key(link[0], setting)
        return self._link(link)

    def returned(self, id: str, slots: list[Slot] | None) -> None:
        """A node ran whose consumers go by value. None if a fresh host's might differ."""
        self._by_value.add(id)
        for place, slot in enumerate(slots or ()):
            self._values[id, place] = weakref.ref(slot)
        outdated = [id]
        while outdated:
            self._keys.pop(id := outdated.pop(), None)
            outdated += self._consumers.pop(id, ())

    def _compute(self, node: Node) -> Key | None:
        if node.trust.impurity or node.id in self._by_value:
            return None
        for source, _ in node.links.values():
            self._consumers[source].add(node.id)
        links = {name: key for name, link in node.links.items() if (key := self._link(link))}
        return node_key(node, links, self._setting) if len(links) == len(node.links) else None

    def _link(self, link: Link) -> str | None:
        link = self._graph.behind_inspectors(link)
        if isinstance(found := self._values.get(link), weakref.ref):
            try:
                slot = found()
                self._values[link] = None if slot is None else content_digest(slot)
            except LiveValueError:
                self._values[link] = None
        if link in self._values:
            return self._values[link]  # type: ignore[no-any-return]
        key = self._keys.get(link[0])
        is_report = self._graph[link[0]].name == "EncoreInspect"
        return None if key is None or is_report else f"{key.digest}:{link[1]}"
