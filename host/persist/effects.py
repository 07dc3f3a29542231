"""What a run changed besides its outputs, and whether what earlier runs left was harmless to it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ...cache_backend.keys import digest_json
from ...cache_backend.reasons import Reason
from ..watch.host_state import SWITCH
from ..watch.objects import Changes
from ..watch.pack_state import Difference
from .lineage import HOST, Author, Debt, Guard, Mark, Name, Result
from .marking import Marking
from .request import Request
from .state import Drift
from .watching import Watch


class Effects:
    """A node may run again on what it left last time, if it leaves just the same again."""

    def __init__(
        self, request: Request, watch: Watch, drift: Drift, inputs: Mapping[str, Sequence[Any]]
    ) -> None:
        self.flaw: Reason | None = None
        self._request, self._drift, self._inputs = request, drift, inputs
        self._reads = watch.seen.reads
        self.moved_a_pack = any(it.plain or it.has_memo for it in drift.packs.values())
        self._marking = Marking(request, watch, moved_a_pack=self.moved_a_pack)
        self._spoiled_marks: list[Mark] = []
        self._spoiled_names: dict[Name, bool] = {}
        self._marked = {place for place, it in self._marking.changes.items() if it.changed}
        self._renewed: list[Name] = []
        self._judge_marks()
        self._judge_overrides()

    @property
    def marks(self) -> tuple[str, ...]:
        return tuple(sorted({input for input, _ in self._marked}))

    @property
    def spared(self) -> tuple[str, ...]:
        """The names of the guards of marked inputs that got no mark."""
        guards = (guard for input in self.marks for guard in self._request.origins[input].guards)
        return tuple(sorted({it.name for it in guards} - {it.name for _, it in self._marked}))

    @property
    def replaces_code(self) -> bool:
        """Any later node could notice that, even in another prompt, so it is never skipped."""
        names = (*self._drift.tokens, *self._renewed)
        return any(scope == HOST and not name.startswith(SWITCH) for scope, name in names)

    def counts(self, difference: Difference, earlier: set[str]) -> bool:
        """Whether the node's instance has a counter, given the attributes that earlier runs set."""
        return any(
            self._is_counted(*difference.plain[it]) for it in earlier & difference.plain.keys()
        )

    def record(self, result: Result | None) -> dict[Name, str | None]:
        """Put the marks on the inputs, and the overrides in the state. Returns the overrides.

        There is no result if the run has failed.
        """
        request, state = self._request, self._request.context.state
        if not (self._marked or self._drift.tokens or self._renewed):
            return {}
        key, impurity = (result.key, result.impurity) if result else (None, None)
        author = request.author(key, self._files, impurity)
        for input, guard in self._marked:
            self._mark(guard, self._changes_to(input, guard), author, has_failed=result is None)
            if result is not None and guard in self._marking.worn:
                # It falls due if the guider or the patch is made again.
                result.debts |= {Debt(author.signature, request.node.id, guard.name)}
        renewed = {name: (it := state.overrides[name].token, it) for name in self._renewed}
        self._drift.tokens = renewed | self._drift.tokens
        state.record(self._drift, author, self._spoiled_names)
        now = {name: state.overrides.get(name) for name in self._drift.tokens}
        return {name: None if it is None else it.token for name, it in now.items()}

    def _changes_to(self, input: str, guard: Guard) -> Changes:
        return self._marking.changes.get((input, guard), Changes())

    def _mark(self, guard: Guard, changes: Changes, author: Author, *, has_failed: bool) -> None:
        self._request.context.marked.setdefault(guard.name, set()).add(author.signature)
        old = guard.marks.get(author.signature)
        paths = frozenset(changes.changed).union(old.paths if old else ())
        accumulates = changes.accumulates or bool(old and old.accumulates)
        was_spoiled = old is not None and (old.is_spoiled or old in self._spoiled_marks)
        # A run that was cut off leaves a patch in the middle of its work, momentum and all.
        is_spoiled = was_spoiled or (has_failed and bool(changes.changed))
        guard.marks[author.signature] = Mark(author, paths, accumulates, is_spoiled)
        guard.markers.add((author.signature, self._request.node.id))
        guard.is_worn |= guard in self._marking.worn

    def _judge_marks(self) -> None:
        for input, guard, mark in self._request.leftover_marks:
            changes = self._changes_to(input, guard)
            if self._is_own(mark.author):
                self._marked.add((input, guard))
                if all(self._marking.is_setting(input, it) for it in changes.changed.values()):
                    continue
                self._spoiled_marks.append(mark)
            elif mark.paths <= changes.rewritten and not changes.accumulates:
                self._marked.add((input, guard))
                guard.marks.pop(mark.author.signature, None)  # it has replaced all of that
                continue
            self.flaw = self.flaw or mark.blame()

    def _judge_overrides(self) -> None:
        for name, override in self._request.leftover_overrides.items():
            assert override.author is not None
            is_own = self._is_own(override.author)
            if name not in self._drift.tokens:
                self._renewed += [name] * (is_own and name in self._request.context.state.overrides)
                is_harmless = is_own
            elif name in self._drift.values:
                is_harmless = not self._is_counted(*self._drift.values[name])
            else:
                is_harmless = name[1].startswith(SWITCH)
            if not is_harmless:
                self._spoiled_names[name] = True
                code = "node.changed_host" if name[0] == HOST else "node.changed_pack"
                self.flaw = self.flaw or Reason(code, node=override.author.title, name=name[1])

    def _is_own(self, author: Author) -> bool:
        return (author.signature, author.reads) == (self._request.node.signature, self._files)

    @cached_property
    def _files(self) -> str:
        found = (pair for pair in self._reads.items() if pair[0].kind != "workflow")
        return digest_json(sorted(found))

    def _is_counted(self, old: object, new: object) -> bool:
        """Whether the new value looks made from the old one, and not from the node's inputs."""
        if type(old) is tuple and type(new) is tuple:
            return len(new) != len(old)
        if type(new) is bool or type(new) is int or (type(new) is float and abs(new) < 1e4):
            return new not in self._numbers
        return False

    @cached_property
    def _numbers(self) -> set[object]:
        values = (value for values in self._inputs.values() for value in values)
        return {value for value in values if type(value) in (bool, int, float)}
