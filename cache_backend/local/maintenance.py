"""Changes that a user asks for: prune, verify, clear, pin."""

import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..entries import Blob, DamagedError
from . import index
from .blobs import SHARDS
from .disk import Disk
from .eviction import Eviction, evict
from .upkeep import BATCH, remove_abandoned, remove_orphans

Progress = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    pass


@dataclass
class Removal:
    entries: int = 0
    bytes: int = 0
    orphans: int = 0
    reasons: dict[str, int] = field(default_factory=dict)

    def add(self, evictions: list[Eviction]) -> None:
        self.entries += len(evictions)
        for eviction in evictions:
            self.reasons[eviction.reason] = self.reasons.get(eviction.reason, 0) + 1


@dataclass
class Verdict:
    entries: int = 0
    blobs: int = 0
    damaged: int = 0
    orphans: int = 0
    index_rebuilt: bool = False


def prune(
    disk: Disk, *, stale: bool = True, dry_run: bool = False, progress: Progress = no_progress
) -> Removal:
    """Remove expired entries, what is over the limits, and orphaned files.

    With `stale`, stale entries go too, even where there is room for them.
    """
    removal = Removal()
    more = disk.database.exists()
    while more:
        with disk.changing() as (db, tally):
            entries, size = index.totals(db)
            due = evict(db, disk.budget(db), expired=True, stale=stale)
            db.execute("SAVEPOINT batch")
            evictions = (
                list(due) if dry_run else disk.carry_out(itertools.islice(due, BATCH), tally)
            )
            removal.bytes += size - index.totals(db)[1]
            if dry_run:
                db.execute("ROLLBACK TO batch")
        progress(removal.entries, removal.entries + entries)
        removal.add(evictions)
        more = len(evictions) == BATCH and not dry_run
    if not dry_run:
        removal.orphans = _remove_stray_files(disk)
    return removal


def clear(disk: Disk, *, progress: Progress = no_progress) -> Removal:
    """Remove every entry, pinned or not, and every note. The counters stay."""
    removal = Removal()
    _check_index(disk)
    while disk.database.exists():
        with disk.changing() as (db, _):
            entries, size = index.totals(db)
            batch = db.execute("SELECT id FROM entries LIMIT ?", (BATCH * 8,)).fetchall()
            for (entry,) in batch:
                disk.delete_files(index.remove(db, entry))
            removal.bytes += size - index.totals(db)[1]
            removal.entries += entries - index.totals(db)[0]
            if not batch:
                db.execute("DELETE FROM notes")
                break
        progress(removal.entries, removal.entries + entries)
    removal.orphans = _remove_stray_files(disk)
    if disk.database.exists():
        disk.database.compact()
    return removal


def verify(disk: Disk, *, progress: Progress = no_progress) -> Verdict:
    """Read and check everything; drop what is damaged or orphaned."""
    verdict = Verdict(index_rebuilt=not _check_index(disk))
    with disk.database.reading(report=True) as db:
        total, done = index.totals(db)[1], 0
    for name, size in _pages(disk, "SELECT digest, size FROM blobs WHERE digest > ?"):
        blob = Blob(name, size)
        verdict.blobs += 1
        verdict.damaged += not disk.blobs.is_intact(blob) and disk.drop_if_damaged(blob)
        done += size
        progress(done, total)
    for (key,) in _pages(disk, "SELECT key FROM entries WHERE seal IS NOT NULL AND key > ?"):
        try:
            with disk.database.reading(report=True) as db:
                verdict.entries += index.find_manifest(db, key) is not None
        except DamagedError:
            verdict.damaged += 1
            disk.tally.count(corrupted=1)
            disk.remove(key)
    verdict.orphans = _remove_stray_files(disk)
    return verdict


def pin(disk: Disk, key: str, pinned: bool) -> bool:
    """False if there is no such entry. A pinned entry never expires and is never evicted."""
    with disk.changing() as (db, _):
        change = "UPDATE entries SET pinned = ?, used = ? WHERE key = ? AND seal IS NOT NULL"
        return db.execute(change, (pinned, disk.machine.clock(), key)).rowcount > 0


def reset_counters(disk: Disk) -> None:
    disk.write_tally()
    with disk.database.writing() as db:
        db.execute("DELETE FROM counters")


def _check_index(disk: Disk) -> bool:
    """False if the index was ruined, in which case it has been replaced."""
    existed = disk.database.exists()
    with contextlib.suppress(sqlite3.DatabaseError), disk.database.reading(report=True) as db:
        if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("the index is malformed")
    return disk.database.exists() == existed


def _pages(disk: Disk, select: str) -> Iterator[Any]:
    """Rows in the order of their first column, without holding the index between pages."""
    last = ""
    while True:
        with disk.database.reading(report=True) as db:
            rows = db.execute(f"{select} ORDER BY 1 LIMIT 1024", (last,)).fetchall()
        if not rows:
            return
        yield from rows
        last = rows[-1][0]


def _remove_stray_files(disk: Disk) -> int:
    return sum(remove_orphans(disk, shard) for shard in SHARDS) + remove_abandoned(disk)
