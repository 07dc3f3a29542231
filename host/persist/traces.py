"""Traces: what a run of a node depended on and left behind, kept as notes beside the results."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...cache_backend.keys import Key
from ...cache_backend.notes import Notes
from ..watch.reads import Answers, Read
from .lineage import HOST, Name, Result, Shape
from .request import Request

_MOST_VARIANTS = 4


@dataclass(frozen=True)
class Trace:
    """If the reads still lead to `entry`, the node would do again what is noted here."""

    reads: tuple[Read, ...]
    seconds: float
    shapes: tuple[Shape, ...]
    needs: dict[str, str]  # the digest of each generator that it drew from without seeding
    leaves: dict[str, str]  # the packed state in which it left a generator
    disturbs: tuple[str, ...]  # generators that a loader drew from, for weights that it overwrote
    overrides: dict[Name, str | None]  # None: it put the value from start-up back
    marks: tuple[str, ...]  # the inputs that it changed in place
    is_stored: bool
    always_runs: bool
    spared: tuple[str, ...] = ()  # the guards of those inputs that the changes did not concern
    entry: str = ""

    @property
    def uses_generators(self) -> bool:
        return bool(self.needs or self.leaves or self.disturbs)

    @property
    def changes_the_host(self) -> bool:
        return any(scope == HOST for scope, _ in self.overrides)

    def to_json(self) -> dict[str, Any]:
        shapes = [[it.is_data, it.content, it.shares] for it in self.shapes]
        overrides = [[*name, token] for name, token in self.overrides.items()]
        return {**vars(self), "shapes": shapes, "overrides": overrides}

    @classmethod
    def from_json(cls, data: Any) -> "Trace":
        """Raises TypeError, ValueError or LookupError if Encore did not write the data."""
        seconds = float(data["seconds"])
        if not 0 <= seconds < 1e7:
            raise ValueError(seconds)
        return cls(
            tuple(Read(*map(str, read)) for read in data["reads"]),
            seconds,
            tuple(Shape(bool(a), b and str(b), tuple(map(str, c))) for a, b, c in data["shapes"]),
            {str(name): str(state) for name, state in dict(data["needs"]).items()},
            {str(name): str(state) for name, state in dict(data["leaves"]).items()},
            tuple(map(str, data["disturbs"])),
            {(str(scope), str(name)): it and str(it) for scope, name, it in data["overrides"]},
            tuple(map(str, data["marks"])),
            bool(data["is_stored"]),
            bool(data["always_runs"]),
            tuple(map(str, data.get("spared", ()))),
            str(data["entry"]),
        )


@dataclass(eq=False)
class Draft:
    """A trace, with all that it takes to write it. Its files' digests may not be known yet."""

    request: Key  # what was known before the node ran; the note goes by this
    key: Key  # with the generators that it turned out to need
    files: Answers
    trace: Trace
    older: Sequence[Trace]
    before: tuple["Draft", ...] = field(repr=False)  # those of the nodes that gave its inputs
    is_written: bool = False
    checked_in: str = ""  # the last prompt that has made sure of it

    @classmethod
    def of(cls, request: Request, key: Key, result: Result, trace: Trace) -> "Draft":
        return cls(request.key, key, result.files, trace, request.traces or (), result.drafts)


class Traces:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    def find(self, request: Key) -> list[Trace]:
        """Newest first. There are several when a file has had several contents."""
        return _parse(self._notes.recall(_note(request)))

    def has(self, request: Key) -> bool:
        return self._notes.recall(_note(request)) is not None

    def gather(self, requests: Sequence[Key]) -> None:
        """Ask the remote about all of these at once."""

        def is_sound(note: object) -> bool:
            found = _parse(note)
            return bool(found) and all(map(_is_portable, found))

        self._notes.gather([_note(request) for request in requests], is_sound)

    def write(self, draft: Draft, entry: str) -> None:
        trace = dataclasses.replace(draft.trace, entry=entry)
        kept = [trace, *(old for old in draft.older if old.entry != entry)][:_MOST_VARIANTS]
        shared = all(map(_is_portable, kept)) and all(read.is_portable for read in draft.files)
        self._notes.remember(_note(draft.request), [it.to_json() for it in kept], shared=shared)


def _note(request: Key) -> str:
    return f"traces {request.digest}"


def _parse(note: Any) -> list[Trace]:
    try:
        return [Trace.from_json(data) for data in note or ()]
    except (TypeError, ValueError, LookupError):
        return []


def _is_portable(trace: Trace) -> bool:
    return all(read.is_portable for read in trace.reads)
