"""Files that a node's inputs name. Native code may open those without Python seeing it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

import folder_paths

from .reads import Read
from .tracer import Observation

_LONGEST_PATH = 1000
_MOST_TEXTS = 1000


def texts_in(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if type(value) is str:
            yield value
        elif type(value) in (dict, list) and len(value) <= _MOST_TEXTS:
            inner = value.values() if isinstance(value, dict) else value
            yield from (item for item in inner if type(item) is str)


def read_named(
    seen: Observation, texts: list[str], pack_files: list[Mapping[str, list[str]]]
) -> None:
    """A third-party node may also look in the input folder, the working folder or its own."""
    for text in texts:
        text = text.strip().strip('"')
        if not 0 < len(text) < _LONGEST_PATH or "\n" in text or "\0" in text:
            continue
        places = [text] if os.path.isabs(text) else []
        if pack_files and not places and "." in text:
            places = [text, os.path.join(folder_paths.get_input_directory(), text)]
            name = PureWindowsPath(text).name
            places += [path for files in pack_files for path in files.get(name, ())]
        for path in map(os.path.abspath, filter(os.path.isfile, places)):
            if path not in seen.resolved:
                seen.read(Read("path", path))


def narrow_listings(seen: Observation, texts: list[str]) -> None:
    """A node that names its models depends on a folder's listing only for names like those."""
    endings = tuple(folder_paths.supported_pt_extensions)
    named = {text for text in texts if text.lower().endswith(endings)}
    for listing in [read for read in seen.reads if read.kind == "listing" and not read.name]:
        found = {r.name for r, it in seen.reads.items() if r.folder == listing.folder and it.files}
        if named and found <= named:
            del seen.reads[listing]
            stems = sorted({PureWindowsPath(name).stem for name in named})
            seen.read(listing._replace(name=json.dumps(stems)))


def hide_prompts(seen: Observation, texts: list[str]) -> None:
    """A node may try a prompt as a file's name. The index gets the folder in place of that text."""
    for read in [read for read in seen.reads if read.kind in ("path", "status")]:
        stem, suffix = os.path.splitext(os.path.basename(read.name).strip(". "))
        is_a_name = re.fullmatch(r"\.\w+", suffix, re.ASCII) and stem.count(" ") < 2
        if not is_a_name and any(stem in it for it in texts) and not os.path.exists(read.name):
            folder = read.name
            while not os.path.isdir(folder) and folder != os.path.dirname(folder):
                folder = os.path.dirname(folder)
            del seen.reads[read]
            seen.read(Read("folder", folder))


def drop_search_for_a_name(seen: Observation) -> None:
    """A node that saves a file first looks for a free name, which says nothing of its result."""
    for path in seen.written:
        for read in (Read("status", path), Read("folder", os.path.dirname(path))):
            seen.reads.pop(read, None)
