"""The index and the blob files, changed together.

Files get their names, and lose them, only under the index's write lock. So no process can delete
a blob between another's rename and its commit, and under that lock any file without a row is an
orphan. Files are deleted before the commit, which lets a clean-up commit on a full disk; a crash
in between leaves a row without a file, which reads as a miss.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from sqlite3 import Connection
from typing import Any, TypeVar

from ..entries import Blob, Bytes, Phrase, Save, StoreError
from ..machine import Machine
from ..patience import SECONDS_PER_BYTE, Patience, Watchdog
from ..settings import Settings
from ..tally import Tally
from . import index
from .blobs import BlobFolder, discard
from .database import FAILURES, Database
from .eviction import Budget, Eviction, evict

T = TypeVar("T")


class Disk:
    def __init__(self, settings: Settings, machine: Machine) -> None:
        self.settings = settings
        self.machine = machine
        self.tally = Tally()
        self.patience = Patience(machine.patience)
        self.watchdog = Watchdog(self.patience)
        self.blobs = BlobFolder(
            settings.cache_dir, lambda count: self.patience.earn(count * SECONDS_PER_BYTE)
        )
        self.database = Database(
            settings.cache_dir,
            read_only=settings.read_only,
            lock_seconds=2 * machine.patience,
            was_used=self.blobs.was_used,
            on_rebuild=lambda: self.tally.count(index_rebuilds=1, corrupted=1),
        )

    @contextlib.contextmanager
    def changing(self) -> Iterator[tuple[Connection, Tally]]:
        """A transaction that also writes the pending tally.

        What is counted on the yielded tally is recorded only if the transaction commits.
        """
        with self.database.writing() as db, self.tally.draining() as tally:
            tally.write_uses(db, self.machine.clock())
            yield db, tally
            index.add_counts(db, tally.counts())
            self.tally.commit(db)

    def query(self, find: Callable[[Connection, Any], T], argument: object) -> T | None:
        """Run a lookup on the index. None if the index cannot be read in time."""

        def look_up() -> T:
            with self.database.reading() as db:
                return find(db, argument)

        with contextlib.suppress(*FAILURES):
            return self.watchdog.call(look_up)
        return None

    def read(self, blob: Blob, worth_seconds: float = 0) -> Bytes:
        """Raises StalledError once the read falls behind both a usual disk and computing anew."""
        rate = max(worth_seconds / max(blob.size, 1), SECONDS_PER_BYTE)
        return self.watchdog.call(
            lambda: self.blobs.read(blob, lambda count: self.patience.earn(count * rate))
        )

    def write_tally(self) -> None:
        if self.tally:
            with self.changing():
                pass

    def save(self, save: Save) -> None:
        """Write all of it or none, and evict what it takes to stay within the limits."""
        new = [b for b in save.data if not (self.blobs.exists(b) and self.blobs.is_intact(b))]
        self._clear_disk_for(sum(blob.size for blob in new))
        staged: dict[Blob, str] = {}
        try:
            for blob in new:
                staged[blob] = self.blobs.stage(save.data[blob])
            with self.changing() as (db, tally):
                self._index(db, tally, save)
                for blob, data in save.data.items():
                    if blob in staged:
                        self.blobs.place(staged[blob], blob)
                        del staged[blob]
                    elif not self.blobs.exists(blob):  # evicted since the look above
                        staged[blob] = self.blobs.stage(data)
                        self.blobs.place(staged[blob], blob)
        finally:
            for path in staged.values():
                discard(path)

    def remove(self, key: str) -> bool:
        with self.changing() as (db, _):
            entry = index.entry_id(db, key)
            if entry is not None:
                self.delete_files(index.remove(db, entry))
        return entry is not None

    def drop_if_damaged(self, blob: Blob) -> bool:
        """Check the blob again under the write lock, since one that is evicted during a read
        looks damaged to the reader."""
        with self.changing() as (db, tally):
            damaged = index.has_blob(db, blob.digest) and not self.blobs.is_intact(blob)
            if damaged:
                tally.count(corrupted=index.remove_blob(db, blob.digest))
                self.blobs.delete(blob.digest)
        return damaged

    def budget(self, db: Connection, incoming: int = 0) -> Budget:
        """The limits, tightened where giving up entries can restore `min_free`."""
        budget = Budget.of(self.settings, self.machine.clock())
        room = index.totals(db)[1] - self._shortfall(incoming)
        return dataclasses.replace(budget, size=min(budget.size, room)) if room >= 0 else budget

    def carry_out(self, evictions: Iterable[Eviction], tally: Tally) -> list[Eviction]:
        done = list(evictions)
        tally.count(evicted=len(done))
        self.delete_files(name for eviction in done for name in eviction.freed)
        return done

    def delete_files(self, names: Iterable[str]) -> None:
        for name in names:
            self.blobs.delete(name)

    def _shortfall(self, incoming: int) -> float:
        return incoming + self.settings.min_free - self.machine.free_space(self.settings.cache_dir)

    def _clear_disk_for(self, incoming: int) -> None:
        if not incoming or self._shortfall(incoming) <= 0:
            return
        with self.changing() as (db, tally):
            self.carry_out(evict(db, self.budget(db, incoming)), tally)
        if self._shortfall(incoming) > 0:
            raise StoreError(Phrase("store.disk_low", least=self.settings.min_free))

    def _index(self, db: Connection, tally: Tally, save: Save) -> None:
        earlier = [] if save.manifest is None else set(save.manifest.blobs) - set(save.data)
        if not all(index.has_blob(db, blob.digest) for blob in earlier):
            raise StoreError(Phrase("store.tiles_removed"))
        now = self.machine.clock()
        entry = index.add(db, save, now)
        freed = []
        if save.manifest is not None:
            tally.count(writes=1)
            freed += index.release(db, entry, keep=save.manifest.blobs)
        if save.replaces is not None and (draft := index.entry_id(db, save.replaces)) is not None:
            freed += index.remove(db, draft)
        budget = Budget.of(self.settings, now)
        evictions = list(evict(db, budget, spare=entry))
        if budget.is_exceeded(db):
            raise StoreError(Phrase("store.pinned"))
        self.delete_files(freed)
        self.carry_out(evictions, tally)
