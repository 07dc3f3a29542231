"""Full-content digests of files, computed in the background and remembered by their status."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from .background import Worker
from .change_time import change_time
from .keys import digest_file, digest_json
from .store import Store

_QUICK_BYTES = 32_000_000
_REMEMBER_AFTER_SECONDS = 2
_MOST_IN_MEMORY = 10_000


class FileState(NamedTuple):
    """A file as it is at one moment. Any write gives it another state."""

    path: str
    device: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: str) -> "FileState":
        status = os.stat(path)
        times = status.st_mtime_ns, change_time(path, status)
        return cls(path, status.st_dev, status.st_ino, status.st_size, *times)

    @classmethod
    def settled(cls, path: str) -> "FileState":
        """The state, once a further write could no longer get the same timestamps.

        File times move in ticks: up to 16 ms on most systems, and two seconds on FAT.
        """
        state = cls.of(path)
        tick = 2 if state.modified % 10**9 == 0 else 0.02
        if (age := state.age) < tick:
            time.sleep(tick - age)
        return state

    @property
    def age(self) -> float:
        return min(abs(time.time() - moment / 1e9) for moment in (self.modified, self.changed))

    def is_current(self) -> bool:
        with contextlib.suppress(OSError):
            return self == self.of(self.path)
        return False


class FileDigests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._worker = Worker()
        self._lock = threading.Lock()
        self._digests: dict[FileState, Future[str | None]] = {}

    def get(self, state: FileState) -> Future[str | None]:
        """Done at once for a small or known file. None if the file is no longer in that state."""
        with self._lock:
            if state in self._digests:
                return self._digests[state]
            if len(self._digests) >= _MOST_IN_MEMORY:
                del self._digests[next(iter(self._digests))]
            future = self._digests[state] = Future()
        if known := self._store.notes.recall(digest_json(["file", state])):
            future.set_result(known)
        elif state.size <= _QUICK_BYTES:
            self._compute(state, future)
        else:
            self._worker.submit(lambda: self._compute(state, future), patience=60)
        return future

    def after_pending(self, task: Callable[[], object]) -> None:
        """Run a task in the background, once every digest asked for so far is known."""
        self._worker.submit(task)

    def wait(self, seconds: float) -> None:
        if self._worker.is_running:
            self._worker.finishing()(seconds)

    def _compute(self, state: FileState, future: Future[str | None]) -> None:
        lasting, found = state.age >= _REMEMBER_AFTER_SECONDS, None
        with contextlib.suppress(OSError):
            found = digest_file(state.path)
        if found is None or not state.is_current():
            found = None
            with self._lock:
                self._digests.pop(state, None)
        elif lasting:
            self._store.notes.remember(digest_json(["file", state]), found)
        future.set_result(found)
