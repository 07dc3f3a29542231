"""Saves on their way to the disk. They can be read until they arrive."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from .background import Worker
from .entries import Manifest, Save, StoreError, Tile
from .local.disk import Disk
from .memory import MemoryTier

_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Write:
    """How the writing of one result ended."""

    seconds: float = 0
    failure: str | None = None
    declined: str | None = None  # why it was left out on purpose


def declined(reason: str | None) -> Future[Write]:
    """A write that was never begun."""
    write = Future[Write]()
    write.set_result(Write(declined=reason))
    return write


def describe_failure(error: BaseException) -> str:
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)


class Receipt:
    """Follows the saves of one result. After one fails, the others are skipped."""

    def __init__(self) -> None:
        self.future: Future[Write] = Future()
        self.seconds = 0.0
        self._lock = threading.Lock()
        self._ended = False

    def end(self, write: Write, first: Callable[[], None] = lambda: None) -> None:
        with self._lock:
            if self._ended:
                return
            self._ended = True
        first()
        self.future.set_result(write)


class Writer:
    def __init__(self, disk: Disk, memory: MemoryTier, worker: Worker) -> None:
        self._disk = disk
        self._memory = memory
        self._worker = worker
        self._lock = threading.Lock()
        self.manifests: dict[str, Manifest] = {}
        self.tiles: dict[str, Tile] = {}

    def submit(self, save: Save, receipt: Receipt) -> None:
        if receipt.future.done():
            return
        try:
            self._memory.hold(save.data)
        except StoreError as error:
            self._fail(receipt, error)
            return
        with self._lock:
            self.tiles.update((tile.key, tile) for tile in save.tiles)
            if save.manifest is not None:
                self.manifests[save.subject.key.digest] = save.manifest
        if not self._worker.submit(lambda: self._write(save, receipt), _PATIENCE_SECONDS):
            self._withdraw(save)
            self._fail(receipt, StoreError("the disk is not responding"))

    def _write(self, save: Save, receipt: Receipt) -> None:
        started = time.perf_counter()
        try:
            if not receipt.future.done():
                self._disk.save(save)
        except Exception as error:  # whatever it is, someone is waiting to hear of it
            self._fail(receipt, error)
        finally:
            self._withdraw(save)
        receipt.seconds += time.perf_counter() - started
        if save.manifest is not None:
            receipt.end(Write(receipt.seconds))

    def _withdraw(self, save: Save) -> None:
        key = save.subject.key.digest
        with self._lock:
            for tile in save.tiles:
                if self.tiles.get(tile.key) is tile:
                    del self.tiles[tile.key]
            if save.manifest is not None and self.manifests.get(key) is save.manifest:
                del self.manifests[key]
        self._memory.release(save.data)

    def _fail(self, receipt: Receipt, error: Exception) -> None:
        write = Write(receipt.seconds, failure=describe_failure(error))
        receipt.end(write, first=lambda: self._disk.tally.count(write_failures=1))
