"""One prompt, as Encore follows it.

The host picks the nodes in its usual order. A node whose trace holds is skipped, and only when a
later node needs its value is it restored or, failing that, put back to run.
"""

import dataclasses
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from typing import Any

from ...cache_backend.reasons import Reason
from ..patches.schedule import Schedule
from ..report.record import Record
from .context import Context, Skipped
from .execution import Execution
from .graph import Graph, Node
from .lineage import Origin, Result, Tagged, tag
from .outputs import Output
from .remaking import Remaker
from .request import Request
from .services import Services
from .skipping import Skipper
from .supply import Supply


class Prompt:
    def __init__(
        self, services: Services, record: Record, schedule: Schedule, queued: Mapping[str, Any]
    ) -> None:
        claimed = {id for id, node in record.graph.items() if "is_changed" in node}
        self.graph = Graph(schedule.dynprompt, services.kinds, claimed)
        self.context = Context(services, record, self.graph, queued, schedule)
        self.running: dict[str, Execution] = {}
        self._schedule = schedule
        self._skipper = Skipper(self.context)
        self._supply = Supply(self.context, schedule)
        self._remaker = Remaker(self.context, schedule)
        self._staged: Request | None = None
        self._ran: set[str] = set()  # the host may drop a value at once, and then runs it again
        self._twins: dict[Hashable, str] = {}
        self._pending_at_start = schedule.pending()
        # The host holds the value of such a node, and so its edits are not made this time.
        idle = (it for id, it in record.graph.items() if id not in self._pending_at_start)
        self._lacks_edits = any(node.get("class_type") in services.editors for node in idle)
        packs = set(services.environment.patchers).union(*(it.packs for it in self.context.kinds))
        services.state.record(services.state.look(packs, at_host=True), None, {})

    def stage(self, id: str) -> bool:
        """The host has picked this node. False if it is not to run now, so that it picks again."""
        schedule, wanted = self._schedule, self._supply.wanted
        if (held := schedule.held(id)) is not None:
            wanted.discard(id)
            self._note_twin(id, held)
            return True
        if schedule.wait_for(id, self._supply.complete_for(id, has_expanded=id in self.running)):
            return False
        if id in self.running:  # it comes back for the values of its expansion
            return not self._wait_for(id, schedule.missing(id), set())
        if id in self.context.skipped and id not in wanted:  # a lazy input has asked for it again
            schedule.skip(id, again=True)
            return False
        request = self._request(self.graph[id])
        if schedule.wait_for(id, self._remaker.nodes_before(request)):
            self.context.vetoes.pop(id, None)
            return False
        self._staged = request
        if id in wanted:
            request.traces = self.context.skipped[id].traces
        elif skipped := self._skippable(request):
            if self.context.may_skip:
                self._skip(id, skipped)
                return False
            if not (skipped.marks or skipped.overrides) and self._supply.restore(id, skipped):
                self._skipper.take_effect(skipped)
                return True
        missing = schedule.missing(id)
        return not self._wait_for(id, missing + self._loaders_before(request), request.needed_first)

    def start(
        self, id: str, instance: object, inputs: MutableMapping[str, Any], hidden: Any
    ) -> Execution:
        request, self._staged = self._staged, None
        if request is None or request.node.id != id:
            raise RuntimeError(f"Node {id} runs without having been staged.")
        self.running[id] = Execution(request, instance, inputs, hidden)
        return self.running[id]

    def finish(self, id: str, outputs: list[Any], *, has_ui: bool, expanded: bool = False) -> None:
        execution, context = self.running.pop(id), self.context
        request, row = execution.request, context.record.row(id)
        inner = self._made_inside(id, outputs) if expanded else {}
        result = execution.finish(outputs, row, has_ui=has_ui, inner=inner)
        for made in self._schedule.sources(id).values() if expanded else ():
            result.rest_on(it.origin.result for it in made or () if isinstance(it, Tagged))
        if (through := request.origins.get(request.node.kind.passes_through or "")) and outputs:
            outputs[0] = tag(outputs[0], through)
        self._ran.add(id)
        context.turns.setdefault(id, len(context.turns))
        self._supply.wanted.discard(id)
        self._supply.credited.add(result.key or f"#{id}")
        context.with_changes.pop(id, None)
        if result.key is not None:
            context.keys[result.key] = id

    def has_missed(self, id: str) -> bool:
        """Whether the node was about to run, but was never seen to start."""
        return self._staged is not None and self._staged.node.id == id

    def end(self) -> None:
        context, record = self.context, self.context.record
        for id, execution in self.running.items():
            execution.fail()
            record.row(self.graph.shown_as(id)).fail()
        for id in self._schedule.pending():
            record.row(id).never_reached()
        for id, skipped in context.skipped.items():
            record.row(id).spare()
            record.row(id).parts = record.row(id).parts or skipped.parts
        for id in record.graph.keys() - self._pending_at_start - context.skipped.keys():
            if self._schedule.held(id) is not None:
                record.row(id).hold()
        self._supply.count_savings()
        context.state.catch_up()

    def _request(self, node: Node) -> Request:
        context, origins = self.context, {}
        sources = self._schedule.sources(node.id)
        for name, (source, place) in node.links.items():
            if source in sources:  # else it is a lazy input that the node has not asked for
                origins[name] = origin = self._origin(source, place, sources[source])
                if origin.result.prompt != context.id:
                    self._supply.credited.update(origin.result.costs)
        request = Request(context, node, origins)
        request.flaw = request.flaw or self._shared_with_unfinished(request)
        if node.id in context.record.rerun:
            request.veto = Reason("rerun")
        elif self._lacks_edits:
            request.veto = Reason("input.held")
        if request.veto is not None:
            context.vetoes[node.id] = request.veto
        return request

    def _shared_with_unfinished(self, request: Request) -> Reason | None:
        """An expansion, or a task, can use a model out of sight until its node has finished."""
        for id, execution in self.running.items():
            if self.graph.shown_as(id) != self.graph.shown_as(request.node.id):
                theirs, ours = _live_guards(execution.request), _live_guards(request)
                if not theirs.isdisjoint(ours):
                    return execution.impurity
        return None

    def _origin(self, source: str, place: int, outputs: Sequence[Any] | None) -> Origin:
        context, outputs = self.context, outputs or self._schedule.held(source)
        if outputs is None and source in context.skipped:
            if place < len(origins := context.skipped[source].origins):
                return origins[place]
        elif outputs is not None and place < len(outputs) and isinstance(outputs[place], Tagged):
            origin: Origin = outputs[place].origin
            return origin
        # Another cache provider gave this value, or Encore was not watching when it was made.
        return Origin(Result(source, "", -1), None, False)

    def _skippable(self, request: Request) -> Skipped | None:
        if self.context.may_skip and self.context.skipped:
            twin = self.context.skipped.get(
                self._twins.get(self._schedule.identity(request.node.id), "")
            )
            if twin is not None:  # the host runs equal nodes once, so the changes are made once
                return dataclasses.replace(twin, marks={}, overrides={}, is_twin=True)
        return self._skipper.try_to_skip(request)

    def _skip(self, id: str, skipped: Skipped) -> None:
        context = self.context
        if not skipped.is_twin:
            self._skipper.take_effect(skipped)
            self._twins[self._schedule.identity(id)] = id
            context.keys.update({skipped.key: id} if skipped.key else {})
        context.skipped[id] = skipped
        context.turns.setdefault(id, len(context.turns))
        if skipped.marks or skipped.overrides:
            context.with_changes[id] = skipped
        self._schedule.skip(id)

    def _wait_for(self, id: str, values: list[str], runs: set[str]) -> bool:
        """Make the node wait for these skipped nodes. False if there are none."""
        self._supply.insist_on(runs)
        self._supply.provide(values)
        return self._schedule.wait_for(id, [*values, *runs])

    def _loaders_before(self, request: Request) -> list[str]:
        """If a node may change the host, what came before it has to run before it.

        A pack's node that gives a model, and has no trace, may. What follows it runs anyway.
        """
        skipped, node = self.context.skipped, request.node
        own = skipped.get(node.id)
        traces = [own.trace] if own and own.trace else request.traces or ()
        if any(trace.changes_the_host for trace in traces):
            consumers = self._schedule.pending()
        elif not traces and node.kind.packs and "MODEL" in node.kind.outputs:
            consumers = self.graph.descendants(node.id)
        else:
            return []
        turn = self.context.turn_of(node.id)
        awaited = {id for it in consumers for id in self._schedule.missing(it)}
        earlier = (id for id in skipped if id in awaited and skipped[id].turn < turn)
        unstored = (id for id in earlier if not skipped[id].is_stored)
        return [id for id in unstored if id not in self._ran and self._schedule.held(id) is None]

    def _made_inside(self, id: str, outputs: list[Any]) -> dict[int, Origin]:
        """An expansion's outputs are those of the nodes that it made, in new lists."""
        inside = [it for made in self._schedule.sources(id).values() for it in made or ()]
        found = {}
        for place, values in enumerate(outputs):
            for other in inside:
                is_same = len(other) == len(values) and all(
                    a is b for a, b in zip(other, values, strict=True)
                )
                if (
                    is_same
                    and isinstance(other, Tagged)
                    and (other.origin.result.flaw or not Output(values).flat)
                ):
                    found[place] = other.origin
        return found

    def _note_twin(self, id: str, outputs: Sequence[Any]) -> None:
        first = next((it.origin.result for it in outputs if isinstance(it, Tagged)), None)
        if first is not None and first.prompt == self.context.id and first.node != id:
            self.context.record.row(id).same_as(first.node)


def _live_guards(request: Request) -> set[str]:
    guards = (guard for origin in request.origins.values() for guard in origin.guards)
    return {guard.name for guard in guards if not guard.is_data}
