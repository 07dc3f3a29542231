"""Which of a prompt's values come from the store, and how much time that saves."""

from collections.abc import Callable, Mapping, Sequence

from ...cache_backend.reasons import Reason
from ..report.record import Record
from ..report.rows import RERUN, Row
from .entries import Entries
from .expected import Expected
from .graph import Graph
from .interference import Interference
from .lineage import Guard, Origin, Slot, tag


class Restorer:
    """It must be told what the nodes that do run return, through `expected` and `interference`."""

    def __init__(
        self,
        record: Record,
        graph: Graph,
        entries: Entries,
        setting: Callable[[], Mapping[str, str]],
        era: int,
    ) -> None:
        self.expected = Expected(graph)
        self.interference = Interference(graph, record.outputs)
        self.audited: set[str] = set()  # hits that run all the same, to be compared
        self.credited: set[str] = set()  # the keys of nodes whose time is spent or counted
        self._record = record
        self._graph = graph
        self._entries = entries
        self._setting = setting
        self._era = era
        self._gathered: set[str] = set()
        self._hits: list[tuple[Row, Mapping[str, float]]] = []

    def restore_frontier(self, missing: set[str]) -> dict[str, list[Slot]]:
        """Load the last restorable values on the way to the outputs, and nothing before them."""
        restored, seen, waiting = {}, set(), list(self._record.outputs)
        while waiting:
            if (id := waiting.pop()) in seen or id not in missing:
                continue
            seen.add(id)
            if (slots := self.restore(id)) is not None:
                restored[id] = slots
            else:
                waiting += [source for source, _ in self._graph[id].needed_links()]
        return restored

    def restore(self, id: str) -> list[Slot] | None:
        if self._graph[id].trust.impurity or id in self.audited:
            return None
        setting = self._setting()
        if (key := self.expected.key(id, setting)) is None:
            return None
        if key.digest not in self._gathered:
            self._gather(setting)
        if (found := self._entries.find(key)) is None:
            return None
        row = self._record.row(id)
        lineage = [self._graph[other] for other in (id, *self._graph.ancestors(id))]
        if any(RERUN in node.data["inputs"] for node in lineage):
            row.obstacle = Reason("text", text="a rerun was asked for")
        if flaw := self.interference.against(id):
            row.obstacle, row.pack = Reason("text", text=flaw.reason), flaw.pack
        if row.obstacle is None and self._entries.store.should_audit():
            self.audited.add(id)
        hit = None if row.obstacle or id in self.audited else self._entries.load(found)
        if hit is None:
            return None
        costs, guards = hit.manifest.meta["costs"], frozenset([Guard()])
        lasting = all(self.expected.key(node.id, setting) for node in lineage)
        origin = Origin(
            key.digest,
            found.files,
            costs,
            prompt=None if lasting else self._record.id,
            era=self._era,
        )
        row.pack = None
        row.restore(hit.saved_seconds)
        row.key, row.parts = found.subject.key.digest, key.parts
        row.build_seconds, row.saved_seconds = hit.manifest.build_seconds, hit.saved_seconds
        row.size = hit.manifest.size
        self._hits.append((row, costs))
        return [
            tag(values, origin.of_slot(place), guards) for place, values in enumerate(hit.value)
        ]

    def count_savings(self, held: Sequence[str]) -> None:
        """A hit is worth what its lineage cost, less the nodes that were there or ran anyway."""
        for id in held if self._hits else ():
            if key := self.expected.key(id, self._setting()):
                self.credited.add(key.digest)
        for row, costs in self._hits:
            unearned = sum(seconds for key, seconds in costs.items() if key in self.credited)
            self.credited.update(costs)
            self._entries.store.count(saved_seconds=-unearned)
            row.restore(row.saved_seconds - unearned)

    def _gather(self, setting: Mapping[str, str]) -> None:
        """One round trip to the remote, for every node whose key can be told by now."""
        if self._entries.store.remote is not None:
            ids = set(self._record.outputs).union(*map(self._graph.ancestors, self._record.outputs))
            keys = {id: key for id in ids if (key := self.expected.key(id, setting))}
            new = {id: key for id, key in keys.items() if key.digest not in self._gathered}
            self._gathered.update(key.digest for key in new.values())
            self._entries.gather([key for id, key in new.items() if self._graph[id].may_be_stored])
