"""Saves on their way to the disk. They can be read until they arrive."""

import errno
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial

from .background import Worker
from .entries import LockedError, Manifest, Phrase, Save, StalledError, StoreError, Tile, reason_of
from .local.disk import Disk
from .memory import MemoryTier
from .patience import KEPT_FOR_LOOKUPS
from .reasons import Reason

# What a save may take on a healthy disk, beside the time for its bytes.
_SAVE_SECONDS = 0.002


@dataclass(frozen=True)
class Write:
    """How the writing of one result ended."""

    seconds: float = 0
    failure: str | None = None
    declined: str | None = None  # why it was left out on purpose

    @property
    def reason(self) -> Reason | None:
        """Why it was not stored, if it was not."""
        text = self.failure or self.declined
        return None if text is None else reason_of(text)


def declined(reason: str | None) -> Future[Write]:
    """A write that was never begun."""
    write = Future[Write]()
    write.set_result(Write(declined=reason))
    return write


def describe_failure(error: BaseException) -> str:
    if isinstance(error, StoreError):
        return error.message
    problem = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    is_full = getattr(error, "errno", None) == errno.ENOSPC or problem == "database or disk is full"
    return Phrase("store.disk_full" if is_full else "store.disk_error", problem=problem)


class _Outcome(Future[Write]):
    """Asking for the result waits only while the job has patience. Then the write is dropped."""

    def __init__(self, disk: Disk, give_up: Callable[[], None]) -> None:
        super().__init__()
        self._disk = disk
        self._give_up = give_up

    def result(self, timeout: float | None = None) -> Write:
        if not self.done() and not self._disk.patience.wait(self._has_ended, KEPT_FOR_LOOKUPS):
            self._give_up()
        return super().result(timeout)

    def _has_ended(self, seconds: float) -> bool:
        return bool(wait([self], seconds).done)


class Receipt:
    """Follows the saves of one result. After one fails, the others are skipped."""

    def __init__(self, disk: Disk) -> None:
        self.future: Future[Write] = _Outcome(disk, self.give_up)
        self.seconds = 0.0
        self._disk = disk
        self._lock = threading.Lock()
        self._ended = False

    def end(self, write: Write) -> None:
        with self._lock:
            if self._ended:
                return
            self._ended = True
        self._disk.tally.count(write_failures=write.failure is not None)
        self.future.set_result(write)

    def fail(self, error: Exception) -> None:
        self.end(Write(self.seconds, failure=describe_failure(error)))

    def give_up(self) -> None:
        self.fail(LockedError() if self._disk.database.is_contended else StalledError())


class Writer:
    def __init__(self, disk: Disk, memory: MemoryTier, worker: Worker) -> None:
        self._disk = disk
        self._memory = memory
        self._worker = worker
        self._lock = threading.Lock()
        self._waiting: Counter[Receipt] = Counter()
        self.manifests: dict[str, Manifest] = {}
        self.tiles: dict[str, Tile] = {}

    def submit(self, save: Save, receipt: Receipt) -> None:
        """Waits for room in memory and in the queue, for as long as the job has patience."""
        if receipt.future.done():
            return
        wait_for = self._disk.patience.wait
        if not wait_for(partial(self._memory.hold, save.data), KEPT_FOR_LOOKUPS):
            receipt.give_up()
            return
        with self._lock:
            self._waiting[receipt] += 1
            self.tiles.update((tile.key, tile) for tile in save.tiles)
            if save.manifest is not None:
                self.manifests[save.subject.key.digest] = save.manifest
        write = partial(self._write, save, receipt)
        if not wait_for(partial(self._worker.submit, write), KEPT_FOR_LOOKUPS):
            self._withdraw(save, receipt)
            receipt.give_up()

    def give_up(self) -> None:
        """Drop, and count, every write that has not ended."""
        with self._lock:
            receipts = list(self._waiting)
        for receipt in receipts:
            receipt.give_up()

    def _write(self, save: Save, receipt: Receipt) -> None:
        started = time.perf_counter()
        try:
            if not receipt.future.done():
                self._disk.save(save)
                self._disk.patience.earn(_SAVE_SECONDS)
        except Exception as error:  # whatever it is, someone is waiting to hear of it
            receipt.fail(error)
        finally:
            self._withdraw(save, receipt)
        receipt.seconds += time.perf_counter() - started
        if save.manifest is not None:
            receipt.end(Write(receipt.seconds))

    def _withdraw(self, save: Save, receipt: Receipt) -> None:
        key = save.subject.key.digest
        with self._lock:
            self._waiting[receipt] -= 1
            if not self._waiting[receipt]:
                del self._waiting[receipt]
            for tile in save.tiles:
                if self.tiles.get(tile.key) is tile:
                    del self.tiles[tile.key]
            if save.manifest is not None and self.manifests.get(key) is save.manifest:
                del self.manifests[key]
        self._memory.release(save.data)
