"""How long a job may wait for the disk, and calls that can be given up on.

A disk can hang inside any system call, and no thread can be interrupted there. So a job never
touches the disk itself: another thread does, and the job waits for as long as its patience lasts.
"""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from .entries import StalledError

T = TypeVar("T")

# Time in which the disk moves data at this rate or better is not counted as waiting.
SECONDS_PER_BYTE = 1 / 50e6
# Waiting for a write leaves this share, so that a store that is only locked still gives hits.
KEPT_FOR_LOOKUPS = 0.15
_FREE_SECONDS = 0.005
_STEP_SECONDS = 0.025
_REFILL_SECONDS = 60
_MOST_HUNG_THREADS = 8


class Patience:
    """A budget of waiting, which progress earns back. Used up, it takes a minute to refill."""

    def __init__(self, seconds: float) -> None:
        self._lock = threading.Lock()
        self._full = self._left = seconds
        self._refilled = self._charged = time.monotonic()

    @property
    def share_left(self) -> float:
        now = time.monotonic()
        elapsed, self._refilled = now - self._refilled, now
        self.earn(self._full * elapsed / _REFILL_SECONDS)
        return self._left / self._full

    def renew(self, seconds: float) -> None:
        with self._lock:
            self._full = self._left = seconds

    def earn(self, seconds: float) -> None:
        with self._lock:
            self._left = min(self._left + seconds, self._full)

    def wait(self, has_ended: Callable[[float], bool], keep: float = 0) -> bool:
        """False if only the share `keep` is left before `has_ended(timeout)` says True."""
        if has_ended(_FREE_SECONDS if self._left > keep * self._full else 0):
            return True
        while self.share_left > keep:
            started = time.monotonic()
            ended = has_ended(_STEP_SECONDS)
            with self._lock:
                # Threads that wait together pay once. A step that took far too long means that
                # this process stood still, which is not the disk's fault.
                now = time.monotonic()
                self._left -= min(now - max(started, self._charged), 2 * _STEP_SECONDS)
                self._charged = now
            if ended:
                return True
        return False


class _Call:
    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function
        self.result: Any = None
        self.error: BaseException | None = None
        self.running = threading.Lock()  # much quicker to hand over than an Event
        self.running.acquire()


class Watchdog:
    """Runs calls on daemon threads, one for each caller that is waiting."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._idle: list[queue.SimpleQueue[_Call | None]] = []
        self._abandoned: list[_Call] = []

    @property
    def hung_calls(self) -> int:
        self._abandoned = [call for call in self._abandoned if call.running.locked()]
        return len(self._abandoned)

    def call(self, function: Callable[[], T]) -> T:
        """Raises StalledError if patience runs out. The function may then still be running."""
        hung = self._abandoned and self.hung_calls
        if hung and (hung >= _MOST_HUNG_THREADS or self._patience.share_left < 0.5):
            raise StalledError
        call = _Call(function)
        self._helper().put(call)
        if not self._patience.wait(lambda seconds: call.running.acquire(timeout=seconds)):
            self._abandoned.append(call)
            raise StalledError
        if call.error is not None:
            raise call.error
        return call.result  # type: ignore[no-any-return]

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for inbox in idle:
            inbox.put(None)

    def _helper(self) -> "queue.SimpleQueue[_Call | None]":
        try:
            return self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue[_Call | None]()
        try:
            threading.Thread(
                target=self._run, args=[inbox], name="encore-read", daemon=True
            ).start()
        except RuntimeError:  # Python 3.12 starts no thread once it is exiting
            raise StalledError from None
        return inbox

    def _run(self, inbox: "queue.SimpleQueue[_Call | None]") -> None:
        while (call := inbox.get()) is not None:
            try:
                call.result = call.function()
            except BaseException as error:
                call.error = error
            self._idle.append(inbox)
            call.running.release()
            del call  # it may hold a large buffer
