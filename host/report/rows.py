"""The record of one prompt: what happened to each node, and why, in plain words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...cache_backend.entries import Change
from ...cache_backend.keys import differing_parts
from ...cache_backend.reasons import Reason
from ...cache_backend.runs import Run
from ...cache_backend.units import format_seconds
from ...cache_backend.writer import Write

# The page adds this input to run a node again. The host's key takes it in, and Encore's does not.
RERUN = "encore_rerun"

_MOST_COMPARED = 16
_OF_THE_RUN = ("id", "state", "saved_seconds", "pack")
_OF_THE_VALUE = ("key", "parts", "size", "build_seconds")


@dataclass(frozen=True)
class Saved:
    key: str | None
    write: Write
    changes: tuple[Change, ...] = ()
    audit: bool | None = None  # whether the stored result was right, if it was compared


@dataclass
class Row:
    id: str
    name: str
    state: str = "skipped"
    fate: str = "no output needed it, or a later result was restored"
    key: str | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)  # the node behind each link
    build_seconds: float = 0
    saved_seconds: float = 0
    size: int = 0
    pack: str | None = None  # trusting it might have saved the build time
    obstacle: Reason | None = None  # why a stored result could not be used
    final: bool = False  # `fate` is the whole story

    def hold(self) -> None:
        if self.state == "skipped":
            self.state, self.fate = "held", "held in memory by ComfyUI"

    def restore(self, saved_seconds: float) -> None:
        self.state, self.saved_seconds = "restored", saved_seconds
        self.fate = f"restored, saved {format_seconds(max(saved_seconds, 0))}"

    def start_storing(self) -> None:
        self.state, self.fate = "stored", "being stored"

    def fail(self) -> None:
        self.state, self.fate, self.final = "ran", "it failed, or was cancelled", True

    def leave_out(self, reason: Reason, pack: str | None = None) -> None:
        self.state, self.fate, self.pack = "ran", f"not stored because {reason}", pack or self.pack

    def take(self, saved: Saved) -> None:
        self.key, write = saved.key, saved.write
        if write.declined is not None:
            self.leave_out(Reason("text", text=write.declined))
        elif write.failure is not None:
            self.state, self.fate = "failed", f"could not be stored: {write.failure}"
        else:
            self.state = "invalidated" if saved.changes else "stored"
            self.fate = "; ".join(["stored", *map(str, saved.changes)])
        if saved.audit is not None:
            self.obstacle = Reason("audit.right" if saved.audit else "audit.wrong")


def describe(rows: Iterable[Row], earlier: list[Run]) -> list[dict[str, Any]]:
    """The rows must come in the order that they ran, so that a cause precedes its effects."""
    by_class: dict[str, list[dict[str, Any]]] = {}
    by_id: dict[tuple[str, str], dict[str, Any]] = {}
    for run in earlier:
        for node in run["nodes"]:
            if node["parts"]:
                by_class.setdefault(node["class"], []).append(node)
                by_id.setdefault((node["id"], node["class"]), node)
    causes: dict[str, str] = {}
    described = []
    for row in rows:
        reason, differs = row.fate, list[str]()
        same = by_id.get((row.id, row.name))
        if row.parts and row.state != "restored":
            rivals = [same] if same else by_class.get(row.name, [])[:_MOST_COMPARED]
            found = (differing_parts(rival["parts"], row.parts) for rival in rivals)
            differs = min(found, key=len, default=[])
            if cause := _cause(row, differs, causes):
                causes[row.id] = cause
            why = row.obstacle or cause or ("ComfyUI no longer held it" if rivals else "it is new")
            reason = row.fate if row.final else f"ran because {why}; {row.fate}"
        shown = {name: getattr(row, name) for name in (*_OF_THE_RUN, *_OF_THE_VALUE)}
        if row.state == "held" and same:
            shown |= {name: same[name] for name in _OF_THE_VALUE}
        titles = [_title(name) for name in differs]
        described.append({**shown, "class": row.name, "reason": reason, "differs": titles})
    return described


def _cause(row: Row, differs: list[str], causes: Mapping[str, str]) -> str | None:
    own = [_title(name) for name in differs if not name.startswith("link ")]
    if own:
        return f"{' and '.join(own[:3])}{' and more' if len(own) > 3 else ''} changed"
    inherited = (causes[source] for source in row.sources.values() if source in causes)
    return next(inherited, f"its input {_title(differs[0])} changed" if differs else None)


def _title(part: str) -> str:
    kind, _, name = part.partition(" ")
    return {"input": f"`{name}`", "link": f"`{name}`", "file": name}.get(kind, part)
