"""Finding the files that the command's arguments stand for."""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".gif"),
    *(".avif", ".bmp", ".tga", ".heic", ".heif", ".hif", ".jxl", ".psd", ".exr"),
)
# What macOS keeps beside each file on a foreign disk, and an output that is being written.
_HIDDEN_PREFIXES = ("._", ".encore-")
# A Synology server's thumbnails, and the bins of such a server and of Windows.
_HIDDEN_FOLDERS = (".", "@eaDir", "#recycle", "$RECYCLE.BIN")


@dataclass(frozen=True, slots=True)
class Input:
    path: Path
    named: bool  # by the user, as against found in a folder
    subfolder: Path = Path()  # below the folder that the user named

    @property
    def is_meant_as_image(self) -> bool:
        """If so, a file that is not an image is worth a report."""
        return self.named or self.path.suffix.lower() in IMAGE_SUFFIXES


class Inputs:
    """`closed` are folders that a walk never enters: the output folder and the store."""

    def __init__(
        self, arguments: Sequence[str], closed: Iterable[Path], *, recursive: bool
    ) -> None:
        self.skipped_folders: list[Path] = []
        self.has_folder = False
        self._closed = set(identities(closed))
        self._recursive = recursive
        found = (item for argument in arguments for item in self._expand(argument))
        self.files = list({os.path.abspath(item.path): item for item in found}.values())

    def _expand(self, argument: str) -> Iterator[Input]:
        # Windows' shells leave wildcards to the program.
        matches = [] if os.path.lexists(argument) else sorted(glob.glob(argument))
        for path in map(Path, matches or [argument]):
            if os.path.isdir(path):
                self.has_folder = True
                yield from self._walk(path)
            else:
                yield Input(path, named=True)

    def _walk(self, root: Path) -> Iterator[Input]:
        # Windows' junctions do not count as links, and can lead in a circle.
        seen, waiting = {*self._closed, *identities([root])}, [Path()]
        while waiting:
            subfolder, inner = waiting.pop(), []
            try:
                paths = sorted((root / subfolder).iterdir())
            except OSError:
                yield Input(root / subfolder, named=True)  # opening it fails too, and is reported
                continue
            for path in paths:
                # A link to a drive that is not there counts as a file, so that it is reported.
                is_file = os.path.isfile(path) or not os.path.exists(path)
                if is_file and not path.name.startswith(_HIDDEN_PREFIXES):
                    yield Input(path, False, subfolder)
                elif os.path.isdir(path) and seen.isdisjoint(identities([path])):
                    is_hidden = path.name.startswith(_HIDDEN_FOLDERS)
                    if self._recursive and not path.is_symlink() and not is_hidden:
                        seen.update(identities([path]))
                        inner.append(subfolder / path.name)
                    else:
                        self.skipped_folders.append(path)
            waiting += reversed(inner)


def identities(paths: Iterable[Path]) -> Iterator[object]:
    """What stays the same under every name of a file, for each of these that exists."""
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            # Some network drives number no files.
            yield (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
