"""The connection's health. After one failure, requests skip the remote until a probe succeeds."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from .bucket import Bucket
from .errors import RemoteError, translate

T = TypeVar("T")
R = TypeVar("R")

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0
_FIRST_CONTACT_SECONDS = 5
_THREADS = 48  # enough for the tiles of a usual result to travel at once

_log = logging.getLogger("encore")


class Link:
    patience = 0.9  # seconds, for an answer of a few bytes

    def __init__(
        self, url: str, failure: str | None, on_change: Callable[[str | None], None]
    ) -> None:
        """`failure` is the cause that the last process saw, so that this one need not wait too."""
        self.failure = failure
        self.closed = threading.Event()
        self._url = url
        self._on_change = on_change
        self._pause = _FIRST_PAUSE
        self._opening = threading.Lock()
        self._opened = threading.Event()
        self._bucket: Bucket | None = None
        self._probing = threading.Lock()
        # Its threads are daemons, unlike an executor's: a request that hangs does not hold up exit.
        self._pool = ThreadPool(_THREADS)
        self._probe_soon(0)

    def bucket(self) -> Bucket:
        with self._opening:
            try:
                self._bucket = self._bucket or Bucket(self._url)
            finally:
                self._opened.set()
            return self._bucket

    def map(self, ask: Callable[[Bucket, T], R], items: Sequence[T], seconds: float) -> Iterator[R]:
        """Ask for all at once. Raises RemoteError if any answer is this long in coming."""
        if self.failure is not None:
            raise RemoteError(self.failure)
        self._opened.wait(_FIRST_CONTACT_SECONDS)  # a cold import says nothing about the remote

        def attempt(item: T) -> R:
            if self.failure is not None:
                raise RemoteError(self.failure)
            return ask(self.bucket(), item)

        answers = self._pool.imap(attempt, items)
        for _ in items:
            try:
                answer = answers.next(seconds)
            except Exception as error:
                raise self.fail(error) from None
            yield answer
        self._pause = _FIRST_PAUSE

    def fail(self, error: Exception) -> RemoteError:
        known = translate(error)
        self._set(known.cause)
        self._probe_soon(self._pause)
        return known

    def close(self) -> None:
        self.closed.set()
        self._pool.close()

    def _set(self, failure: str | None) -> None:
        if failure != self.failure and not self.closed.is_set():
            self.failure = failure
            news = (
                "is back"
                if failure is None
                else f"is left out for now, because {RemoteError(failure)}"
            )
            _log.warning("Encore: the remote %s.", news)
            self._on_change(failure)

    def _probe_soon(self, pause: float) -> None:
        if self._probing.acquire(blocking=False):
            threading.Thread(
                target=self._probe, args=(pause,), name="encore-probe", daemon=True
            ).start()

    def _probe(self, pause: float) -> None:
        while not self.closed.wait(pause):
            if pause:
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            try:
                bucket = self.bucket()
                # Only a quick answer ends a failure, or a slow remote would be waited for again.
                patience = self.patience if self.failure else _FIRST_CONTACT_SECONDS
                self._pool.apply_async(bucket.get, ("probe", 0)).get(patience)
            except Exception as error:
                self._set(translate(error).cause)
                pause = self._pause
            else:
                self._probing.release()
                self._set(None)
                return
