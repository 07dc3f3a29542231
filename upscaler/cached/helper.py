"""Work that goes on beside a job, such as hashing its tiles."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

# On fewer bytes than this, handing work to a thread takes longer than doing it.
_LEAST_BYTES = 16_000_000


class Helper:
    """Does one task at a time, in order. `size` is that of the job's tiles, in bytes."""

    def __init__(self, size: int) -> None:
        self._pool = ThreadPoolExecutor(1, "encore-helper") if size >= _LEAST_BYTES else None
        self._tasks: list[Future[object]] = []

    def __enter__(self) -> "Helper":
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()
        self.wait()

    @property
    def has_thread(self) -> bool:
        return self._pool is not None

    def start(self, task: Callable[[], object]) -> None:
        if self._pool is None:
            task()
        else:
            self._tasks.append(self._pool.submit(task))

    def wait(self) -> None:
        """Returns once every task so far is done."""
        while self._tasks:
            self._tasks.pop(0).result()
