"""What the store needs to know of the outside world. Tests pass in their own."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import psutil

PATIENCE_SECONDS = 0.9


def free_space(folder: Path) -> int:
    """Free bytes on the disk where the folder is, or will be."""
    existing = next((path for path in (folder, *folder.parents) if path.exists()), folder)
    return shutil.disk_usage(existing).free


def free_memory() -> int:
    return psutil.virtual_memory().available


@dataclass(frozen=True)
class Machine:
    clock: Callable[[], float] = time.time
    free_space: Callable[[Path], int] = free_space
    free_memory: Callable[[], int] = free_memory
    # The seconds that a job may lose to a locked, slow or hung store.
    patience: float = field(default_factory=lambda: PATIENCE_SECONDS)
    # A generator of its own: the global one belongs to the user's nodes, which may have seeded it.
    chance: Callable[[], float] = random.SystemRandom().random
