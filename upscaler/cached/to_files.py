"""Upscaling into image files. The encoded bytes are stored too, so a hit decodes nothing."""

import contextlib
import itertools
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...cache_backend.entries import Bytes, DamagedError, Manifest
from ...cache_backend.local.blobs import discard
from ...cache_backend.store import Read
from ..files import png, webp
from ..files.formats import FORMATS, Profile
from ..pixels import Pieces, Shape

_CHUNK_BYTES = 4_000_000
_HEAD_BYTES = 64
_WITH_TEXT = {"png": png.with_text, "png16": png.with_text, "webp": webp.with_text}


class FileProduct:
    """One file for each frame. `text` goes into the files as they are delivered, never stored."""

    kind = "file"
    needs_tiles = False

    def __init__(
        self, shape: Shape, profile: Profile, paths: Sequence[Path], text: Mapping[str, str]
    ) -> None:
        profile.check(shape, paths[0].parent)
        self.key_parts: Mapping[str, str] = profile.key_parts()
        self._shape = shape
        self._profile = profile
        self._paths = paths
        self._text = text if profile.format in _WITH_TEXT else {}

    def make(self, pieces: Pieces, keep: Callable[[Bytes], int]) -> Mapping[str, Any]:
        from ..files.encode import encode  # loads libvips, which a hit does not need

        files = []
        for frame, frame_pieces in itertools.groupby(pieces, lambda piece: piece.frame):
            path = self._paths[frame]
            with _staged(path) as staged:
                encode(frame_pieces, self._shape, self._profile, staged)
                files.append([keep(chunk) for chunk in _chunks(staged)])
                if self._text:
                    self._deliver(_chunks(staged), path)
                else:
                    os.replace(staged, path)
        return {"shape": self._shape, "files": files}

    def restore(self, manifest: Manifest, read: Read) -> None:
        if tuple(manifest.meta["shape"]) != self._shape:
            raise DamagedError
        for path, positions in zip(self._paths, manifest.meta["files"], strict=True):
            self._deliver((read(manifest.blobs[at]) for at in positions), path)

    def _deliver(self, chunks: Iterator[Bytes], path: Path) -> None:
        """A copy, never a link: editing the delivered file must not reach the store."""
        first = next(chunks, np.empty(0, np.uint8))
        head, ending = first[:_HEAD_BYTES].tobytes(), b""
        if not head.startswith(FORMATS[self._profile.format].signatures):
            raise DamagedError
        if self._text:
            head, ending = _WITH_TEXT[self._profile.format](head, self._text)
        with _staged(path) as staged:
            with open(staged, "wb") as file:
                file.writelines([head, first[_HEAD_BYTES:].data])
                file.writelines(chunk.data for chunk in chunks)
                file.write(ending)
            os.replace(staged, path)


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A temporary name beside the file, so that it appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".encore-{uuid.uuid4().hex[:12]}.part")
    try:
        yield staged
    finally:
        discard(staged)


def _chunks(path: Path) -> Iterator[Bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield np.frombuffer(chunk, np.uint8)
