"""A node whose turn has come: the key that follows from its inputs, or why there is none."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from ...cache_backend.keys import Key, digest_json
from ...cache_backend.reasons import Reason
from ..watch.host_state import SWITCH
from .graph import Node
from .lineage import HOST, Author, Debt, Guard, Mark, Name, Origin, Override, Result

if TYPE_CHECKING:
    from ..watch.reads import Answers
    from .context import Context
    from .traces import Trace

_WITHOUT_PIXELS = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")


class Request:
    """The same code keys a node that will run and one that may be skipped, so the two agree."""

    def __init__(self, context: Context, node: Node, origins: Mapping[str, Origin]) -> None:
        self.context, self.node, self.origins = context, node, origins
        self.packs = node.kind.packs.union(*(origin.packs for origin in origins.values()))
        self.parts = {**context.environment_parts(node.kind.packs), **node.parts}
        self.impurity: Reason | None = None  # why its result has no key
        self.flaw: Reason | None = None  # why nothing made from its result may be kept either
        self.veto: Reason | None = None  # why it must run, though its result may be stored
        self.files: Answers = {}
        self.behind: Answers = {}
        self.traces: list[Trace] | None = None  # None until they have been looked up
        self.needed_first: set[str] = set()  # skipped nodes whose changes it could notice
        # What earlier runs of its class left. Only its own run can show these to be harmless.
        self.leftover_marks: list[tuple[str, Guard, Mark]] = []
        self.leftover_overrides: dict[Name, Override] = {}
        self._met: set[str] = set()
        self._take_inputs()
        self._take_marks()
        self._take_overrides()

    @cached_property
    def title(self) -> str:
        return self.context.title(self.node.id)

    @cached_property
    def key(self) -> Key:
        return Key("node", self.parts)

    @property
    def is_keyed(self) -> bool:
        return self.impurity is None and self.flaw is None

    @property
    def has_foreign_leftovers(self) -> bool:
        """Whether another setting of this class left something that could change the result."""
        authors = [it.author for it in self.leftover_overrides.values()]
        authors += [mark.author for _, _, mark in self.leftover_marks]
        return any(author and author.signature != self.node.signature for author in authors)

    def key_with(self, needs: Mapping[str, str]) -> Key:
        """The key of the result, once it is known which generators the node draws from."""
        drawn = {"random numbers": digest_json(dict(needs))}
        return Key("node", self.parts | drawn) if needs else self.key

    def author(self, key: str | None, reads: str = "", impurity: Reason | None = None) -> Author:
        node = self.node
        return Author(self.title, node.name, node.signature, key, reads, self.context.id, impurity)

    def result(self, key: Key | None, reads: Answers, seconds: float) -> Result:
        """What it inherits from its inputs, with its own reads and cost."""
        inputs = {origin.result for origin in self.origins.values()}
        result = Result(
            self.node.id, self.context.id, self.context.epoch, key.digest if key else None
        )
        result.files, result.behind = self.files | reads, self.behind
        own = {result.key or f"#{self.node.id}": seconds} if seconds >= 0.001 else {}
        result.costs = {name: cost for it in inputs for name, cost in it.costs.items()} | own
        result.unsaved = frozenset(own).union(*(it.unsaved for it in inputs))
        result.drafts = tuple({d: None for it in inputs for d in it.drafts})
        given = [it.guards for it in self.origins.values() if it.type not in _WITHOUT_PIXELS]
        result.handed = frozenset().union(*given, *(it.handed for it in inputs))
        result.saw = frozenset(self._met).union(*(it.saw for it in inputs))
        result.debts = frozenset().union(*(it.debts for it in inputs))
        if limits := {it.true_of for it in inputs} - {None}:
            result.true_of = self.context.id if limits == {self.context.id} else ""
        return result

    def misses(self, debt: Debt) -> bool:
        """Whether this node could notice the change, and no node of this prompt stands for it."""
        context, id, place = self.context, self.node.id, debt.place
        if isinstance(place, tuple):
            is_noticed = context.state.concerns(place, self.packs) and self._could_notice(place)
            return is_noticed and place not in context.overrides(id)
        guards = (guard for origin in self.origins.values() for guard in origin.guards)
        is_due = context.has_debtor(debt) and debt.node not in context.turns
        return any(
            is_due
            or all(it.author.signature != debt.signature for it, _ in context.marks_on(guard, id))
            for guard in guards
            if guard.name == place and (debt.signature, debt.node) not in guard.markers
        )

    def _take_inputs(self) -> None:
        context, node = self.context, self.node
        hazard = "always_run" if context.always_runs(node) else node.hazard
        if hazard is None and context.services.doubts.name(self) in context.services.doubts:
            hazard = "differed"
        if hazard is not None:
            self.impurity = Reason(f"node.{hazard}", node=self.title)
        if node.kind.is_ours and node.literals.get("cache", "use") != "use":
            self.flaw = Reason("node.cache_off", node=self.title)
        for name, origin in self.origins.items():
            result = origin.result
            self.flaw = self.flaw or context.flaw_in(origin)
            self.veto = self.veto or context.veto_on(origin, node.links.get(name))
            if origin.link is None:
                self.impurity = self.impurity or result.impurity
            elif not context.always_run.isdisjoint(origin.makers):
                maker = context.title(result.node)
                self.impurity = self.impurity or Reason("node.always_run", node=maker)
            self.parts[f"link {name}"] = origin.link or ""
            self.behind |= result.behind
            if origin.by_content:
                self.behind |= result.files
            elif result.files:
                self._join(result.files)

    def _join(self, files: Answers) -> None:
        for read, answer in files.items():
            if self.files.setdefault(read, answer) != answer:
                self.flaw = self.flaw or Reason("file.outdated", file=read.title(answer))

    def _take_marks(self) -> None:
        """A change that a node of this prompt made goes into the key. A fresh host has no other."""
        authors = set()
        for name, origin in self.origins.items():
            for guard in origin.guards:
                for mark, skipped in self.context.marks_on(guard, self.node.id):
                    self._met.add(mark.author.signature)
                    if mark in origin.older_marks:
                        continue
                    if self.is_explained(mark.author) and not mark.is_spoiled:
                        authors.add(mark.author.key)
                        self.needed_first.update(skipped)
                    elif not origin.is_data and self._may_be_harmless(mark):
                        self.leftover_marks.append((name, guard, mark))
                    elif origin.is_data or not self._only_hands_on_to(mark):
                        self._blame(mark.author, mark.blame())
        if authors:
            self.parts["changes to inputs"] = digest_json(sorted(map(str, authors)))

    def _take_overrides(self) -> None:
        for name, (override, skipped) in self.context.overrides(self.node.id).items():
            if not self.context.state.concerns(name, self.packs):
                continue
            if self._could_notice(name):
                self.needed_first.update(skipped)
            if override is None:
                continue
            author = override.author
            if author is None or (self.is_explained(author) and not override.is_spoiled):
                self.parts[f"state {name[1].removeprefix(SWITCH)}"] = override.token
            elif author.name == self.node.name and not override.is_spoiled:
                self.leftover_overrides[name] = override
            else:
                code = "node.changed_host" if name[0] == HOST else "node.changed_pack"
                self._blame(author, Reason(code, node=author.title, name=name[1]))

    def _blame(self, author: Author, earlier_run: Reason) -> None:
        """A change made in this prompt would go into the key, if its node had one."""
        impurity = author.impurity if author.prompt == self.context.id else None
        self.flaw = self.flaw or impurity or earlier_run

    def is_explained(self, author: Author) -> bool:
        """Whether a fresh host would have run the author before this node."""
        return author.key is not None and self.context.has_had(author.key, self.node.id)

    def _may_be_harmless(self, mark: Mark) -> bool:
        if mark.is_spoiled or mark.author.name != self.node.name:
            return False
        return mark.author.signature == self.node.signature or not mark.accumulates

    def _only_hands_on_to(self, mark: Mark) -> bool:
        """A node that only patches a model passes the marks on, and their author judges them."""
        if mark.is_spoiled or not set(self.node.kind.outputs) <= {"MODEL", "CLIP", "GUIDER"}:
            return False
        graph = self.node.graph
        later = graph.descendants(self.node.id)
        return any(graph[id].signature == mark.author.signature for id in later)

    def _could_notice(self, name: Name) -> bool:
        """A switch changes only arithmetic, which saving a picture or joining texts does not do."""
        if not name[1].startswith(SWITCH) or not all(it.is_data for it in self.origins.values()):
            return True
        kind = self.node.kind
        return not kind.is_output and any(it not in _WITHOUT_PIXELS for it in kind.outputs)
