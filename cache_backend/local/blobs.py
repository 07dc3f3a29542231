"""Blob files: written in two phases, checked whenever they are read."""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

from ..entries import Blob, Bytes, DamagedError
from ..keys import digest

SHARDS = tuple(f"{number:02x}" for number in range(256))
_BLOB_NAME = re.compile(r"[0-9a-f]{32}")
_STAGED_NAME = re.compile(r"(\d{1,10})-[0-9a-f]{32}\.part")
_ABANDONED_SECONDS = 3600
_STEP_BYTES = 2**23  # progress is reported after each step

OnBytes = Callable[[int], None]


class BlobFolder:
    """Lists and deletes only files whose names it could have made, so it can share a folder."""

    def __init__(self, store_folder: Path, on_progress: OnBytes) -> None:
        self._on_progress = on_progress
        self.root = store_folder / "encore-blobs"
        self._staging = os.path.join(self.root, "staging")

    def path(self, name: str) -> str:
        if not _BLOB_NAME.fullmatch(name):  # names come from the index, which may be damaged
            raise DamagedError
        return f"{self.root}{os.sep}{name[:2]}{os.sep}{name}"

    def read(self, blob: Blob, on_progress: OnBytes | None = None) -> Bytes:
        """The blob's bytes, in a new array. Raises DamagedError unless they are intact."""
        try:
            with open(self.path(blob.digest), "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size != blob.size:
                    raise DamagedError(blob, file_found=False)
                data = _buffer(blob.size)
                filled = 0
                while count := file.readinto(data[filled : filled + _STEP_BYTES].data):
                    filled += count
                    (on_progress or self._on_progress)(count)
        except (FileNotFoundError, NotADirectoryError):
            raise DamagedError(blob, file_found=False) from None
        if digest(data) != blob.digest:
            raise DamagedError(blob)
        return data

    def is_intact(self, blob: Blob) -> bool:
        try:
            self.read(blob)
        except (DamagedError, OSError):
            return False
        return True

    def exists(self, blob: Blob) -> bool:
        return os.path.exists(self.path(blob.digest))

    def was_used(self) -> bool:
        return any(self.root.glob("[0-9a-f][0-9a-f]"))

    def stage(self, data: Bytes) -> str:
        """Write a temporary file. It is not synced: the checksum catches what a power cut loses."""
        staged = os.path.join(self._staging, f"{os.getpid()}-{uuid.uuid4().hex}.part")
        if not os.path.isdir(self._staging):
            self.root.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.root.mkdir(0o700, exist_ok=True)
            os.makedirs(self._staging, exist_ok=True)
        try:
            with open(staged, "xb") as file:
                flat = data.reshape(-1)
                for start in range(0, len(flat), _STEP_BYTES):
                    self._on_progress(file.write(flat[start : start + _STEP_BYTES].data))
        except OSError:
            discard(staged)
            raise
        return staged

    def place(self, staged: str, blob: Blob) -> None:
        """Give a temporary file its name. The caller holds the index's write lock."""
        path = self.path(blob.digest)
        try:
            os.replace(staged, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(staged, path)
        except PermissionError:
            # Windows cannot replace a file that a reader has open. Its bytes may be the right ones.
            if not self.is_intact(blob):
                raise
            discard(staged)

    def delete(self, name: str) -> None:
        """A file that Windows holds open stays behind as an orphan, until the next clean-up."""
        with contextlib.suppress(DamagedError):
            discard(self.path(name))

    def names_in(self, shard: str) -> set[str]:
        return {
            file.name
            for file in _files_in(os.path.join(self.root, shard))
            if _BLOB_NAME.fullmatch(file.name) and file.name.startswith(shard)
        }

    def abandoned(self) -> list[str]:
        """Temporary files whose writer has died. Old ones count too, as process ids are reused."""
        paths = []
        for file in _files_in(self._staging):
            with contextlib.suppress(FileNotFoundError):
                if (match := _STAGED_NAME.fullmatch(file.name)) and (
                    not psutil.pid_exists(int(match[1]))
                    or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS
                ):
                    paths.append(file.path)
        return paths


def _buffer(size: int) -> Bytes:
    """An uninitialised or zeroed array, whichever is quicker to fill at this size.

    From 4 MB on, numpy asks for huge pages. That is slower than reusing freed memory, which malloc
    does up to 32 MB, so a bytearray serves those sizes.
    """
    is_tile_sized = 2**22 <= size < 2**25
    return np.frombuffer(bytearray(size), np.uint8) if is_tile_sized else np.empty(size, np.uint8)


def discard(path: str | Path) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _files_in(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as files:
        yield from (file for file in files if file.is_file(follow_symlinks=False))
