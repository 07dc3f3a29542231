"""Clean-up in small steps, each a short transaction, so that it can stop at any time."""

import itertools

from . import index
from .blobs import SHARDS, discard
from .disk import Disk
from .eviction import evict

BATCH = 64
_CHECK_SECONDS = 60
_ORPHAN_SCAN_SECONDS = 24 * 3600
_NOTE_SECONDS = 90 * 24 * 3600
_SCAN_NOTE = "sweep"  # the key is part of the store's format


def remove_orphans(disk: Disk, shard: str) -> int:
    """Delete the files of one shard that the index does not know. Returns how many."""
    names = disk.blobs.names_in(shard)
    if not names:
        return 0
    with disk.changing() as (db, _):
        known = db.execute(
            "SELECT digest FROM blobs WHERE digest BETWEEN ? AND ? || 'g'", [shard] * 2
        )
        orphans = names - {name for (name,) in known}
        disk.delete_files(orphans)
    return len(orphans)


def remove_abandoned(disk: Disk) -> int:
    paths = disk.blobs.abandoned()
    for path in paths:
        discard(path)
    return len(paths)


class Upkeep:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._next_check = 0.0

    def is_due(self) -> bool:
        return self._disk.machine.clock() >= self._next_check

    def bring_forward(self) -> None:
        self._next_check = 0

    def step(self) -> bool:
        """True if there is more to do."""
        self._next_check = self._disk.machine.clock() + _CHECK_SECONDS
        more = self._disk.database.exists() and (self._evict() or self._look_for_orphans())
        if more:
            self.bring_forward()
        return more

    def _evict(self) -> bool:
        disk = self._disk
        with disk.changing() as (db, tally):
            due = evict(db, disk.budget(db), expired=True)
            return len(disk.carry_out(itertools.islice(due, BATCH), tally)) == BATCH

    def _look_for_orphans(self) -> bool:
        """One step of the daily scan. A note holds its position, so any process can go on."""
        disk, now = self._disk, self._disk.machine.clock()
        with disk.database.reading(report=True) as db:
            started, done = index.find_note(db, _SCAN_NOTE) or (now, 0)
        if done == len(SHARDS):
            if abs(now - started) < _ORPHAN_SCAN_SECONDS:
                return False
            started, done = now, 0
        for shard in SHARDS[done : done + 4]:
            remove_orphans(disk, shard)
        if done == 0:
            remove_abandoned(disk)
        with disk.changing() as (db, _):
            index.write_note(db, _SCAN_NOTE, (started, done + 4), now)
            db.execute("DELETE FROM notes WHERE used < ?", (now - _NOTE_SECONDS,))
            db.execute("PRAGMA incremental_vacuum(256)").fetchall()
        return True
