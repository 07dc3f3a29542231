"""What the store needs to know of the outside world. Tests pass in their own."""

import ctypes
import random
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil


def free_space(folder: Path) -> int:
    """Free bytes on the disk where the folder is, or will be."""
    existing = next((path for path in (folder, *folder.parents) if path.exists()), folder)
    return shutil.disk_usage(existing).free


def free_memory() -> int:
    return psutil.virtual_memory().available


class Heap:
    """glibc keeps what is freed in the middle of its heap until asked, and tensors fragment it."""

    def __init__(self, slack: int) -> None:
        self._trim = sys.platform == "linux" and getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._process = psutil.Process()
        self._slack = slack
        self._limit = self._process.memory_info().rss + slack

    def trim_if_grown(self) -> None:
        if self._trim and self._process.memory_info().rss > self._limit:
            self._trim(0)
            self._limit = self._process.memory_info().rss + self._slack


@dataclass(frozen=True)
class Machine:
    clock: Callable[[], float] = time.time
    free_space: Callable[[Path], int] = free_space
    free_memory: Callable[[], int] = free_memory
    # A generator of its own: the global one belongs to the user's nodes, which may have seeded it.
    chance: Callable[[], float] = random.SystemRandom().random
