"""Which entries go, and in what order."""

from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection

from ..settings import Settings
from . import index


@dataclass(frozen=True)
class Budget:
    size: float
    entries: float
    expired_before: float

    @classmethod
    def of(cls, settings: Settings, now: float) -> "Budget":
        return cls(settings.max_size, settings.max_entries, now - settings.ttl)

    def is_exceeded(self, db: Connection) -> bool:
        entries, size = index.totals(db)
        return entries > self.entries or size > self.size


@dataclass(frozen=True)
class Eviction:
    key: str
    label: str
    reason: str
    freed: list[str]


def evict(
    db: Connection, budget: Budget, *, spare: int = 0, expired: bool = False, stale: bool = False
) -> Iterator[Eviction]:
    """Remove entries, one for each step of the iterator, until the budget holds.

    The order is: expired, stale, large and never hit, the rest; within each, the least recently
    used. `expired` and `stale` remove those kinds even where there is room. Pinned entries and the
    entry `spare` stay. The caller deletes the files of the freed blobs.
    """
    queues = (
        ("expired", expired, "entries_by_use WHERE used < :limit AND NOT pinned ORDER BY used"),
        ("stale", stale, "entries_by_rank WHERE rank = 0 ORDER BY used"),
        ("over budget", False, "entries_by_rank WHERE rank < 3 ORDER BY rank, used"),
    )
    for reason, always, queue in queues:
        while always or budget.is_exceeded(db):
            rows = db.execute(
                f"SELECT id, key, label FROM entries INDEXED BY {queue} LIMIT 2",
                {"limit": budget.expired_before},
            ).fetchall()
            victim = next((row for row in rows if row[0] != spare), None)
            if victim is None:
                break
            yield Eviction(victim[1], victim[2], reason, index.remove(db, victim[0]))
