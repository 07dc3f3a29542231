"""Watching one real run of a node: from its start, to what it read and how it used chance."""

import json
import time
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

from ...cache_backend.keys import digest
from ..watch import memos, named_files, workflow
from ..watch.describe import SCALARS
from ..watch.generators import Draws, States, pack_state
from ..watch.objects import Changes, Snapshot
from ..watch.pack_state import Difference
from ..watch.reads import Read
from ..watch.tracer import Observation
from .graph import WORKFLOW_INPUTS
from .request import Request


class Watch:
    """Making one starts it. `hidden` holds the hidden inputs of a node of the newer kind."""

    def __init__(
        self,
        request: Request,
        instance: object,
        inputs: MutableMapping[str, Any],
        hidden: MutableMapping[Any, Any],
    ) -> None:
        self._request, self._instance, self._inputs = request, instance, inputs
        self._services = services = request.context.services
        self.needs: dict[str, str] = {}
        self.leaves: dict[str, str] = {}
        self.disturbs: tuple[str, ...] = ()
        self.changes: dict[str, Changes] = {}
        self.reached: Mapping[int, object] = {}  # by id, what its inputs held at the start
        self.memory = services.memos.of_instance(instance)
        self.memory.difference(instance)
        self.seen = Observation(request.packs, request.context.queued, self._draws())
        self._reads_all = False
        self._prompt_before = self._watch_workflow(hidden)
        given = {name: inputs[name] for name in request.origins if name in inputs}
        if any(type(value) not in SCALARS for values in given.values() for value in values):
            self.seen.snapshot = self._snapshot(given)
        self._started = time.perf_counter()
        services.tracer.current = self.seen

    def stop(self) -> None:
        """Stop listening. The node may go on out of sight, as a task or as other nodes."""
        self._services.tracer.current = None
        self.seconds = time.perf_counter() - self._started
        self._settle_generators()

    def conclude(self, packs: dict[Any, Difference]) -> None:
        """Complete the reads. `packs` holds what has changed in each pack during the run."""
        seen, services, own = self.seen, self._services, self._request.node.kind.packs
        if seen.snapshot is not None:
            self.changes, self.reached = seen.snapshot.compare(), seen.snapshot.reached
            seen.snapshot = None
        if (before := self._prompt_before) is not None:
            now = self._prompt_now()
            edited = {id for id in {*before, *now} if before.get(id) != now.get(id)}
            seen.edited_workflow |= bool(edited)
            if edited - {self._request.node.id}:
                services.editors.add(self._request.node.name)
        self.own_state = self.memory.difference(self._instance)
        if seen.fresh_dice or any(it.rolled_dice for it in (self.own_state, *packs.values())):
            seen.hazards["unseeded"] = None
        texts = list(self._texts())
        named_files.read_named(seen, texts, [services.environment.code(p).data_files for p in own])
        named_files.narrow_listings(seen, texts)
        named_files.hide_prompts(seen, texts)
        named_files.drop_search_for_a_name(seen)
        kept = [(self.memory.reads, self.own_state)]
        kept += [(services.memos.of_packs[pack], packs[pack]) for pack in own]
        for memo, _ in kept:
            memos.inherit(seen, memo, only_named=not own)
        for memo in (memo for memo, difference in kept if difference.has_memo):
            memos.keep(seen, memo)
        if seen.places:
            seen.read(Read("workflow", json.dumps(list(seen.places), default=repr)))

    def note_live_output(self) -> None:
        """Such a value is keyed, so what the node may have seen of the workflow has to count."""
        if self._reads_all:
            self.seen.read(Read("workflow", '[["PROMPT", "*"]]'))

    @property
    def is_loader(self) -> bool:
        return any(
            read.kind in ("model", "path") and it.files for read, it in self.seen.reads.items()
        )

    def reach(self, values: Sequence[Any], *, is_deep: bool) -> Mapping[int, object]:
        """By id, what these values hold now."""
        owners, names = self._services.owners, self._services.environment.hosts_names
        return Snapshot({"": values}, owners, names, is_deep=is_deep).reached

    def _snapshot(self, given: Mapping[str, Any]) -> Snapshot:
        """A pack that has only called the host, to add a LoRA say, leaves no code behind."""
        request, services = self._request, self._services
        take = partial(Snapshot, given, services.owners, services.environment.hosts_names)
        is_marked = any(guard.marks for it in request.origins.values() for guard in it.guards)
        if request.node.kind.packs or request.node.kind.hazard == "trains":
            return take(is_deep=True)
        shallow = take(is_deep=False)
        return (
            take(is_deep=True)
            if request.packs and (is_marked or shallow.has_pack_code)
            else shallow
        )

    def _texts(self) -> Iterator[str]:
        names = self._inputs.keys() - self._request.node.kind.hidden.keys()
        return named_files.texts_in(value for name in names for value in self._inputs[name])

    def _watch_workflow(self, hidden: MutableMapping[Any, Any]) -> dict[str, str] | None:
        """A node that saves data runs every time, and may have the real workflow for its files."""
        kind, queued = self._request.node.kind, self._request.context.queued
        wanted = {name: it for name, it in kind.hidden.items() if it in WORKFLOW_INPUTS}
        if kind.is_ours or not wanted:
            return None
        self._reads_all = kind.is_output and all(
            it.is_data for it in self._request.origins.values()
        )
        if self._reads_all:
            return None

        def seeing(name: str) -> Any:
            self.seen.places[name, ""] = None
            return workflow.watched(
                queued[name], (name,), partial(self._services.tracer.place, queued)
            )

        for input, name in wanted.items():
            if input in self._inputs:
                self._inputs[input] = [seeing(name)]
            elif name in hidden:
                hidden[name] = seeing(name)
        return self._prompt_now()

    def _prompt_now(self) -> dict[str, str]:
        return {id: repr(node) for id, node in self._request.context.queued["PROMPT"].items()}

    def _draws(self) -> Draws:
        """A node that was skipped, and runs after all, gets the generators as they were then."""
        context, generators = self._request.context, self._services.generators
        now, skipped = generators.read(), context.skipped.get(self._request.node.id)
        self._afterwards: States | None = None
        self._seeded = context.seeded
        if skipped and skipped.generators and skipped.generators[0] != now:
            self._afterwards, now, self._seeded = (
                now,
                skipped.generators[0],
                {*skipped.generators[1]},
            )
            generators.write(now)
        return Draws(generators, now)

    def _settle_generators(self) -> None:
        draws = self.seen.draws
        after = draws.check()
        if self._afterwards is not None:
            self._services.generators.write(self._afterwards)
        moved = draws.drew | draws.for_weights | draws.in_vain
        if not (moved or draws.seeded):
            return
        has_random_weights = draws.left_random or (draws.random_weights and not self.is_loader)
        needed = draws.drew | draws.for_weights if has_random_weights else draws.drew
        takes_data = any(it.is_data for it in self._request.origins.values())
        if self.is_loader and not (takes_data or draws.left_random):
            needed = {name for name in needed if not name.startswith("torch")}
        self.disturbs = tuple(sorted(moved - needed - draws.seeded))
        if not needed <= self._seeded:
            self.seen.hazards["unseeded"] = None
        self.needs = {name: digest(draws.before[name]) for name in sorted(needed)}
        self.leaves = {name: pack_state(after[name]) for name in sorted(needed | draws.seeded)}
        self._seeded -= set(self.disturbs)
        self._seeded |= draws.seeded
