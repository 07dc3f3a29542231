"""Which input goes to which output."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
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
        self._with_doubtful_output: set[Input] = set()
        self.earlier_outputs = self._earlier_outputs(inputs)
        self.inputs = [item for item in inputs if item not in self.earlier_outputs]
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
        destination = NamedFile(path, self._overwrite, item in self._with_doubtful_output)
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

    def _earlier_outputs(self, inputs: Sequence[Input]) -> set[Input]:
        """Where outputs lie among the inputs, a second run must not take them for new photos."""
        is_sealed = cache(lambda item: seal_of(item.path) is not None)
        by_output, by_stem = defaultdict(list), defaultdict(list)
        for item in inputs:
            by_stem[item.path.parent, item.path.stem].append(item)
            for output in {*identities([self._path_for(item)])} - {*identities([item.path])}:
                by_output[output].append(item)

        def is_earlier_output(item: Input) -> bool:
            folder, stem = item.path.parent, item.path.stem
            if sources := [it for own in identities([item.path]) for it in by_output.get(own, ())]:
                if all(map(is_sealed, sources)):  # it may as well be the output of another photo
                    self._with_doubtful_output.update(sources)
                return not item.path.is_symlink() and is_sealed(item)
            if item.named:
                return False
            # It may be from a run with another suffix or format, or its photo may be gone.
            starts = (by_stem.get((folder, stem[:end]), ()) for end in range(1, len(stem)))
            has_photo = any(not is_sealed(it) for found in starts for it in found)
            has_suffix = bool(self._suffix) and stem.endswith(self._suffix)
            is_beside = has_suffix and (
                {*identities([folder])} == {*identities([self._path_for(item).parent])}
            )
            return (has_photo or is_beside) and is_sealed(item)

        return set(filter(is_earlier_output, inputs))


def _names_a_file(output: str) -> bool:
    is_folder = os.path.isdir(output) or output.endswith(("/", os.sep))
    return Path(output).suffix.lower() in IMAGE_SUFFIXES and not is_folder
