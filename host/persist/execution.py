"""One real run of a node: its key, the origins of its outputs, its trace, and what is stored."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import replace
from logging import WARNING
from typing import Any

from ...cache_backend.keys import Key
from ...cache_backend.reasons import Reason
from ..report.rows import Row, Saved
from ..runtime import log
from ..watch.reads import first_changed
from .codec import Flattened
from .effects import Effects
from .entries import BYTES_PER_SECOND, is_worth_keeping
from .lineage import HOST, Origin, Result, origins_of, tag
from .outputs import Output
from .remaking import with_parts
from .request import Request
from .showing import shown_parts, shown_pixels
from .state import Drift
from .traces import Draft, Trace
from .watching import Watch

# A third-party node that only computes data runs every time if it is quicker than this. That
# covers whatever watching cannot see. A first run may be slow only because it imports a library.
_CHEAP_SECONDS = 0.25
_CHEAP_IMPORT_SECONDS = 3
# A node that reads the clock in a longer run is taken to be timing its work.
_CLOCK_SECONDS = 2
_WORTH_A_TRACE_SECONDS = 0.02
_TOO_QUICK_TO_SWITCH_SECONDS = 0.001  # for a core node; the next slower one would show a switch


class Execution:
    def __init__(
        self,
        request: Request,
        instance: object,
        inputs: MutableMapping[str, Any],
        hidden: MutableMapping[Any, Any],
    ) -> None:
        self.request, self._inputs = request, inputs
        self._context, self._kind = request.context, request.node.kind
        self.impurity, self._flaw = request.impurity, request.flaw
        self.on_finish: list[Callable[[], None]] = []  # called once the result is on its way
        if request.packs and request.node.name not in self._context.state.quiet_classes:
            self._context.state.catch_up()  # so that what this one changes is known to be its own
        self.watch = Watch(request, instance, inputs, hidden)

    def defer(self, code: str) -> None:
        """The node goes on out of sight: in a task, or as the nodes that it expanded into."""
        self.impurity = self.impurity or self._reason(code)

    def fail(self) -> None:
        self._take_effects().record(None)

    def finish(
        self,
        outputs: list[Any],
        row: Row,
        *,
        has_ui: bool,
        inner: Mapping[int, Origin] | None = None,
    ) -> Result:
        """Tags each output. `inner` has the origins of those that an expansion's nodes made."""
        request, seen = self.request, self.watch.seen
        effects = self._take_effects()
        found = [Output(values) for values in outputs]
        if any(output.flat is None for output in found):
            self.watch.note_live_output()
        always = self._why_it_always_runs(found, effects, has_ui)
        result, key = self._result(effects, always is not None and all(it.flat for it in found))
        by_content = bool(self._kind.packs) or always is not None or key is None
        shapes = [
            output.shape(
                self._kind.output(place), request.origins, self._inputs, by_content=by_content
            )
            for place, output in enumerate(found)
        ]
        overrides = effects.record(result)
        if effects.marks:
            result.saw |= {request.node.signature}
        typed = ((self._kind.output(place), shape) for place, shape in enumerate(shapes))
        origins = origins_of(result, typed, request.origins, self._kind.packs, request.node.name)
        is_own = key is not None and always is None and self._has_one_product(found, effects)
        for place, origin in enumerate(origins):
            if not origin.is_data:
                origin = with_parts(origin, outputs[place], request, self.watch, is_own=is_own)
            outputs[place] = tag(outputs[place], (inner or {}).get(place, origin))
        if always is not None and all(output.flat for output in found):
            result.costs, result.unsaved = {}, frozenset()  # no later result can spare this work
        is_enough = self._context.takes_only_data(request.node.id, shapes)
        is_stored = self._store(key, result, found, row, always, is_data_enough=is_enough)
        if key is not None and result.flaw is None and (always is None or effects.replaces_code):
            watch = self.watch
            trace = Trace(
                reads=tuple(seen.reads),
                seconds=watch.seconds,
                shapes=tuple(shapes),
                needs=watch.needs,
                leaves=watch.leaves,
                disturbs=watch.disturbs,
                overrides=overrides,
                marks=effects.marks,
                spared=effects.spared,
                is_stored=is_stored,
                always_runs=always is not None,
            )
            self._keep_trace(Draft.of(request, key, result, trace), result)
        for listener in self.on_finish:
            listener()
        return result

    def _has_one_product(self, found: list[Output], effects: Effects) -> bool:
        """Whether it gave one live output, and put no object anywhere else."""
        has_left_some = effects.marks or effects.moved_a_pack or self.watch.own_state.has_memo
        return not has_left_some and sum(output.flat is None for output in found) == 1

    def _reason(self, code: str) -> Reason:
        return Reason(f"node.{code}", node=self.request.title)

    def _look(self) -> Drift:
        request, state, seconds = self.request, self._context.state, self.watch.seconds
        name = request.node.name
        if not request.packs and seconds < _TOO_QUICK_TO_SWITCH_SECONDS:
            return Drift({}, {}, {})
        takes_data = all(it.is_data for it in request.origins.values())
        is_put_off = takes_data and name in state.quiet_classes and seconds < _WORTH_A_TRACE_SECONDS
        drift = state.look(request.packs, at_host=bool(request.packs) and not is_put_off)
        if is_put_off:
            state.put_off(request.author(None))
        elif request.packs and not any(
            scope == HOST for scope, _ in (*drift.tokens, *state.overrides)
        ):
            state.quiet_classes.add(name)
        return drift

    def _take_effects(self) -> Effects:
        drift = self._look()
        self.watch.conclude(drift.packs)
        effects = Effects(self.request, self.watch, drift, self._inputs)
        state, memory = self.watch.own_state, self.watch.memory
        if effects.counts(state, memory.changed):
            self.impurity = self.impurity or self._reason("counts")
        memory.changed.update(state.plain)
        return effects

    def _why_it_always_runs(
        self, found: list[Output], effects: Effects, has_ui: bool
    ) -> str | None:
        seen, seconds = self.watch.seen, self.watch.seconds
        causes = {
            "output": self._kind.is_output,
            "preview": has_ui or self._kind.passes_through is not None,
            "writes_files": seen.wrote,
            "edits_workflow": seen.edited_workflow,
            "replaces_code": effects.replaces_code,
            "blocks": any(output.is_blocked for output in found),
        }
        is_plain = all(it.is_data for it in self.request.origins.values())
        if self._kind.packs and is_plain and all(output.flat for output in found):
            size = sum(output.flat.size for output in found if output.flat)
            least = _CHEAP_IMPORT_SECONDS if seen.imported else _CHEAP_SECONDS
            causes["cheap"] = seconds < least + size / BYTES_PER_SECOND
        return next((code for code, applies in causes.items() if applies), None)

    def _result(self, effects: Effects, goes_by_value: bool) -> tuple[Result, Key | None]:
        request, watch, seen = self.request, self.watch, self.watch.seen
        if seen.read_clock and watch.seconds < _CLOCK_SECONDS and not watch.is_loader:
            takes_models = not all(it.is_data for it in request.origins.values())
            if not takes_models or watch.seconds < _CHEAP_SECONDS:
                seen.hazards["clock"] = None
        hazard = next(iter(seen.hazards), None)
        impurity = self.impurity or (self._reason(hazard) if hazard else None)
        key = None if impurity else request.key_with(watch.needs)
        result = request.result(key, seen.reads, watch.seconds)
        result.impurity, result.flaw = impurity, self._flaw
        # What an expansion gives is as sure as the nodes that it made.
        is_doubtful = bool(hazard or (impurity and impurity.code != "node.expands"))
        # A value that goes by its content is what it is, however it came about.
        if effects.flaw and goes_by_value and not self._flaw:
            result.true_of = ""
        result.flaw = result.flaw or (None if goes_by_value else effects.flaw)
        if result.files and result.flaw is None:
            checked = result.files if watch.seconds >= _WORTH_A_TRACE_SECONDS else seen.reads
            changed = first_changed(checked, self._context.queued)
            if changed and goes_by_value:
                result.true_of = ""
            elif changed:
                result.flaw = Reason("file.outdated", file=changed)
        if is_doubtful and result.true_of is None:
            result.true_of = self._context.id
        return result, key

    def _store(
        self,
        key: Key | None,
        result: Result,
        found: list[Output],
        row: Row,
        always: str | None,
        *,
        is_data_enough: bool,
    ) -> bool:
        request, entries = self.request, self._context.services.entries
        if self._kind.is_ours and row.outcome != "running":  # an upscale stores its own pixels
            result.unsaved = frozenset()
            return False
        row.parts, row.build_seconds = shown_parts(key or request.key, result), self.watch.seconds
        row.obstacle = row.obstacle or request.veto
        kinds = (output.live_type for output in found if not is_data_enough)
        live = next(filter(None, kinds), None)
        flat = None if live else Flattened([list(it.values) if it.flat else [] for it in found])
        only_loads = not request.origins and any(it.kind == "input" for it in result.files)
        reason = result.flaw or result.impurity or (always and Reason(f"always.{always}"))
        if not reason and live:
            reason = Reason("value.live", type=live)
        elif not reason and flat and (only_loads or not is_worth_keeping(result, flat.size)):
            reason = Reason("value.cheap")
        if reason or flat is None or key is None:
            assert isinstance(reason, Reason)
            row.leave_out(reason, next((pack.name for pack in self._kind.packs), None))
            return False
        picture = next(
            (it.values[0] for at, it in enumerate(found) if self._is_image(at, it)), None
        )
        row.size, row.pixels = flat.size, shown_pixels(picture)
        self._context.state.catch_up()
        row.start_storing()
        write = entries.save(key, result, flat, picture)
        doubts, doubt = self._context.services.doubts, self._context.services.doubts.name(request)

        is_audit, title = request.node.id in self._context.audited, request.title

        def written(saved: Saved) -> None:
            if saved.audit is False:
                doubts.add(doubt)
                log(
                    f"{title} gave another result for the same inputs, and now always runs.",
                    WARNING,
                )
            row.take(saved if is_audit or saved.audit is False else replace(saved, audit=None))

        write.add_done_callback(lambda _: written(write.result()))
        if row.outcome != "ran":
            result.unsaved = frozenset()
        return row.outcome != "ran"

    def _is_image(self, place: int, output: Output) -> bool:
        return self._kind.output(place) == "IMAGE" and bool(output.values)

    def _keep_trace(self, draft: Draft, result: Result) -> None:
        """Traces of trivial nodes are written only once a node after them is worth skipping."""
        trace = draft.trace
        result.drafts = (draft,)
        result.is_new = not self.request.traces and not trace.always_runs
        matters = trace.is_stored or trace.reads or trace.overrides or trace.marks
        if matters or trace.uses_generators or trace.seconds >= _WORTH_A_TRACE_SECONDS:
            self._context.state.catch_up()
            self._context.services.entries.write_traces(draft, self._context.id)
