"""The files that a job names, so that it is not resumed with other pictures or models."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import folder_paths

import nodes

from ....cache_backend.file_digests import FileState
from ....cache_backend.keys import digest_file
from ....cache_backend.reasons import Reason

_FILE_NAME = re.compile(r"[^\n\x00]{1,1000}\.\w{1,12}( ?\[(input|output|temp)\])?")
# A larger file is known by its size and date alone, since hashing it would delay the journal.
_LARGEST_HASHED = 32_000_000
_NOT_INPUTS = ("custom_nodes",)


def names_in(needed: Iterable[Mapping[str, Any]]) -> set[str]:
    """The input values that look like names of files."""
    names = set()
    for node in needed:
        for text in _texts(node.get("inputs", {})):
            if _FILE_NAME.fullmatch(text) and not (os.path.isabs(text) and _is_output(node)):
                names.add(text)
    return names


class Inputs:
    def __init__(self) -> None:
        self._places: dict[str, str] = {}  # looking through every model folder takes a while

    def describe(self, names: Iterable[str]) -> dict[str, Any]:
        """For each name that leads to a file: its size, and its digest or else its date."""
        found = {name: self._fingerprint(name) for name in names}
        return {name: fingerprint for name, fingerprint in found.items() if fingerprint}

    def problem(self, described: Mapping[str, Any]) -> Reason | None:
        for name, old in described.items():
            if (new := self._fingerprint(name)) != old:
                code = "resume.file_gone" if new is None else "resume.file_changed"
                return Reason(code, file=name)
        return None

    def _fingerprint(self, name: str) -> list[object] | None:
        with contextlib.suppress(OSError, ValueError):
            if not os.path.isfile(self._places.get(name, "")):
                if (place := next(filter(os.path.isfile, _candidates(name)), None)) is None:
                    return None
                self._places[name] = place
            state = FileState.of(self._places[name])
            return [state.size, _digest(state) if state.size <= _LARGEST_HASHED else state.modified]
        return None


@functools.lru_cache(4096)
def _digest(state: FileState) -> str:
    return digest_file(state.path)


def _candidates(name: str) -> Iterator[str]:
    plain, folder = folder_paths.annotated_filepath(name)
    yield os.path.join(folder or folder_paths.get_input_directory(), plain)
    suffix = os.path.splitext(name)[1].lower()
    for kind, (roots, suffixes) in list(folder_paths.folder_names_and_paths.items()):
        if kind not in _NOT_INPUTS and suffix in suffixes:
            yield from (os.path.join(root, name) for root in roots)


def _texts(value: object) -> Iterator[str]:
    for item in value.values() if isinstance(value, dict) else value:  # type: ignore[attr-defined]
        if isinstance(item, str):
            if "." in item:
                yield item
        elif isinstance(item, dict | list):
            yield from _texts(item)


def _is_output(node: Mapping[str, Any]) -> bool:
    """A full path in an output node is where it writes."""
    return bool(getattr(nodes.NODE_CLASS_MAPPINGS.get(node["class_type"]), "OUTPUT_NODE", False))
