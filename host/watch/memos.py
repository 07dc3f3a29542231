"""A node that keeps a file's content in memory depends on that file without reading it again."""

import weakref
from collections import defaultdict
from dataclasses import dataclass, field

from .owners import Pack
from .pack_state import Difference, Token, compare, tokens_of
from .reads import Answers
from .tracer import Observation

_NEVER_KEPT = ("listing", "workflow")


@dataclass
class InstanceMemory:
    reads: Answers = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)  # attributes that earlier runs have set
    tokens: dict[str, Token] = field(default_factory=dict)

    def difference(self, instance: object) -> Difference:
        """Since the last call."""
        old, self.tokens = self.tokens, {}
        tokens_of(getattr(instance, "__dict__", {}), "self", self.tokens)
        return compare(old, self.tokens)


class Memos:
    """The reads of the runs in which a node's instance, or its pack, put something aside."""

    def __init__(self) -> None:
        self.of_packs: defaultdict[Pack, Answers] = defaultdict(dict)
        self._of_instances = weakref.WeakKeyDictionary[object, InstanceMemory]()

    def of_instance(self, instance: object) -> InstanceMemory:
        return self._of_instances.setdefault(instance, InstanceMemory())


def inherit(seen: Observation, memo: Answers, *, only_named: bool) -> None:
    """Add the earlier reads, with their earlier answers, unless the file was really opened again.

    The host's own loaders name the file at every run, so for them the others are left out.
    """
    for read, old in memo.items():
        now = seen.reads.get(read)
        if now is not None and all(state.path in seen.opened for state in now.files):
            memo[read] = now
        elif now is not None or not only_named:
            seen.reads[read] = old


def keep(seen: Observation, memo: Answers) -> None:
    memo.update({read: it for read, it in seen.reads.items() if read.kind not in _NEVER_KEPT})
