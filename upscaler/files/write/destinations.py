"""Where finished files go, and what they may replace there."""

import contextlib
import errno
import os
import stat
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from .assembly import seal_of
from .staging import rename_unless_taken


class Destination(Protocol):
    @property
    def folder(self) -> Path: ...

    @property
    def sealed(self) -> bool:
        """Whether its files get the seal by which the command knows its own."""

    def publish(self, staged: Path, frame: int) -> Path:
        """Give a whole file its name."""


class OccupiedError(FileExistsError):
    """The output's name is taken by a file that the command may not replace."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(errno.EEXIST, f"{path} {why}; add --overwrite to replace it")


@dataclass
class NamedFile:
    """The command's output. It replaces only the command's own files, unless told to."""

    path: Path
    overwrite: bool = False
    is_an_input: bool = False  # then an earlier output that is there may be another photo's
    replaced: str = field(default="", init=False)  # what gave way, if anything
    sealed = True

    @property
    def folder(self) -> Path:
        return self.path.parent

    def check(self) -> bytes | None:
        """Refuse a name that is taken. Returns the seal of an earlier output that is there."""
        if self.overwrite or not os.path.lexists(self.path):
            return None
        if seal := seal_of(self.path):
            return seal
        raise OccupiedError(self.path, "exists, and Encore did not write it or it was edited since")

    def publish(self, staged: Path, frame: int) -> Path:
        if not self.overwrite:
            with contextlib.suppress(FileExistsError):
                rename_unless_taken(staged, self.path)
                return self.path
            if self.check() == seal_of(staged):
                return self.path  # the same bytes are there, and keep their date
            if not self.path.stat().st_mode & stat.S_IWUSR:
                raise OccupiedError(self.path, "is read-only")
            if self.is_an_input:
                raise OccupiedError(self.path, "is another picture, and one of the inputs")
            self.replaced = "an earlier output"
        elif self.path.is_file():
            self.replaced = "the file that was there"
            if sys.platform == "win32":
                self.path.chmod(stat.S_IWRITE)  # Windows replaces no read-only file
        os.replace(staged, self.path)
        return self.path


class NumberedFiles:
    """Names as Save Image gives them. A number that is taken is passed over, never replaced."""

    sealed = False

    def __init__(self, folder: Path, stem: str, counter: int, suffix: str) -> None:
        self.folder = folder
        self._stem = stem
        self._counter = counter
        self._suffix = suffix
        self._published: dict[int, Path] = {}

    def publish(self, staged: Path, frame: int) -> Path:
        # A frame comes a second time if a hit turns out to be damaged or wrong, and is rebuilt.
        if frame in self._published:
            os.replace(staged, self._published[frame])
        stem = self._stem.replace("%batch_num%", str(frame))
        while frame not in self._published:
            path = self.folder / f"{stem}_{self._counter:05}_{self._suffix}"
            self._counter += 1
            with contextlib.suppress(FileExistsError):
                rename_unless_taken(staged, path)
                self._published[frame] = path
        return self._published[frame]
