"""Which input goes to which output."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..upscaler.files.formats import FORMATS
from ..upscaler.files.write.assembly import seal_of
from ..upscaler.files.write.destinations import NamedFile
from ..upscaler.files.write.staging import remove_abandoned
from ..upscaler.options import UpscaleError
from .inputs import IMAGE_SUFFIXES, Input, identities


class Targets:
    def __init__(
        self,
        inputs: Sequence[Input],
        model: Path,
        *,
        output: str | None,
        suffix: str,
        format: str | None,
        overwrite: bool,
    ) -> None:
        if not output and not suffix:
            raise UpscaleError("Say where the results go, with -o or --suffix.")
        if re.search(r'[/\\:*?"<>|\0]', suffix):
            raise UpscaleError(f"--suffix {suffix} cannot be part of a file's name.")
        self._output = Path(output) if output else None
        self._suffix = suffix
        self._is_file = bool(output and _names_a_file(output))
        self.format = self._file_format(format, len(inputs)) if self._is_file else format or "png"
        if self._output and not self._is_file and self._output.is_file():
            raise UpscaleError(f"{output} is a file, but its name is not that of an image.")
        self._overwrite = overwrite or self._is_file
        self.inputs = self._without_earlier_outputs(inputs)
        self._protected = set(identities([model, *(item.path for item in self.inputs)]))
        self._claimed: dict[str, Path] = {}
        self._tidied: set[Path] = set()

    def claim(self, item: Input) -> NamedFile:
        """The input's output, or an error that says why it cannot have it."""
        path = self._path_for(item)
        if self._protected.intersection(identities([path])):
            raise UpscaleError(
                f"Its output would overwrite the input {path}; choose another -o, or add --suffix."
            )
        # Without regard to case, as on the disks of Windows and macOS.
        other = self._claimed.setdefault(os.path.abspath(path).casefold(), item.path)
        if other != item.path:
            raise UpscaleError(f"Its output {path} is already that of {other}; rename one of them.")
        if path.parent not in self._tidied:
            self._tidied.add(path.parent)
            remove_abandoned(path.parent)
        destination = NamedFile(path, self._overwrite)
        destination.check()
        return destination

    def _path_for(self, item: Input) -> Path:
        if self._output and self._is_file:
            return self._output
        folder = self._output / item.subfolder if self._output else item.path.parent
        return folder / (item.path.stem + self._suffix + FORMATS[self.format].suffixes[0])

    def _file_format(self, format: str | None, input_count: int) -> str:
        assert self._output is not None
        output, extension = self._output, self._output.suffix.lower()
        fitting = [name for name, kind in FORMATS.items() if extension in kind.suffixes]
        if not fitting:
            raise UpscaleError(
                f"Encore writes no {extension} files; use .png, .jpg, .webp or .tif."
            )
        if format and format not in fitting:
            raise UpscaleError(f"--format {format} does not fit the name {output}.")
        if input_count > 1:
            raise UpscaleError(f"There are several inputs, so -o must be a folder, not {output}.")
        if self._suffix:
            raise UpscaleError(f"With --suffix, -o must be a folder, not {output}.")
        return format or fitting[0]

    def _without_earlier_outputs(self, inputs: Sequence[Input]) -> list[Input]:
        """Where outputs lie among the inputs, a second run must not take them for new photos."""
        outputs: set[object] = set()
        for item in inputs:
            outputs |= set(identities([self._path_for(item)])) - set(identities([item.path]))

        stems = {(item.path.parent, item.path.stem) for item in inputs}

        def is_earlier_output(item: Input) -> bool:
            folder, stem = item.path.parent, item.path.stem
            is_likely = not outputs.isdisjoint(identities([item.path]))
            if not (is_likely or item.named) and self._suffix:
                # It may be from a run with another suffix or format, or its photo may be gone.
                has_photo = any((folder, stem[:end]) in stems for end in range(1, len(stem)))
                is_beside = {*identities([folder])} == {*identities([self._path_for(item).parent])}
                is_likely = is_beside and (has_photo or stem.endswith(self._suffix))
            return is_likely and seal_of(item.path) is not None

        return [item for item in inputs if not is_earlier_output(item)]


def _names_a_file(output: str) -> bool:
    is_folder = os.path.isdir(output) or output.endswith(("/", os.sep))
    return Path(output).suffix.lower() in IMAGE_SUFFIXES and not is_folder
