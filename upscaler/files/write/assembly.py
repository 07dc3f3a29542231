"""Putting a file together from its stored head and body, its metadata and its seal.

A seal is a digest of the rest of the file, in the file's last bytes. By it the command knows an
output of its own that nobody has changed since. That needs no record elsewhere, so it still works
after a kill, with the cache off, and on another machine.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import xxhash

from ..metadata.bundle import Metadata
from .codec import Codec
from .jpeg import Jpeg
from .png import Png
from .tiff import Tiff
from .webp import Webp

CODECS: dict[str, type[Codec]] = {
    "png": Png,
    "png16": Png,
    "jpeg": Jpeg,
    "webp": Webp,
    "tiff": Tiff,
}

_MARK = b"Encore"
_SEAL_BYTES = len(_MARK) + 16
_READ_BYTES = 2**20


def assemble(
    file: IO[bytes],
    codec: type[Codec],
    head: bytes,
    body: Iterable[bytes | memoryview],
    body_size: int,
    metadata: Metadata,
    *,
    sealed: bool,
) -> None:
    ending_size = len(codec.ending(bytes(_SEAL_BYTES * sealed)))
    head, after = codec.add_metadata(head, metadata, body_size + ending_size)
    state = xxhash.xxh3_128()
    for parts in ([head], body, [after]):
        for part in parts:
            file.write(part)
            if sealed:
                state.update(part)
    file.write(codec.ending(_MARK + state.digest() if sealed else b""))


def seal_of(path: Path) -> bytes | None:
    """The file's seal, if it has one and is still as the command wrote it."""
    if not path.is_file():
        return None
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(8)
        for codec in CODECS.values():
            if start.startswith(codec.signatures):
                return _check_seal(file, codec)
    return None


def _check_seal(file: IO[bytes], codec: type[Codec]) -> bytes | None:
    left = file.seek(-len(codec.ending(bytes(_SEAL_BYTES))), os.SEEK_END)
    if _MARK not in (ending := file.read()):
        return None
    file.seek(0)
    state = xxhash.xxh3_128()
    while part := file.read(min(left, _READ_BYTES)):
        state.update(part)
        left -= len(part)
    seal = _MARK + state.digest()
    return seal if ending == codec.ending(seal) else None
