"""Changing the journal on a thread of its own, so that a slow disk never holds up the queue."""

import collections
import contextlib
import logging
from collections.abc import Callable

from ....cache_backend.background import Task, Worker
from ....cache_backend.journal import Journal
from ...runtime import log

_RETRY_SECONDS = 5


class JournalWriter:
    """Changes are made in order, and none is dropped: a lost removal would run a job twice."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._changes = collections.deque[Task]()
        self._unremoved: set[str] = set()
        self._worker = Worker(self._retry_removals)
        self._has_warned = False
        self._last_wait: Callable[[float], bool] = lambda seconds: True

    def add(self, change: Task) -> None:
        self._changes.append(change)
        self._worker.submit(self._catch_up)  # if its queue is full, an earlier call does the work

    def remove(self, name: str) -> None:
        def remove() -> None:
            self._unremoved.add(name)
            self._journal.remove(name)
            self._unremoved.discard(name)

        self.add(remove)

    def wait(self, seconds: float) -> bool:
        """Whether all changes so far were made in this time."""
        return self._worker.finishing(self._catch_up)(seconds)

    def wait_unless_behind(self, seconds: float) -> None:
        if self._last_wait(0):
            self._last_wait = self._worker.finishing(self._catch_up)
            self._last_wait(seconds)

    def _catch_up(self) -> None:
        while self._changes:
            try:
                self._changes.popleft()()
            except OSError as error:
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
