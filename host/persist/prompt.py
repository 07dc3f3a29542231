"""One prompt, as Encore follows it: what to restore, and what to keep."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ...cache_backend.keys import digest_json
from ...cache_backend.units import format_seconds
from ..reasons import RERUN, Row
from ..record import Record
from . import environment
from .codec import Flattened, LiveValueError
from .entries import Entries, is_worth_keeping
from .execution import Execution
from .expected import Expected
from .graph import Graph, Node
from .interference import Interference
from .lineage import Guard, Origin, Slot, Watch, tag
from .trust import FILE_LOADERS


class Prompt:
    def __init__(
        self, record: Record, graph: Graph, entries: Entries, setting: Mapping[str, str], era: int
    ) -> None:
        self.id = record.id
        self.graph = graph
        self.running: dict[str, Execution] = {}
        self._record = record
        self._entries = entries
        self._fixed_setting = setting
        self._era = era
        self._expected = Expected(graph)
        self._interference = Interference(graph, record.outputs)
        self._watches: dict[str, list[Watch]] = {}
        self._gathered: set[str] = set()
        self._audited: set[str] = set()
        self._credited: set[str] = set()  # the keys of nodes whose time is spent or counted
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
                waiting += [source for source, _ in self.graph[id].needed_links()]
        return restored

    def restore(self, id: str) -> list[Slot] | None:
        if self.graph[id].trust.impurity or id in self._audited:
            return None
        setting = self._setting()
        if (key := self._expected.key(id, setting)) is None:
            return None
        if key.digest not in self._gathered:
            self._gather(setting)
        if (found := self._entries.find(key)) is None:
            return None
        row = self._record.row(id)
        lineage = [self.graph[other] for other in (id, *self.graph.ancestors(id))]
        if any(RERUN in node.data["inputs"] for node in lineage):
            row.obstacle = "a rerun was asked for"
        if flaw := self._interference.against(id):
            row.obstacle, row.pack = flaw.reason, flaw.pack
        if row.obstacle is None and self._entries.store.should_audit():
            self._audited.add(id)
        hit = None if row.obstacle or id in self._audited else self._entries.load(found)
        if hit is None:
            return None
        costs, guards = hit.manifest.meta["costs"], frozenset([Guard()])
        lasting = all(self._expected.key(node.id, setting) for node in lineage)
        origin = Origin(
            key.digest, found.files, costs, prompt=None if lasting else self.id, era=self._era
        )
        row.state, row.fate, row.pack = "restored", "restored", None
        row.key, row.parts = found.subject.key.digest, key.parts
        row.build_seconds, row.saved_seconds = hit.manifest.build_seconds, hit.saved_seconds
        row.size = hit.manifest.size
        self._hits.append((row, costs))
        return [
            tag(values, origin.of_slot(place), guards) for place, values in enumerate(hit.value)
        ]

    def start(self, id: str, instance: object, inputs: Mapping[str, Sequence[Any]]) -> None:
        execution = Execution(self.graph[id], instance, inputs)
        execution.examine(self._expected, self._setting(), self.id, self._era)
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
            self._expected.returned(id, outputs if execution.fresh else None)
        else:
            self._credited.add(origin.key)
        if (
            id in self._watches
            and not execution.expands
            and len(execution.slots) == len(execution.given)
        ):
            self._interference.finished(id, self._watches[id])
        if self.graph.is_original(id):
            self._settle(execution, origin, outputs)

    def end(self, held: Sequence[str]) -> None:
        for watch in {watch for watches in self._watches.values() for watch in watches}:
            watch.settle()
        for id in self._record.graph:
            self._record.row(id)
        for id in held:
            self._record.row(id).hold()
        for id in self.running:
            self._record.row(id).fail()
        # A hit is worth what its lineage cost, less the nodes that were there or ran all the same.
        for id in held if self._hits else ():
            if key := self._expected.key(id, self._setting()):
                self._credited.add(key.digest)
        for row, costs in self._hits:
            unearned = sum(seconds for key, seconds in costs.items() if key in self._credited)
            self._credited.update(costs)
            self._entries.store.count(saved_seconds=-unearned)
            row.saved_seconds -= unearned
            row.fate = f"restored, saved {format_seconds(max(row.saved_seconds, 0))}"

    def _gather(self, setting: Mapping[str, str]) -> None:
        """One round trip to the remote, for every node whose key can be told by now."""
        if self._entries.store.remote is not None:
            ids = set(self._record.outputs).union(*map(self.graph.ancestors, self._record.outputs))
            keys = {id: key for id in ids if (key := self._expected.key(id, setting))}
            new = {id: key for id, key in keys.items() if key.digest not in self._gathered}
            self._gathered.update(key.digest for key in new.values())
            self._entries.gather([key for id, key in new.items() if self.graph[id].may_be_stored])

    def _setting(self) -> dict[str, str]:
        return {**self._fixed_setting, "a torch switch": environment.switches()}

    def _expose(self, execution: Execution, pack: str) -> None:
        if execution.node.id not in self._watches:
            watches = self._watches[execution.node.id] = []
            for slot in execution.slots.values():
                slot.watch = slot.watch or Watch(slot, pack)
                slot.watch.open()
                watches.append(slot.watch)

    def _settle(self, execution: Execution, origin: Origin, outputs: list[Slot]) -> None:
        node, row = execution.node, self._record.row(execution.node.id)
        row.sources = {name: source for name, (source, _) in node.links.items()}
        files = {f"file {r.title(a)}": digest_json(a) for r, a in execution.reads.items()}
        if row.final:  # the upscale nodes store their pixels themselves, and have said so
            _mark_saved(outputs)
            return
        row.parts = {**(node.own_parts if execution.key is None else execution.key.parts), **files}
        row.build_seconds = execution.seconds
        if execution.impurity is not None or execution.key is None:
            row.leave_out(str(execution.impurity), execution.foreign)
        elif origin.flaw is not None:
            row.leave_out(origin.flaw.reason, origin.flaw.pack)
        elif node.name in ("EncoreInspect", *FILE_LOADERS) or not is_worth_keeping(origin, 0):
            row.leave_out("it is cheap")
        else:
            self._keep(execution, origin, outputs, row)

    def _keep(self, execution: Execution, origin: Origin, outputs: list[Slot], row: Row) -> None:
        assert execution.key is not None
        try:
            flat = Flattened([list(slot) for slot in outputs])
        except LiveValueError as live:
            row.leave_out(f"it is a live object ({live})")
            return
        row.size = flat.size
        if not is_worth_keeping(origin, flat.size):
            row.leave_out("it is cheap")
            return
        row.state, row.fate = "stored", "being stored"
        picture, audit = _picture(execution.node, outputs), execution.node.id in self._audited
        write = self._entries.save(execution.key, origin, flat, picture, audit=audit)
        write.add_done_callback(lambda _: row.take(write.result()))
        self._record.writes.append(write)
        if row.state != "ran":
            _mark_saved(outputs)


def _mark_saved(outputs: list[Slot]) -> None:
    for slot in outputs:
        slot.origin = dataclasses.replace(slot.origin, unsaved=frozenset())


def _picture(node: Node, outputs: list[Slot]) -> object:
    images = (slot for place, slot in enumerate(outputs) if node.kind.output(place) == "IMAGE")
    return next((slot[0] for slot in images if slot), None)
