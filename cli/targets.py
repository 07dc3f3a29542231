"""Which input goes to which output."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..upscaler.files.formats import FORMATS
from ..upscaler.options import UpscaleError

# A file with such a name is meant as an image, so one that cannot be read is worth a report.
IMAGE_SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".gif", ".avif"),
    *(".bmp", ".tga", ".heic", ".heif", ".jxl", ".psd", ".exr"),
)


@dataclass(frozen=True)
class Input:
    path: Path
    named: bool  # by the user, as against found in a folder


class Targets:
    def __init__(self, inputs: Sequence[str], output: str, format: str | None, model: Path) -> None:
        self.inputs = list({os.path.abspath(item.path): item for item in _expand(inputs)}.values())
        self._output = Path(output)
        suffix = self._output.suffix.lower()
        self._is_file = suffix in IMAGE_SUFFIXES and not (
            self._output.is_dir() or output.endswith(("/", os.sep))
        )
        fitting = [name for name, kind in FORMATS.items() if suffix in kind.suffixes]
        if self._is_file and not fitting:
            raise UpscaleError(f"Encore writes no {suffix} files; use .png, .jpg, .webp or .tif.")
        self.format = format or (fitting[0] if self._is_file else "png")
        if self._is_file and self.format not in fitting:
            raise UpscaleError(f"--format {self.format} does not fit the name {output}.")
        if self._is_file and len(self.inputs) > 1:
            raise UpscaleError(f"There are several inputs, so -o must be a folder, not {output}.")
        if not self._is_file and self._output.is_file():
            raise UpscaleError(f"{output} is a file, but its name is not that of an image.")
        self._protected = set(_identities([model, *(item.path for item in self.inputs)]))
        self._written: dict[str, Path] = {}

    def path_for(self, source: Path) -> Path:
        path = self._output
        if not self._is_file:
            path /= source.stem + FORMATS[self.format].suffixes[0]
        if self._protected.intersection(_identities([path])):
            raise UpscaleError(f"Its output would overwrite the input {path}; choose another -o.")
        # Without regard to case, as on the disks of Windows and macOS.
        if other := self._written.get(path.name.casefold()):
            raise UpscaleError(f"Its output {path} is already that of {other}; rename one of them.")
        return path

    def mark_written(self, source: Path, path: Path) -> None:
        self._written[path.name.casefold()] = source


def _expand(inputs: Sequence[str]) -> Iterator[Input]:
    for text in inputs:
        # Windows' shells leave wildcards to the program.
        for name in [text] if os.path.lexists(text) else sorted(glob.glob(text)) or [text]:
            if os.path.isdir(name):
                files = (path for path in sorted(Path(name).iterdir()) if path.is_file())
                yield from (Input(path, False) for path in files if not path.name.startswith("._"))
            else:
                yield Input(Path(name), True)


def _identities(paths: Sequence[Path]) -> Iterator[object]:
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            # Some network drives number no files.
            yield (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
