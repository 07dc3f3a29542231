"""Hidden .part files, through which an output appears whole or not at all.

A job that is killed cannot remove its own, so the next job in that folder does. The writer holds a
lock on its file, which the system releases however the process ends.
"""

import contextlib
import os
import platform
import re
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ....cache_backend.keys import digest

if sys.platform != "win32":
    import fcntl

_MACHINE = digest(platform.node().encode(errors="replace"))[:8]
_NAME = re.compile(r"\.encore-[0-9a-f]{12}(?:-(?P<machine>[0-9a-f]{8}))?\.part")
# A lock may not reach another machine, and some disks have none. Then only age tells.
_ABANDONED_SECONDS = 3600
# Windows has the file open in place of a lock, and must close it just before renaming it.
_RENAME_SECONDS = 10


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[tuple[IO[bytes], Path]]:
    """A new file and its path. The caller closes the file, and then gives it its real name."""
    while True:
        path = folder / f".encore-{uuid.uuid4().hex[:12]}-{_MACHINE}.part"
        with contextlib.ExitStack() as stack:
            stack.callback(_discard, path)
            file = stack.enter_context(open(path, "xb"))
            if sys.platform != "win32":
                lock = os.dup(file.fileno())  # so that the lock outlasts the caller's close
                stack.callback(os.close, lock)
                with contextlib.suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_EX)
            if path.exists():  # else another job removed it in the moment before it was locked
                yield file, path
                return


def remove_abandoned(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if match := _NAME.fullmatch(name):
                with contextlib.suppress(OSError):
                    _remove_if_abandoned(folder / name, match["machine"] in (None, _MACHINE))


def _remove_if_abandoned(path: Path, is_local: bool) -> None:
    age = time.time() - path.stat().st_mtime
    if age > _ABANDONED_SECONDS and not is_local:
        path.unlink()
    elif sys.platform == "win32":
        if is_local and age > _RENAME_SECONDS:
            path.unlink()  # Windows refuses while the writer has it open
    elif is_local:
        with open(path, "r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if isinstance(error, BlockingIOError) or age <= _ABANDONED_SECONDS:
                    return
            path.unlink()


def rename_unless_taken(source: Path, target: Path) -> None:
    """Raises FileExistsError if the name is taken, even if that happened a moment ago."""
    if sys.platform == "win32":
        os.rename(source, target)
        return
    try:
        os.link(source, target)  # `staged` removes the old name
    except FileExistsError:
        raise
    except OSError:  # FAT and some network disks have no links, so the name is claimed first
        target.touch(exist_ok=False)
        try:
            os.replace(source, target)
        except OSError:
            _discard(target)
            raise


def _discard(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
