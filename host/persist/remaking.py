"""Making again what the host holds from an earlier prompt, where a fresh host's would differ.

That is a guider or a patch in which a sampler has left its state, or a restored result whose node
would have left some.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..patches.schedule import Schedule
from .context import Context
from .graph import Node
from .lineage import Debt, Guard, Origin
from .request import Request
from .watching import Watch

_MADE_BY_PATCHES = ("MODEL", "GUIDER", "SAMPLER", "NOISE")
_QUICK_SECONDS = 0.25


def with_parts(
    origin: Origin, values: Sequence[Any], request: Request, watch: Watch, *, is_own: bool
) -> Origin:
    """Notes what a live output holds of the objects that patch and guider nodes have made.

    `is_own` says that nothing but this output can hold what its node has made for it.
    """
    given = request.origins.values()
    inherited = {at: part for it in given for at, part in it.parts.items()}
    is_maker = is_own and origin.type in _MADE_BY_PATCHES and not watch.is_loader
    if not (inherited or is_maker):
        return origin
    reached = watch.reach(values, is_deep=False)
    parts = {at: it for at, it in inherited.items() if at in reached and it[1] in origin.guards}
    if not is_maker:
        return replace(origin, parts=parts)
    (guard,) = origin.guards.difference(*(it.guards for it in given))
    parts |= {at: (part, guard) for at, part in reached.items() if at not in watch.reached}
    # For a model with other weight patches, the host would compute the weights again.
    has_same_weights = _patch_sets(reached.values()) <= _patch_sets(watch.reached.values())
    is_quick = has_same_weights and watch.seconds < _QUICK_SECONDS
    return replace(origin, parts=parts, may_be_remade=is_quick and _loses_nothing(request.node))


def _loses_nothing(node: Node) -> bool:
    """A pack's patch may mean to keep state from prompt to prompt, as a feature bank does.

    A guider cannot, since the host makes it again for each new text.
    """
    return node.kind.outputs == ["GUIDER"] or not (node.kind.packs or "Compile" in node.name)


def _patch_sets(objects: Iterable[object]) -> set[object]:
    return {getattr(it, "__dict__", {}).get("patches_uuid") for it in objects} - {None}


class Remaker:
    def __init__(self, context: Context, schedule: Schedule) -> None:
        self._context, self._schedule = context, schedule
        self._tried: set[Guard | Debt] = set()
        self._held_debts = self._debts_of_held_results()

    def nodes_before(self, request: Request) -> list[str]:
        """Those that are to have their turn again first. The host no longer holds their values."""
        return self._drop_worn_inputs(request) or self._drop_debtors(request)

    def _drop_debtors(self, request: Request) -> list[str]:
        """A debtor may lie behind the node's inputs, or on a branch beside it."""
        context, id = self._context, request.node.id
        given = ((request.node.links[name][0], it) for name, it in request.origins.items())
        owed = {(source, debt) for source, it in given for debt in it.result.debts}
        owed = {it for it in owed | self._held_debts if it[1] not in self._tried}
        if not (owed := {it for it in owed if request.misses(it[1])}):
            return []
        later = {id, *self._schedule.waiting_for(id)}
        found: dict[str, None] = {}
        for holder, debt in sorted(owed, key=str):
            earlier = list(context.graph.in_order([holder]))
            if later.isdisjoint(it.id for it in earlier):
                self._tried.add(debt)
                alike = [it.id for it in earlier if it.signature == debt.signature]
                found |= dict.fromkeys([debt.node] if debt.node in alike else alike)
        debtors = [id for id in found if id not in context.turns]
        self._schedule.withdraw(debtors)
        return debtors

    def _debts_of_held_results(self) -> set[tuple[str, Debt]]:
        context = self._context
        held = ((id, it) for id in context.record.graph for it in context.origins(id) or ())
        owed = {(id, debt) for id, it in held for debt in it.result.debts}
        needed = {it.id for it in context.graph.in_order(context.record.outputs if owed else ())}
        return {it for it in owed if it[0] in needed}

    def _drop_worn_inputs(self, request: Request) -> list[str]:
        guards = (guard for origin in request.origins.values() for guard in origin.guards)
        worn = {guard for guard in guards if guard.is_worn} - self._tried
        if not worn:
            return []
        self._tried |= worn
        context = self._context
        held = {id: it for id in context.record.graph if (it := context.origins(id))}
        holders = {guard: self._holders_of(guard, held) for guard in worn}
        kept = (guard for guard, ids in holders.items() if not ids)
        marks = (mark for guard in kept for mark in guard.marks.values())
        if any(mark.accumulates and not request.is_explained(mark.author) for mark in marks):
            return []  # with some of the old state, the result would be no host's
        dropped = {id for ids in holders.values() for id in ids}
        self._schedule.withdraw(dropped)
        return list(dropped & {request.node.links[name][0] for name in request.origins})

    def _holders_of(self, guard: Guard, held: dict[str, list[Origin]]) -> list[str]:
        """None of them, if a node that this prompt does not run again has left or met the state."""
        origins = [origin for found in held.values() for origin in found]
        if guard.name in self._context.marked or any(
            not origin.result.saw.isdisjoint(guard.marks) for origin in origins
        ):
            return []
        if not all(origin.may_be_remade for origin in origins if guard in origin.guards):
            return []
        return [id for id, found in held.items() if any(guard in it.guards for it in found)]
