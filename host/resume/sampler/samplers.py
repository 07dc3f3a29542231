"""The samplers of the running node: finding their record, and deciding whether to use it."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ....cache_backend.keys import Key, differing_parts, digest_json
from ....cache_backend.reasons import Reason
from ...patches import sampler
from ...patches.patch import Around
from ...persist.execution import Execution
from ...persist.follower import Follower
from ...persist.request import Request
from .reach import UnwatchableError
from .record import Chain, Record, file_stamps
from .run import Run
from .undo import Undo
from .wrappers import with_wrappers

# In core nodes these only say where the sampler stops. Each call is checked against its own page.
_STOP_PARTS = (
    *("input end_at_step", "link end_at_step", "input return_with_leftover_noise"),
    "link sigmas",
)
_WHILE_SAMPLING = ("conds", "inner_model", "loaded_models")
_MOST_LEFT = 3


@dataclass
class _Node:
    record: Record
    stops_short: bool = False

    def finish(self) -> None:
        if not self.stops_short:
            self.record.drop()


class Samplers:
    def __init__(self, follower: Follower) -> None:
        self.patch = sampler.patch(self._around)
        self._follower = follower
        self._records: list[Record] = []  # of this process, the oldest first
        self._nodes = weakref.WeakKeyDictionary[Execution, _Node]()

    def _around(self, guider: Any, *inputs: Any) -> Around:
        """Around one sampling. `inputs` are the noise, the latent, the sampler and the sigmas."""
        if (execution := self._execution()) is None:
            return
        scratch = [name for name in _WHILE_SAMPLING if name not in vars(guider)]
        try:
            yield from self._recording(execution, guider, inputs)
        except BaseException:
            # The host removes these only after a success. Left on the guider, they would count as
            # a change to the node's input, and keep the next run from being resumed or stored.
            for name in () if execution.request.node.kind.packs else scratch:
                vars(guider).pop(name, None)
            raise

    def _recording(self, execution: Execution, guider: Any, inputs: tuple[Any, ...]) -> Around:
        request, seen = execution.request, execution.watch.seen
        context, services = request.context, request.context.services
        row = context.record.row(context.graph.shown_as(request.node.id))
        with services.tracer.deaf():
            node = self._node_of(execution)
            chain = node.record.next_chain()
            head = {"files": file_stamps(request.files | seen.reads), "stop": _stop_of(request)}
            found = None if chain.ahead is None else chain.ahead.facts
            flaw = _why_unrecorded(execution)
            obstacle = flaw or (found and _why_not_replayed(request, found, head))
            undo = None
            if found and not obstacle:
                try:
                    undo = Undo([guider, *inputs], services.owners)
                except UnwatchableError:
                    obstacle = Reason("sampler.unwatchable")
            # With another schedule, nobody expects the earlier steps to be of use.
            is_expected = bool(found and found["stop"] == head["stop"])
            if obstacle and is_expected:
                row.started_over(obstacle)
            if flaw:
                return
            _open(chain, head, is_usable=undo is not None)
            owes_a_reason = is_expected and not obstacle
            run = Run(execution, guider, chain, row, self.patch.fail, owes_a_reason=owes_a_reason)
            node.stops_short = _stops_short(request, inputs[-1])
            generators = services.generators.read() if undo else {}
        options = guider.model_options
        guider.model_options = with_wrappers(options, weakref.ref(run), self.patch.fail)
        try:
            yield
        except sampler.StartOver as stop:
            # The calls that have run may have moved state that cannot be seen, or put back.
            seen.hazards["restarted"] = None
            node.record.drop()
            row.started_over(stop.args[0])
            services.generators.write(generators)
            assert undo is not None
            undo()
            raise
        finally:
            guider.model_options = options
        run.finish()

    def _execution(self) -> Execution | None:
        if (prompt := self._follower.prompt) is None:
            return None
        services = prompt.context.services
        if services.store.settings.resume == "off":
            return None
        running = prompt.running.values()
        return next((it for it in running if it.watch.seen is services.tracer.current), None)

    def _node_of(self, execution: Execution) -> _Node:
        if execution not in self._nodes:
            request = execution.request
            left_out = () if request.node.kind.packs else _STOP_PARTS
            parts = {name: it for name, it in request.parts.items() if name not in left_out}
            record = Record(request.context.services.store, Key("sampler", parts))
            self._make_room_for(record)
            node = self._nodes[execution] = _Node(record)
            execution.on_finish.append(node.finish)
        return self._nodes[execution]

    def _make_room_for(self, record: Record) -> None:
        """Most cancelled runs are never queued again, so only a few keep their records."""
        left = [it for it in self._records if it.exists and it.key != record.key]
        for old in left[:-_MOST_LEFT]:
            old.drop()
        self._records = [*left[-_MOST_LEFT:], record]


def _stop_of(request: Request) -> str:
    return digest_json([request.parts.get(name) for name in _STOP_PARTS])


def _why_unrecorded(execution: Execution) -> Reason | None:
    request = execution.request
    if hazard := next(iter(execution.watch.seen.hazards), None):
        return Reason(f"node.{hazard}", node=request.title)
    leftovers = Reason("sampler.leftovers") if request.has_foreign_leftovers else None
    return request.flaw or request.impurity or leftovers


def _why_not_replayed(
    request: Request, found: Mapping[str, Any], head: Mapping[str, Any]
) -> Reason | None:
    if changed := differing_parts(found["files"], head["files"]):
        return Reason("sampler.file_changed", file=changed[0])
    is_audited = request.node.id in request.context.audited
    return request.veto or (Reason("sampler.audited") if is_audited else None)


def _open(chain: Chain, head: Mapping[str, Any], *, is_usable: bool) -> None:
    if is_usable:
        chain.accept()
        return
    if chain.ahead is not None:
        chain.record.drop()
    chain.append(chain.page(head))


def _stops_short(request: Request, sigmas: Any) -> bool:
    """Whether the stop step may yet be raised: it is early, and no other sampler takes over."""
    node = request.node
    end, steps = node.literals.get("end_at_step"), node.literals.get("steps")
    is_early = isinstance(end, int) and isinstance(steps, int) and end < steps
    if node.kind.packs or not (is_early or (len(sigmas) and sigmas[-1] > 0)):
        return False
    later = (node.graph[id].kind for id in node.graph.descendants(node.id))
    return not any({"MODEL", "GUIDER"} & set(kind.input_types.values()) for kind in later)
