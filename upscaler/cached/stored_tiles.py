"""Tiles in the store: their keys and bytes, and which of them are worth storing."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from ...cache_backend.draft import Draft
from ...cache_backend.entries import Blob, Bytes, DamagedError, Manifest, Tile
from ...cache_backend.keys import digest_json
from ...cache_backend.store import Read, Store
from ..pixels import Pixels
from ..tiles import TileCache, UpscaledTile, Window
from .engine import Engine

# Past this rate, making a tile again is as quick as a modest SSD, and wears nothing out.
_DISK_BYTES_PER_SECOND = 500e6
_BYTES_BEFORE_JUDGING = 64e6

TileShape = tuple[int, int, int]


class StoredTiles(TileCache):
    """Adds a job's tiles to a draft. If `reuse` is set, it also finds those of earlier jobs."""

    def __init__(self, engine: Engine, store: Store, draft: Draft, *, reuse: bool) -> None:
        self.blobs: list[Blob] = []
        self.saved_seconds = 0.0
        self.declined: str | None = None  # why tiles are no longer being stored
        self._runner = engine.runner
        self._recipe = digest_json(engine.recipe)
        self._store = store
        self._draft = draft
        self._reuse = reuse
        self._computed_bytes = 0
        self._computing_seconds = 0.0

    def prefetch(self, windows: Sequence[Window]) -> None:
        if self._reuse and self.declined is None:
            self._draft.gather(list(dict.fromkeys(self._key(window, 0) for window in windows)))

    def load(self, window: Window) -> UpscaledTile | None:
        """A tile that was made whole, before memory ran short, is as good as one made in parts."""
        for splits in range(self._runner.splits + 1) if self._reuse else ():
            started = time.perf_counter()
            found = self._store.tile(self._key(window, splits))
            if found is not None and found[1].nbytes == byte_size(window.tile_shape):
                seconds, pixels = found[0].build_seconds, _as_pixels(found[1], window.tile_shape)
                self.saved_seconds += seconds - (time.perf_counter() - started)
                return UpscaledTile(pixels, splits, seconds, is_new=False)
        return None

    def save(self, window: Window, tile: UpscaledTile) -> None:
        if tile.is_new:
            self._judge(tile)
        if self.declined is None:
            data = tile.pixels.astype("<u2", copy=False).reshape(-1).view(np.uint8)
            blob = Blob.of(data)
            self.blobs.append(blob)
            self._draft.add(blob, data, Tile(self._key(window, tile.splits), blob, tile.seconds))

    def _judge(self, tile: UpscaledTile) -> None:
        self._computed_bytes += tile.pixels.nbytes
        self._computing_seconds += tile.seconds
        worth = max(_BYTES_BEFORE_JUDGING, self._computing_seconds * _DISK_BYTES_PER_SECOND)
        if self._computed_bytes > worth:
            self.declined = self.declined or "computing it is faster than reading it"

    def _key(self, window: Window, splits: int) -> str:
        return digest_json([self._recipe, window.digest, splits])


def read_tiles(
    manifest: Manifest, read: Read, shapes: Sequence[TileShape], skip: int = 0
) -> Iterator[Pixels]:
    """The tiles of an entry, which are its last blobs, less the first `skip` of them."""
    if manifest.meta["tiles"] != len(shapes) or len(manifest.blobs) < len(shapes):
        raise DamagedError
    stored = list(zip(manifest.blobs[-len(shapes) :], shapes, strict=True))
    return (_as_pixels(read(blob), shape) for blob, shape in stored[skip:])


def byte_size(shape: TileShape) -> int:
    return 2 * math.prod(shape)


def _as_pixels(data: Bytes, shape: TileShape) -> Pixels:
    if data.nbytes != byte_size(shape):
        raise DamagedError
    return data.view("<u2").reshape(shape)
