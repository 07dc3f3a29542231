"""What happened to a job, and the one line that says so."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ...cache_backend.reasons import Reason
from ...cache_backend.store import Hit, Miss
from ...cache_backend.units import format_seconds
from ...cache_backend.writer import Write


@dataclass(frozen=True)
class Outcome:
    key: str | None
    seconds: float
    saved_seconds: float = 0
    miss: Miss | None = None  # None for a hit
    tiles: int = 0
    tiles_reused: int = 0
    remarks: tuple[Reason, ...] = ()
    write: Future[Write] | None = None
    size: int = 0  # in the store

    @classmethod
    def of_hit(cls, key: str, hit: Hit[Any]) -> "Outcome":
        return cls(key, hit.seconds, hit.saved_seconds, size=hit.manifest.size)

    @property
    def state(self) -> str:
        """One of `runs.STATES`. Waits for the write to end."""
        if self.miss is None or self.write is None:
            return "restored"
        if self.write.result().declined is not None:
            return "ran"
        if self.write.result().failure is not None:
            return "failed"
        return "invalidated" if self.miss.changes else "stored"

    def line(self) -> str:
        """Waits for the write to end."""
        took = format_seconds(self.seconds)
        if self.miss is None or self.write is None:
            facts = [f"read in {took}", f"saved {format_seconds(max(self.saved_seconds, 0))}"]
            return f"HIT → READ: {', '.join([*facts, *map(str, self.remarks)])}"
        write = self.write.result()
        state, stored = "MISS → WRITE", f"written in {format_seconds(write.seconds)}"
        if write.failure is not None:
            state, stored = "MISS → WRITE_FAILED", f"delivered but not stored ({write.failure})"
        elif write.declined is not None:
            state, stored = "MISS", f"not stored ({write.declined})"
        facts = [
            f"{self.tiles_reused} of {self.tiles} tiles reused" if self.tiles_reused else "",
            f"built in {took}",
            stored,
            "the stored copy was damaged" if self.miss.damaged else "",
            *map(str, self.remarks),
        ]
        changes = "".join(f"; INVALIDATE: {change}" for change in self.miss.changes)
        return f"{state}: {', '.join(filter(None, facts))}{changes}"


def printable(line: str, encoding: str | None) -> str:
    """The line as a stream in this encoding can take it. Windows' code pages have no arrow."""
    encoding = encoding or "utf-8"
    if not "→".encode(encoding, "ignore"):
        line = line.replace("→", "->")
    return line.encode(encoding, "backslashreplace").decode(encoding)
