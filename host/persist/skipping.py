"""Skipping a node whose trace shows that it would do just what it did before."""

from ...cache_backend.entries import Subject
from ...cache_backend.keys import Key, digest
from ..watch.generators import unpack_state
from ..watch.reads import Answers
from .context import Context, Skipped
from .lineage import Debt, Mark, Name, Origin, Override, origins_of
from .request import Request
from .showing import shown_parts
from .traces import Draft, Trace


class Skipper:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._entries = context.services.entries
        self._generators = context.services.generators
        self._gathered: set[str] = set()

    def try_to_skip(self, request: Request) -> Skipped | None:
        if request.node.kind.passes_through in request.origins and request.veto is None:
            return self._pass_through(request)
        if not request.is_keyed or request.node.kind.is_output:
            return None
        if any(self._is_new(origin) for origin in request.origins.values()):
            return None
        self._gather(request)
        request.traces = self._entries.traces.find(request.key)
        if request.veto is not None or request.has_foreign_leftovers:
            return None
        for trace in request.traces:
            self._context.state.catch_up()
            reads = {read: read.ask(self._context.queued) for read in trace.reads}
            if (subject := self._verify(request, trace, reads)) is not None:
                return None if trace.always_runs else self._skip(request, trace, reads, subject)
        return None

    def _is_new(self, origin: Origin) -> bool:
        result = origin.result
        return result.is_new and result.prompt == self._context.id and not origin.by_content

    def _verify(self, request: Request, trace: Trace, reads: Answers) -> Subject | None:
        if trace.needs:
            states = self._generators.read()
            is_alike = all(digest(states.get(name, b"")) == it for name, it in trace.needs.items())
            if not (is_alike and trace.needs.keys() <= self._context.seeded):
                return None
        if any(request.files.get(read, answer) != answer for read, answer in reads.items()):
            return None
        if not {*trace.marks, *(n for it in trace.shapes for n in it.shares)} <= {*request.origins}:
            return None
        self._entries.wait_for_digests(reads, lambda: self._patience(request))
        subject = self._entries.subject(request.key_with(trace.needs), request.files | reads)
        return subject if subject and subject.key.digest == trace.entry else None

    def _skip(self, request: Request, trace: Trace, reads: Answers, subject: Subject) -> Skipped:
        context, kind, key = self._context, request.node.kind, request.key_with(trace.needs)
        result = request.result(key, reads, trace.seconds)
        is_stored = trace.is_stored and context.takes_only_data(request.node.id, trace.shapes)
        result.unsaved = frozenset() if is_stored else result.unsaved
        draft = Draft.of(request, key, result, trace)
        draft.is_written, result.drafts = True, (draft,)
        typed = ((kind.output(place), shape) for place, shape in enumerate(trace.shapes))
        origins = origins_of(result, typed, request.origins, kind.packs, request.node.name)
        skipped = self._skipped(request, origins)
        skipped.trace, skipped.subject, skipped.key = trace, subject, key.digest
        skipped.traces, skipped.parts = request.traces, shown_parts(key, result)
        skipped.is_stored = is_stored
        if trace.marks or trace.overrides:
            author = request.author(key.digest)
            mark = Mark(author)
            result.saw |= {author.signature}
            marked = {guard.name for name in trace.marks for guard in request.origins[name].guards}
            skipped.marks = dict.fromkeys(marked.difference(trace.spared), mark)
            skipped.overrides = {
                n: Override(it, author) if it else None for n, it in trace.overrides.items()
            }
            places: list[str | Name] = [
                *skipped.marks,
                *(name for name, it in trace.overrides.items() if it),
            ]
            result.debts |= {Debt(author.signature, request.node.id, place) for place in places}
            skipped.origins = [origin.made_after(mark) for origin in origins]
        if trace.uses_generators:
            skipped.generators = self._generators.read(), frozenset(context.seeded)
        return skipped

    def take_effect(self, skipped: Skipped) -> None:
        """Leave the generators as the node would have."""
        if (trace := skipped.trace) is not None and trace.uses_generators:
            self._generators.write({name: unpack_state(it) for name, it in trace.leaves.items()})
            self._context.seeded -= set(trace.disturbs)
            self._context.seeded |= trace.leaves.keys()

    def _pass_through(self, request: Request) -> Skipped:
        """Its report is known only if it runs, which it does as soon as a node asks for that."""
        report = request.result(None, {}, 0)
        value = request.origins[str(request.node.kind.passes_through)]
        return self._skipped(request, [value, Origin(report, None, True)])

    def _skipped(self, request: Request, origins: list[Origin]) -> Skipped:
        sources = [request.node.links[name][0] for name in request.origins]
        return Skipped(self._context.turn_of(request.node.id), sources, origins)

    def _patience(self, request: Request) -> float:
        """Half of what the traces of the nodes from here on say that they took."""
        found = (self._entries.traces.find(key) for key in self._foresee(request))
        return sum(traces[0].seconds for traces in found if traces) / 2

    def _gather(self, request: Request) -> None:
        """One round trip to the remote, for every node whose key can be foreseen by now."""
        if self._entries.store.remote is not None and request.key.digest not in self._gathered:
            keys = [key for key in self._foresee(request) if key.digest not in self._gathered]
            self._gathered.update(key.digest for key in keys)
            self._entries.traces.gather(keys)

    def _foresee(self, request: Request) -> list[Key]:
        """The keys of the nodes still to come, if none of them holds a surprise."""
        context, keys = self._context, {request.node.id: request.key}
        for node in context.graph.in_order(context.record.outputs):
            if node.id in keys or node.kind.is_output or context.origins(node.id) is not None:
                continue
            links = {}
            for name, (source, place) in node.links.items():
                if (origins := context.origins(source)) is not None:
                    links[f"link {name}"] = origins[place].link if place < len(origins) else None
                else:
                    links[f"link {name}"] = (
                        source in keys and f"{keys[source].digest}:{place}"
                    ) or None
            if all(links.values()):
                parts = {**context.environment_parts(node.kind.packs), **node.parts, **links}
                keys[node.id] = Key("node", parts)  # type: ignore[arg-type]
        return list(keys.values())
