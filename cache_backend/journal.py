"""The queue's journal on disk. docs/store-format.md shows its files.

Each running host has a folder of its own and holds the lock in it, which the system releases
however the process ends. A starting host takes over the jobs in folders whose lock is free.
"""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from .local.blobs import discard

_ROOT_NAME = "queue"
_SESSION_NAME = re.compile(r"([0-9a-f]{32})-[0-9a-f]{32}")
_JOB_FILE_NAME = re.compile(r"([0-9a-f]{32})\.(job|started|part)")
_OWNER_LOCK = "owner.lock"
_START_SECONDS = 10

# A job is "stopped" if it was running when its process left in good order.
State = Literal["waiting", "running", "stopped"]


class Journal:
    """One process's part of the journal. Every method may block on the disk, or raise OSError."""

    def __init__(self, home: Path, host: str) -> None:
        """`host` is the digest of what tells this host from others that share its folder."""
        self._root = home / _ROOT_NAME
        self._folder = self._root / f"{host}-{uuid.uuid4().hex}"
        self._host = host
        self._owner = FileLock(self._folder / _OWNER_LOCK, thread_local=False)

    def open(self) -> list[str]:
        """Take over what earlier processes left, and return the names of those jobs."""
        self._root.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._root.mkdir(0o700, exist_ok=True)
        with FileLock(self._root / "start.lock", timeout=_START_SECONDS):
            self._owner.release(force=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._owner.acquire(timeout=0)
            for folder, host in _sessions(self._root):
                if folder != self._folder:
                    with contextlib.suppress(OSError):
                        self._meet(folder, host)
        return list(self.names())

    def close(self) -> None:
        self._owner.release(force=True)

    def names(self) -> set[str]:
        return {file.stem for file in _job_files(self._folder) if file.suffix == ".job"}

    def write(self, name: str, summary: str, content: str, *, replace: bool = False) -> None:
        """Each text is one line of JSON. A file that is being replaced stays whole throughout."""
        data = f"{summary}\n{content}".encode()
        try:
            self._write(name, data, replace)
        except FileNotFoundError:  # the user has deleted Encore's folder
            self.open()
            self._write(name, data, replace)

    def set_state(self, name: str, state: State) -> None:
        if state == "waiting":
            discard(self._path(name, "started"))
        else:
            with open(self._path(name, "started"), "wb", opener=_open_private) as file:
                file.write(b"stopped" if state == "stopped" else b"")

    def state(self, name: str) -> State:
        try:
            return "stopped" if os.path.getsize(self._path(name, "started")) else "running"
        except FileNotFoundError:
            return "waiting"

    def summary(self, name: str) -> Any:
        with open(self._path(name, "job"), "rb") as file:
            return json.loads(file.readline())

    def content(self, name: str) -> Any:
        with open(self._path(name, "job"), "rb") as file:
            file.readline()
            return json.loads(file.read())

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path(name, "job"))
        self.set_state(name, "waiting")

    def _path(self, name: str, kind: str) -> str:
        return f"{self._folder}{os.sep}{name}.{kind}"

    def _write(self, name: str, data: bytes, replace: bool) -> None:
        path = self._path(name, "part" if replace else "job")
        try:
            with open(path, "wb", len(data), opener=_open_private) as file:
                file.write(data)
            if replace:
                os.replace(path, self._path(name, "job"))
        except OSError:
            discard(path)
            raise

    def _meet(self, folder: Path, host: str) -> None:
        """Two hosts that have ever run at once are told apart for good, by an empty file.

        Any other host takes over a dead one's jobs, since a restart may get a new port.
        """
        distinct = self._root / f"{'+'.join(sorted((host, self._host)))}.distinct"
        try:
            with FileLock(folder / _OWNER_LOCK, timeout=0):
                if distinct.exists():
                    return
                for file in _job_files(folder):
                    if file.suffix == ".part":
                        file.unlink()
                    else:
                        file.replace(self._folder / file.name)
        except Timeout:
            if host != self._host:
                distinct.touch()
            return
        discard(folder / _OWNER_LOCK)
        folder.rmdir()


def clear(home: Path) -> int:
    """Remove every job of every host, running or not. Returns how many there were."""
    files = [file for folder, _ in _sessions(home / _ROOT_NAME) for file in _job_files(folder)]
    for file in files:
        file.unlink(missing_ok=True)
    return sum(file.suffix == ".job" for file in files)


def _sessions(root: Path) -> Iterator[tuple[Path, str]]:
    for name in _listing(root):
        if match := _SESSION_NAME.fullmatch(name):
            yield root / name, match[1]


def _job_files(folder: Path) -> list[Path]:
    return [folder / name for name in _listing(folder) if _JOB_FILE_NAME.fullmatch(name)]


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
