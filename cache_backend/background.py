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
        self._tasks: queue.Queue[Task] | None = None
        self._starting = threading.Lock()

    def submit(self, task: Task, patience: float = 0) -> bool:
        """False if the queue stayed full for `patience` seconds."""
        # RuntimeError: Python 3.12 starts no thread once it is exiting.
        with contextlib.suppress(queue.Full, RuntimeError):
            with self._starting:
                if (tasks := self._tasks) is None:
                    tasks = queue.Queue(_MOST_TASKS)
                    name = "encore-store"
                    threading.Thread(target=self._run, args=[tasks], name=name, daemon=True).start()
                    self._tasks = tasks
            tasks.put(task, timeout=patience)
            return True
        return False

    def finishing(self, task: Task = lambda: None) -> Callable[[float], bool]:
        """A test of whether, within a timeout, all earlier tasks and then this one have run."""
        done, is_submitted = threading.Event(), False

        def run() -> None:
            try:
                task()
            finally:
                done.set()

        def has_finished(seconds: float) -> bool:
            nonlocal is_submitted
            is_submitted = is_submitted or self.submit(run)
            return not (is_submitted or self.is_running) or done.wait(seconds)

        return has_finished

    @property
    def is_running(self) -> bool:
        return self._tasks is not None

    def stop(self) -> None:
        """Let the thread end after its current task. It is not waited for, since it may hang."""
        with self._starting:
            tasks, self._tasks = self._tasks, None
        if tasks is not None:
            with contextlib.suppress(queue.Full):
                tasks.put_nowait(lambda: None)

    def _run(self, tasks: "queue.Queue[Task]") -> None:
        pause = 0.02
        with self._starting:  # `submit` is still recording this thread's queue
            pass
        while self._tasks is tasks:
            try:
                try:
                    task = tasks.get(timeout=pause)
                except queue.Empty:
                    pause = 60  # should `between` fail, it is not called again at once
                    pause = self._between()
                    continue
                pause = 0.02
                task()
                del task  # it may hold a large buffer
            except Exception:
                _log.exception("Encore: a background task failed")
