"""Getting the value of a skipped node, once something needs it: from the store, or by running."""

from collections.abc import Iterable, Mapping
from typing import Any

from comfy_execution.graph_utils import ExecutionBlocker

from ...cache_backend.store import Hit
from ..patches.schedule import Schedule
from .context import Context, Skipped
from .lineage import tag
from .showing import shown_pixels

# It stands for a live output that no node of the prompt takes.
_NOT_KEPT = ExecutionBlocker("Encore did not keep this output. Set its node to Always run.")


class Supply:
    def __init__(self, context: Context, schedule: Schedule) -> None:
        self.wanted: set[str] = set()  # skipped nodes that are to run after all
        self.credited: set[str] = set()  # the keys of nodes whose time is spent or counted
        self._context = context
        self._schedule = schedule
        self._entries = context.services.entries
        self._hits: dict[str, tuple[Hit[None], Mapping[str, float]]] = {}

    def provide(self, ids: Iterable[str]) -> None:
        """Load the last stored values on the way to these, and want the nodes after those."""
        waiting = list(ids)
        while waiting:
            skipped = self._context.skipped.get(id := waiting.pop())
            if skipped is None or id in self.wanted or self._schedule.held(id) is not None:
                continue
            if not self.restore(id, skipped):
                self.wanted.add(id)
                waiting += skipped.sources

    def insist_on(self, ids: Iterable[str]) -> None:
        """These must really run, because a node could notice what they change."""
        for id in set(ids) - self.wanted:
            if id in self._hits:
                self._entries.store.count(saved_seconds=-self._hits.pop(id)[0].saved_seconds)
                self._context.record.row(id).saved_seconds = 0
            self._schedule.evict(id)
            self.wanted.add(id)
            self.provide(self._context.skipped[id].sources)

    def complete_for(self, id: str, *, has_expanded: bool) -> list[str]:
        """An expansion may take a live output that was left out. Returns the nodes to run."""
        taken = (
            self._schedule.taken(id, has_expanded=has_expanded) if self._schedule.partial else ()
        )
        lacking = [source for source, values in taken if any(it is _NOT_KEPT for it in values)]
        self._schedule.withdraw(lacking)
        for source in self._context.skipped.keys() & lacking:
            self._context.skipped[source].is_stored = False
            self.insist_on([source])
        return lacking

    def restore(self, id: str, skipped: Skipped) -> bool:
        if not (skipped.is_stored and skipped.subject):
            return False
        if self._entries.store.should_audit():
            self._context.audited.add(id)
            return False
        hit = self._entries.load(skipped.subject)
        if hit is None or len(hit.value) != len(skipped.origins):
            return False
        pairs = list(zip(hit.value, skipped.origins, strict=True))
        outputs = [
            tag(values if origin.is_data else [_NOT_KEPT], origin) for values, origin in pairs
        ]
        self._schedule.put(id, outputs, is_whole=all(it.is_data for it in skipped.origins))
        row = self._context.record.row(id)
        row.key, row.parts = skipped.subject.key.digest, skipped.parts
        row.build_seconds, row.size = hit.manifest.build_seconds, hit.manifest.size
        images: Any = (values[0] for values in outputs if values and values.origin.type == "IMAGE")
        row.pixels = shown_pixels(next(images, None))
        row.restore(hit.saved_seconds)
        costs = skipped.origins[0].result.costs if skipped.origins else {}
        self._hits[id] = Hit(None, hit.manifest, hit.seconds, hit.saved_seconds), costs
        return True

    def count_savings(self) -> None:
        """A hit is worth what its lineage cost, less the nodes that were there or ran anyway."""
        for id, (hit, costs) in self._hits.items():
            spared = sum(seconds for key, seconds in costs.items() if key not in self.credited)
            saved = min(spared - hit.seconds, hit.saved_seconds)
            self.credited.update(costs)
            self._entries.store.count(saved_seconds=saved - hit.saved_seconds)
            self._context.record.row(id).restore(saved)
