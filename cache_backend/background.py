"""The one thread that does a store's writing, in the order it was asked for."""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable

_log = logging.getLogger("encore")
_MOST_TASKS = 4096

Task = Callable[[], object]


class Worker:
    """Calls `between` after a burst of tasks, and again whenever the pause it returned is over."""

    def __init__(self, between: Callable[[], float] = lambda: 3600) -> None:
        self._between = between
        self._tasks: queue.Queue[Task | None] = queue.Queue(_MOST_TASKS)
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def submit(self, task: Task, patience: float = 0) -> bool:
        """False if the queue stayed full for `patience` seconds."""
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="encore-store", daemon=True)
                self._thread.start()
        with contextlib.suppress(queue.Full):
            self._tasks.put(task, timeout=patience)
            return True
        return False

    def wait(self, patience: float | None = None) -> None:
        """Return once every task submitted so far has run."""
        done = threading.Event()
        if self._thread is not None:
            self._tasks.put(done.set)
            done.wait(patience)

    def stop(self) -> None:
        with self._starting:
            if self._thread is not None:
                self._tasks.put(None)
                self._thread.join()
                self._thread = None

    def _run(self) -> None:
        pause = 0.0
        while True:
            try:
                try:
                    task = self._tasks.get(timeout=pause)
                except queue.Empty:
                    pause = 60  # should `between` fail, it is not called again at once
                    pause = self._between()
                    continue
                if task is None:
                    return
                pause = 0.02
                task()
                del task  # it may hold a large buffer
            except Exception:
                _log.exception("Encore: a background task failed")
