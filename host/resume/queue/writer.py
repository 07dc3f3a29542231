"""Changing the journal on a thread of its own, so that a slow disk never holds up the queue."""

import collections
import contextlib
import logging
import threading
import time
from collections.abc import Callable

from ....cache_backend.background import Task, Worker
from ....cache_backend.journal import Journal
from ...runtime import log

_RETRY_SECONDS = 5
# Writing beside a burst of requests would slow them, so it waits for a pause, though not for long.
_PAUSE_SECONDS, _LONGEST_DELAY_SECONDS = 0.02, 1


class JournalWriter:
    """Changes are made in order, and none is dropped: a lost removal would run a job twice."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._changes = collections.deque[Task]()
        self._unremoved: set[str] = set()
        self._worker = Worker(self._retry_removals)
        self._is_scheduled = False
        self._is_awaited = threading.Event()
        self._has_warned = False
        self._last_wait: Callable[[float], bool] = lambda seconds: True

    def add(self, change: Task) -> None:
        self._changes.append(change)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._worker.submit(self._catch_up_at_a_pause)

    def remove(self, name: str) -> None:
        def remove() -> None:
            self._unremoved.add(name)
            self._journal.remove(name)
            self._unremoved.discard(name)

        self.add(remove)

    def wait(self, seconds: float) -> bool:
        """Whether all changes so far were made in this time."""
        return self._hurry()(seconds)

    def wait_unless_behind(self, seconds: float) -> None:
        if self._last_wait(0):
            self._last_wait = self._hurry()
            self._last_wait(seconds)

    def _hurry(self) -> Callable[[float], bool]:
        def catch_up() -> None:
            self._is_awaited.clear()
            self._catch_up()

        self._is_awaited.set()
        return self._worker.finishing(catch_up)

    def _catch_up_at_a_pause(self) -> None:
        deadline = time.monotonic() + _LONGEST_DELAY_SECONDS
        while (left := len(self._changes)) and time.monotonic() < deadline:
            if self._is_awaited.wait(_PAUSE_SECONDS):
                break
            # The pause may have been only the garbage collector's, so a new change ends it.
            while left and left == len(self._changes):
                self._make_next()
                left -= 1
        self._is_scheduled = False
        self._catch_up()

    def _catch_up(self) -> None:
        for _ in range(len(self._changes)):
            self._make_next()

    def _make_next(self) -> None:
        try:
            self._changes.popleft()()
        except Exception as error:  # a bad disk, or a value that a pack made and JSON lacks
            if not self._has_warned:
                self._has_warned = True
                log(f"the queue may not survive a crash: {error}.", logging.WARNING)

    def _retry_removals(self) -> float:
        """On Windows, a virus scanner that has a new file open keeps it from being deleted."""
        for name in list(self._unremoved):
            with contextlib.suppress(OSError):
                self._journal.remove(name)
                self._unremoved.discard(name)
        return _RETRY_SECONDS
