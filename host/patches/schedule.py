"""The host's list of nodes to run, and its cache of their values, as Encore uses them.

Nothing is replaced here. These are the calls that the host itself makes for a lazy input.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import execution
from comfy_execution.graph_utils import is_link
from comfy_execution.progress import get_progress_state

from ..edges import reached

_ATTRIBUTE = "encore_schedule"


class Schedule:
    def __init__(self, execution_list: Any) -> None:
        self.list = execution_list
        self.dynprompt = execution_list.dynprompt
        self.skipped: dict[str, int] = {}  # each with its place among them
        self._line: list[str] = []  # nodes that were put back; each waits for the next
        self._cache = execution_list.output_cache
        self._offered: set[str] = set()
        self.partial: set[str] = set()  # the host has only some of the outputs of these

    @classmethod
    def of(cls, execution_list: Any) -> "Schedule":
        known: dict[str, Schedule] = vars(execution_list)
        return known.get(_ATTRIBUTE) or known.setdefault(_ATTRIBUTE, cls(execution_list))

    def pending(self) -> set[str]:
        return set(self.list.pendingNodes)

    def held(self, id: str) -> Sequence[Any] | None:
        """The node's outputs, if the host has them."""
        entry = self._cache.get_local(id)
        return None if entry is None else entry.outputs

    def sources(self, id: str) -> dict[str, Sequence[Any] | None]:
        """The nodes that this one waits for, each with its outputs unless it was skipped."""
        entries = self.list.execution_cache.get(id, {})
        return {source: None if it is None else it.outputs for source, it in entries.items()}

    def missing(self, id: str) -> list[str]:
        entries = self.list.execution_cache.get(id, {})
        return [source for source, it in entries.items() if it is None and source in self.skipped]

    def taken(self, id: str, *, has_expanded: bool) -> list[tuple[str, Sequence[Any]]]:
        """The values that this node has been given, each with the node that it comes from."""
        listeners = self.list.execution_cache_listeners
        links = set(map(tuple, filter(is_link, self.dynprompt.get_node(id)["inputs"].values())))
        return [
            (source, values)
            for source, outputs in self.sources(id).items()
            for place, values in enumerate(outputs or ())
            if (source, place) in links
            # This is how a node takes a value that it names as its expansion's result.
            or (id, place) in listeners.get(source, ())
            or (has_expanded and id in listeners.get(source, ()))  # 0.18 notes no output's number
        ]

    def identity(self, id: str) -> Hashable:
        """Equal for nodes that the host takes to be the same."""
        cache = self._cache_of(id)
        return id if cache is None else (cache, cache.cache_key_set.get_data_key(id))

    def offer(self, id: str) -> None:
        self._offered.add(id)

    def skip(self, id: str, *, again: bool = False) -> None:
        """Take the staged node off the list without running it."""
        self.skipped.setdefault(id, len(self.skipped))
        if id in self._offered and not again:  # it has asked for a lazy input, and shows as running
            get_progress_state().finish_progress(id)
        self.list.complete_node_execution()

    def wait_for(self, id: str, sources: Iterable[str]) -> bool:
        """Put the staged node back, behind these. False if there are none."""
        sources = list(sources)
        for source in sources:
            self._link(source, id)
        if sources:
            self.list.unstage_node_execution()
            self._line.append(id)
        return bool(sources)

    def keep_turns(self, picked: str) -> str:
        """Stage the node that comes next on a host that has skipped nothing.

        The order matters wherever two nodes share a generator, or a patch with momentum. A skipped
        node that is back on the list has had its turn, and so has one that was put back to wait.
        """
        line, counts, pending = self._line, self.list.blockCount, self.list.pendingNodes
        while line and line[-1] not in pending:
            line.pop()
        if line and not counts[line[-1]]:
            picked = line.pop()
        elif late := [id for id in self.skipped.keys() & pending.keys() if not counts[id]]:
            picked = min(late, key=self.skipped.__getitem__)
        elif line:
            awaited = self._awaited_by(line[-1])
            if ready := [id for id in self.list.get_ready_nodes() if id in awaited]:
                picked = self.list.ux_friendly_pick_node(ready)
        self.list.staged_node_id = picked
        return picked

    def waiting_for(self, id: str) -> set[str]:
        """The nodes that cannot run before this one."""
        return reached(id, self.list.blocking)

    def _awaited_by(self, id: str) -> set[str]:
        blockers: dict[str, list[str]] = {}
        for source, consumers in self.list.blocking.items():
            for consumer in consumers:
                blockers.setdefault(consumer, []).append(source)
        return reached(id, blockers)

    def put(self, id: str, outputs: list[Any], *, is_whole: bool) -> None:
        if not is_whole:
            self.partial.add(id)
        self._cache.set_local(id, execution.CacheEntry(ui=None, outputs=outputs))

    def end(self) -> None:
        """The next prompt may take an output that this one could do without."""
        vars(self.list).pop(_ATTRIBUTE, None)  # the cycle would keep a cancelled job's models
        for id in self.partial:
            self.evict(id)

    def evict(self, id: str) -> None:
        if (cache := self._cache_of(id)) is not None:
            cache.cache.pop(cache.cache_key_set.get_data_key(id), None)

    def withdraw(self, ids: Collection[str]) -> None:
        """Evict these, and take them back from the nodes that wait, which have been given them."""
        if not ids:
            return
        for id in ids:
            self.evict(id)
        for consumer, sources in list(self.list.execution_cache.items()):
            for source in sources.keys() & ids if consumer in self.list.pendingNodes else ():
                self._link(source, consumer)

    def _link(self, source: str, id: str) -> None:
        links = filter(is_link, self.dynprompt.get_node(id)["inputs"].values())
        # Without an output's number the host makes the link, but does not look at the value.
        for place in [place for other, place in links if other == source] or [None]:
            self.list.add_strong_link(source, place, id)

    def _cache_of(self, id: str) -> Any:
        find = getattr(self._cache, "_get_cache_for", None)
        return self._cache if find is None else find(id)
