"""Counts, hits and notes, gathered in memory so that a request never waits to record them."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from .entries import Source, Subject
from .local import index

COUNTERS = (
    "lookups",
    "index_hits",
    "file_hits",
    "validated_hits",
    "misses",
    "writes",
    "write_failures",
    "stale_rebuilds",
    "corrupted",
    "index_rebuilds",
    "audited",
    "wrong_results",
    "evicted",
    "saved_seconds",
    "tiles_computed",
    "tiles_reused",
    "remote_hits",
    "remote_writes",
    "remote_failures",
)
DAY_COUNTER = "saved on %Y-%m-%d"
# While the index cannot be written, hits and notes pile up here, so their number is limited.
_MOST_KEYS = 10_000


class _Use(NamedTuple):
    hits: int
    when: float
    sources: tuple[Source, ...]


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._committing = threading.Lock()
        self._counts: defaultdict[str, float] = defaultdict(int)
        self._uses: dict[str, _Use] = {}
        self._notes: dict[str, object] = {}
        self._held_seconds = 0.0
        self._being_written: list[Tally] = []

    def __bool__(self) -> bool:
        return bool(self._counts or self._uses or self._notes)

    def count(self, **amounts: float) -> None:
        with self._lock:
            for name, amount in amounts.items():
                self._counts[name] += amount
                if not self._counts[name]:
                    del self._counts[name]

    def hold_saving(self, seconds: float) -> None:
        with self._lock:
            self._held_seconds += seconds

    def credit_savings(self, now: float) -> None:
        """A loss stays held, and is set against the next saving, so the total never falls."""
        with self._lock:
            saved, self._held_seconds = max(self._held_seconds, 0), min(self._held_seconds, 0)
        if saved:
            day = time.strftime(DAY_COUNTER, time.localtime(now))
            self.count(**{"saved_seconds": saved, day: saved})

    def hit(self, subject: Subject, when: float) -> None:
        key = subject.key.digest
        with self._lock:
            if len(self._uses) < _MOST_KEYS:
                earlier = self._uses.pop(key, _Use(0, when, ()))  # the latest hit must come last
                self._uses[key] = _Use(earlier.hits + 1, when, subject.sources)

    def note(self, key: str, value: object) -> None:
        with self._lock:
            if len(self._notes) < _MOST_KEYS or key in self._notes:
                self._notes[key] = value

    def unwritten_note(self, key: str) -> object:
        with self._lock:
            batches = (self, *reversed(self._being_written))
            return next((batch._notes[key] for batch in batches if key in batch._notes), None)

    def counts(self) -> dict[str, float]:
        with self._lock:
            return dict(self._counts)

    def totals(self, db: Connection) -> dict[str, float]:
        """The index's counters, with what has not reached them yet."""
        with self._committing:
            totals, unwritten = dict(db.execute("SELECT name, value FROM counters")), self.counts()
        return totals | {name: totals.get(name, 0) + unwritten[name] for name in unwritten}

    def commit(self, db: Connection) -> None:
        """Add the counts to the transaction and commit it, so that `totals` sees each once."""
        counts = self.counts()
        index.add_counts(db, counts)
        with self._committing:
            db.commit()
            self.count(**{name: -amount for name, amount in counts.items()})

    @contextlib.contextmanager
    def draining(self) -> Iterator["Tally"]:
        """Hand over the hits and the notes. The counts stay until they are committed."""
        batch = Tally()
        with self._lock:
            batch._uses, self._uses = self._uses, batch._uses
            batch._notes, self._notes = self._notes, batch._notes
            self._being_written.append(batch)
        try:
            yield batch
        finally:
            with self._lock:
                self._being_written.remove(batch)

    def write_uses(self, db: Connection, now: float) -> None:
        for key, use in self._uses.items():
            index.record_hits(db, key, *use)
        for key, value in self._notes.items():
            index.write_note(db, key, value, now)
