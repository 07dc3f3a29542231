"""What each value in the host's cache was really made from, and whether it is still that value."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .codec import Flattened, LiveValueError
from .reads import Answers

# Hashing more than this would cost the job more than a hit is likely to save.
_MOST_HASHED_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Flaw:
    """Why nothing may be stored. If a pack is to blame, the user can choose to trust it."""

    reason: str
    pack: str | None = None


@dataclass(frozen=True)
class Origin:
    key: str | None  # None: the value is known by its content alone
    files: Answers = field(default_factory=dict)  # all that its lineage read
    costs: Mapping[str, float] = field(default_factory=dict)  # seconds by node, to the roots
    unsaved: frozenset[str] = frozenset()  # those of the nodes that no stored value stands for
    prompt: str | None = None  # if an impure node is in its lineage, the prompt it is true of
    flaw: Flaw | None = None
    pack: str | None = None  # whose code it may carry, if it is live
    era: int = 0

    def of_slot(self, place: int) -> "Origin":
        return self if self.key is None else replace(self, key=f"{self.key}:{place}")


class Guard:
    """Shared by all values that may share memory."""

    def __init__(self) -> None:
        self.flaw: Flaw | None = None
        self.watched: list[Watch] = []

    def check(self) -> Flaw | None:
        return self.flaw or next(filter(None, (watch.check() for watch in self.watched)), None)


class Slot(list[Any]):
    """One output of a node, as the host keeps it. The record lives exactly as long as the value."""

    origin = Origin(None)
    guards: frozenset[Guard] = frozenset()
    watch: "Watch | None" = None

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)  # a copy is only a list


def tag(values: list[Any], origin: Origin, guards: frozenset[Guard]) -> Slot:
    slot = Slot(values)
    slot.origin, slot.guards = origin, guards
    return slot


def content_digest(values: Any) -> str:
    """Raises LiveValueError if the content cannot be told, or not cheaply."""
    flat = Flattened(list(values))
    if flat.size > _MOST_HASHED_BYTES:
        raise LiveValueError("a value too large to check")
    return flat.digest()


class Watch:
    """A value that untrusted code was handed, with its digest from before."""

    def __init__(self, slot: Slot, pack: str) -> None:
        self.guards = slot.guards
        self._slot = weakref.ref(slot)
        self._pack = pack
        self._flaw: Flaw | None = None
        try:
            self._digest = content_digest(slot)
        except LiveValueError:
            self._flaw = Flaw(f"{pack} was handed a value that it may have changed", pack)

    def check(self) -> Flaw | None:
        if self._flaw is None and not self._is_unchanged():
            self._flaw = Flaw(f"{self._pack} changed a value that it was handed", self._pack)
        return self._flaw

    def open(self) -> None:
        for guard in self.guards:
            if self not in guard.watched:
                guard.watched.append(self)

    def settle(self) -> None:
        """At the end of a prompt, while the value is still there to be checked."""
        flaw = self.check()
        for guard in self.guards:
            guard.flaw = guard.flaw or flaw
            guard.watched = [watch for watch in guard.watched if watch is not self]

    def _is_unchanged(self) -> bool:
        try:
            return (slot := self._slot()) is not None and content_digest(slot) == self._digest
        except LiveValueError:
            return False


def flaw_in(slot: Slot) -> Flaw | None:
    """Whether the value may have been changed. Code that saw it once may have kept hold of it."""
    for guard in slot.guards:
        if (guard.flaw or guard.watched) and (flaw := guard.check()):
            return flaw
    if slot.watch is not None and not any(slot.watch in guard.watched for guard in slot.guards):
        return slot.watch.check()
    return None
