"""What the benchmarks share. Importing it puts the tests' support package on the path."""

import re
import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

MB = 1e6


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*("---" for _ in titles))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_time(action: Callable[[], object], repeats: int = 9) -> float:
    return statistics.median(timed(action) for _ in range(repeats))


def warm_memory() -> None:
    """A virtual machine may hand idle memory back, and whoever touches it first pays for it."""
    bytearray(b"x").ljust(3_000_000_000)


class Peak:
    """Samples a process's memory every 10 ms, while `watching` is true."""

    def __init__(self, pid: int, *, anonymous: bool = False) -> None:
        self.watching = True
        self._process, self._anonymous = psutil.Process(pid), anonymous
        self.start = self.most = self._now()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> "Peak":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    @property
    def rise(self) -> int:
        return self.most - self.start

    def _now(self) -> int:
        try:
            if not (self._anonymous and psutil.LINUX):
                return int(self._process.memory_info().rss)
            # psutil lumps shared anonymous mappings, which hold the bands, with mapped files.
            status = Path(f"/proc/{self._process.pid}/status").read_text()
        except (psutil.Error, OSError):
            return 0
        return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)))

    def _watch(self) -> None:
        while not self._done.wait(0.01):
            if self.watching:
                self.most = max(self.most, self._now())
