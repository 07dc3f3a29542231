"""What one prompt knows, for all of its nodes: what ran, what was skipped, and what that left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

from ...cache_backend.entries import Subject
from ...cache_backend.reasons import Reason
from .. import internals
from ..patches.schedule import Schedule
from ..report.record import Record
from ..watch.generators import States
from ..watch.reads import first_changed
from .graph import Graph, Link, Node
from .lineage import Debt, Guard, Mark, Name, Origin, Override, Result, Shape, Tagged
from .services import Services
from .traces import Trace


@dataclass(eq=False)
class Skipped:
    """A node whose trace holds. It is restored, or runs, only if something needs its value."""

    turn: int
    sources: list[str]
    origins: list[Origin]
    trace: Trace | None = None  # None for the inspector, which only hands a value on
    traces: list[Trace] | None = None  # all that were found for its key
    subject: Subject | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    key: str | None = None
    is_stored: bool = False  # whether the store had all that this prompt takes from it
    is_twin: bool = False
    generators: tuple[States, frozenset[str]] | None = None  # as they were at its turn
    # The changes that it would have made. They count in keys, and are made if a node needs them.
    marks: dict[str, Mark] = field(default_factory=dict)  # by the name of the guard
    overrides: dict[Name, Override | None] = field(default_factory=dict)


class Context:
    def __init__(
        self,
        services: Services,
        record: Record,
        graph: Graph,
        queued: Mapping[str, Any],
        schedule: Schedule,
    ) -> None:
        self.services, self.record, self.graph, self.queued = services, record, graph, queued
        self.id, self.epoch, self.state = record.id, services.epoch, services.state
        self.always_run = frozenset(services.store.settings.always_run)
        self.environment_parts = cache(services.environment.parts)
        names = {node.get("class_type") for node in record.graph.values()}
        self.kinds = [services.kinds[name] for name in names & internals.node_classes().keys()]
        self.may_skip = not any(kind.reaches_the_executor for kind in self.kinds)
        self.skipped: dict[str, Skipped] = {}
        self.turns: dict[str, int] = {}
        self.with_changes: dict[str, Skipped] = {}  # those of them whose changes are still to make
        self.keys: dict[str, str] = {}  # of the nodes that ran or were skipped, with their ids
        self.audited: set[str] = set()  # hits that run all the same, to be compared
        self.marked: dict[str, set[str]] = {}  # by guard, who has marked it in this prompt
        self.vetoes: dict[str, Reason] = {}
        self.seeded: set[str] = set()  # generators whose state follows from this prompt alone
        self._schedule = schedule
        self._changed = cache(partial(_first_changed, queued))

    def turn_of(self, id: str) -> int:
        """Its place in the order of a fresh host. A node that runs late, or again, keeps that."""
        return self.turns.get(id, len(self.turns))

    def title(self, id: str) -> str:
        return self.record.title(self.graph.shown_as(id))

    def always_runs(self, node: Node) -> bool:
        return not self.always_run.isdisjoint([node.name, *(pack.name for pack in node.kind.packs)])

    def has_had(self, key: str, asker: str) -> bool:
        """Whether a fresh host would have run the node with this key, as another than the asker."""
        return self.keys.get(key, asker) != asker or (
            key not in self.keys and key in self.held_keys
        )

    def has_debtor(self, debt: Debt) -> bool:
        """Whether the id in the debt still names a node of its kind."""
        return debt.node in self.record.graph and self.graph[debt.node].signature == debt.signature

    @cached_property
    def held_keys(self) -> frozenset[str]:
        """Of the results that the host has from earlier prompts."""
        results = (it.result for id in self.record.graph for it in self.origins(id) or ())
        return frozenset(it.key for it in results if it.key and it.prompt != self.id)

    def origins(self, id: str) -> list[Origin] | None:
        """Of a node's outputs, if the host holds them or the node was skipped."""
        if (outputs := self._schedule.held(id)) is not None:
            return [it.origin for it in outputs if isinstance(it, Tagged)]
        return self.skipped[id].origins if id in self.skipped else None

    def takes_only_data(self, id: str, shapes: Sequence[Shape]) -> bool:
        """Whether the prompt can do without the node's live outputs, such as a detailer's pipe."""
        live = {place for place, shape in enumerate(shapes) if not shape.is_data}
        if not live:
            return True
        if len(live) == len(shapes) or id not in self.graph.queued or not self.may_skip:
            return False
        identity = self._schedule.identity  # the host hands one node's value to its equals as well
        sources = {source for source, place in self.graph.links if place in live}
        return identity(id) not in map(identity, sources)

    def flaw_in(self, origin: Origin) -> Reason | None:
        result = origin.result
        if result.epoch != self.epoch:
            return Reason("input.unwatched")
        if result.flaw or result.prompt == self.id or origin.by_content:
            return result.flaw
        changed = self._changed(result, False)
        return None if changed is None else Reason("file.outdated", file=changed)

    def veto_on(self, origin: Origin, link: Link | None) -> Reason | None:
        """A value that the host holds is what it is, but a fresh host might give another one."""
        result = origin.result
        if result.true_of not in (None, self.id):
            return Reason("input.held")
        if result.prompt == self.id:
            return self.vetoes.get(result.node)
        if link is not None and self._missed_a_change(result, link[0]):
            return Reason("input.held")
        changed = self._changed(result, True) or (
            origin.by_content and self._changed(result, False)
        )
        return Reason("file.outdated", file=changed) if changed else None

    def marks_on(self, guard: Guard, asker: str) -> Iterator[tuple[Mark, tuple[str, ...]]]:
        """Each mark, with the skipped node that has yet to make it, if that is so."""
        marks = {name: (mark, tuple[str, ...]()) for name, mark in guard.marks.items()}
        for id, skipped in self._changers_before(asker):
            if (mark := skipped.marks.get(guard.name)) and id != asker:
                old = guard.marks.get(mark.author.signature)
                if old is None or not old.is_spoiled:
                    marks[mark.author.signature] = mark, (id,)
        return iter(marks.values())

    def overrides(self, asker: str) -> dict[Name, tuple[Override | None, tuple[str, ...]]]:
        """The same for the state of the process. None is the value from start-up."""
        found: dict[Name, tuple[Override | None, tuple[str, ...]]]
        found = {name: (override, ()) for name, override in self.state.overrides.items()}
        for id, skipped in self._changers_before(asker):
            for name, override in skipped.overrides.items():
                found[name] = override, (*found.get(name, (None, ()))[1], id)
        return found

    def _missed_a_change(self, result: Result, id: str) -> bool:
        """Whether a fresh host might make it only after another node has changed its input."""
        authors: set[str] = set()
        for guard in result.handed:
            authors.update(guard.marks, self.marked.get(guard.name, ()))
            pending = (it.marks.get(guard.name) for it in self.with_changes.values())
            authors.update(mark.author.signature for mark in pending if mark)
        if not (unseen := authors - result.saw):
            return False
        others = self.record.graph.keys() - self.graph.descendants(id)
        return any(self.graph[other].signature in unseen for other in others)

    def _changers_before(self, asker: str) -> list[tuple[str, Skipped]]:
        turn = self.turn_of(asker)
        return [(id, skipped) for id, skipped in self.with_changes.items() if skipped.turn < turn]


def _first_changed(queued: Mapping[str, Any], result: Result, behind: bool) -> str | None:
    return first_changed(result.behind if behind else result.files, queued)
