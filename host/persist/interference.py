"""Whether an untrusted node in this prompt could change what a node would be given."""

from collections.abc import Sequence
from functools import cached_property

from .graph import Graph, is_data
from .lineage import Flaw, Watch


class Interference:
    def __init__(self, graph: Graph, outputs: Sequence[str]) -> None:
        self._graph = graph
        self._outputs = outputs
        self._finished: dict[str, list[Watch]] = {}

    def finished(self, id: str, watches: list[Watch]) -> None:
        """An untrusted node has ended, and these watch all that it was handed."""
        self._finished[id] = watches

    def against(self, id: str) -> Flaw | None:
        graph = self._graph
        lineage = graph.ancestors(id) | {id}
        for suspect, pack in self._suspects.items():
            before, reach = graph.ancestors(suspect) | {suspect}, graph.shared(suspect)
            if not any(reach & graph.shared(node) for node in lineage - before):
                continue
            watches = self._finished.get(suspect)
            if watches is None or any(watch.check() for watch in watches):
                return Flaw(f"{pack} is handed a value that it depends on", pack)
        return None

    @cached_property
    def _suspects(self) -> dict[str, str]:
        """Untrusted nodes, and those that run their code by using a live object of theirs."""
        packs: dict[str, str] = {}
        seen: set[str] = set()
        for output in self._outputs:
            for node in self._graph.upward(output, seen):
                seen.add(node.id)
                carried = (
                    packs[link[0]]
                    for link in node.links.values()
                    if link[0] in packs and self._is_surely_live(link)
                )
                if pack := node.trust.foreign or next(carried, None):
                    packs[node.id] = pack
        return packs

    def _is_surely_live(self, link: tuple[str, int]) -> bool:
        kind = self._graph.type_of(link)
        return kind != "*" and not is_data(kind)
