"""One prompt, as Encore follows it from node to node."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..report.record import Record
from . import environment
from .entries import Entries
from .execution import Execution
from .graph import Graph
from .keeping import Keeper
from .lineage import Watch
from .restoring import Restorer


class Prompt:
    def __init__(
        self, record: Record, graph: Graph, entries: Entries, setting: Mapping[str, str], era: int
    ) -> None:
        self.id = record.id
        self.graph = graph
        self.running: dict[str, Execution] = {}
        self._record = record
        self._setting = partial(environment.with_switches, setting)
        self._era = era
        self._watches: dict[str, list[Watch]] = {}
        self.restorer = Restorer(record, graph, entries, self._setting, era)
        self._keeper = Keeper(record, entries, self.restorer.audited)

    def start(self, id: str, instance: object, inputs: Mapping[str, Sequence[Any]]) -> None:
        execution = Execution(self.graph[id], instance, inputs)
        execution.examine(self.restorer.expected, self._setting(), self.id, self._era)
        if execution.foreign is not None:
            self._expose(execution, execution.foreign)
        self.running[id] = execution

    def defer(self, id: str, *, expands: bool) -> None:
        """The node goes on out of sight: in a task, or as the nodes that it expanded into."""
        execution = self.running[id]
        execution.impurity = execution.impurity or f"it {'expands' if expands else 'is async'}"
        execution.fresh &= not expands  # its children may have been handed anything
        self._expose(execution, execution.foreign or "a node that runs out of sight")
        execution.expands = expands

    def finish(self, id: str, outputs: list[Any], *, has_ui: bool) -> None:
        execution = self.running.pop(id)
        if has_ui and execution.node.name != "EncoreInspect":
            execution.impurity = execution.impurity or "it shows a preview"
        origin = execution.conclude(self.graph, outputs, self.id, self._era)
        if origin.key is None:
            self.restorer.expected.returned(id, outputs if execution.fresh else None)
        else:
            self.restorer.credited.add(origin.key)
        if (
            id in self._watches
            and not execution.expands
            and len(execution.slots) == len(execution.given)
        ):
            self.restorer.interference.finished(id, self._watches[id])
        if self.graph.is_original(id):
            self._keeper.settle(execution, origin, outputs)

    def end(self, held: Sequence[str]) -> None:
        for watch in {watch for watches in self._watches.values() for watch in watches}:
            watch.settle()
        for id in self._record.graph:
            self._record.row(id)
        for id in held:
            self._record.row(id).hold()
        for id in self.running:
            self._record.row(id).fail()
        self.restorer.count_savings(held)

    def _expose(self, execution: Execution, pack: str) -> None:
        if execution.node.id not in self._watches:
            watches = self._watches[execution.node.id] = []
            for slot in execution.slots.values():
                slot.watch = slot.watch or Watch(slot, pack)
                slot.watch.open()
                watches.append(slot.watch)
