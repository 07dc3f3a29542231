"""Tiles in the store: their keys and bytes, and which of them are worth storing."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from ...cache_backend.draft import Draft
from ...cache_backend.entries import Blob, Bytes, DamagedError, Manifest, Phrase, Tile
from ...cache_backend.keys import digest_json
from ...cache_backend.store import Read, Store
from ..levels import from_pixels, to_pixels
from ..tiles import TileCache, UpscaledTile, Window
from .engine import Engine
from .helper import Helper

# Past this rate, making a tile again is as quick as a modest SSD, and wears nothing out.
_DISK_BYTES_PER_SECOND = 500e6
_BYTES_BEFORE_JUDGING = 64e6
_MOST_READERS = 3

TileShape = tuple[int, int, int]


class StoredTiles(TileCache):
    """Adds a job's tiles to a draft. If `reuse` is set, it also finds those of earlier jobs.

    Tiles are hashed and handed to the store by the helper, while the job goes on.
    """

    def __init__(
        self, engine: Engine, store: Store, draft: Draft, helper: Helper, *, reuse: bool
    ) -> None:
        self.blobs: list[Blob] = []
        self.saved_seconds = 0.0
        self.declined: str | None = None  # why tiles are no longer being stored
        self._engine = engine
        self._recipe = digest_json(engine.recipe)
        self._store = store
        self._draft = draft
        self._helper = helper
        self._reuse = reuse
        self._computed_bytes = 0
        self._computing_seconds = 0.0

    def prefetch(self, windows: Sequence[Window]) -> None:
        if self._reuse and self.declined is None and self._store.remote is not None:
            paths = self._engine.shared_paths
            keys = (self._key(window, path, 0) for window in windows for path in paths)
            self._draft.gather(list(dict.fromkeys(keys)))

    def load(self, window: Window) -> UpscaledTile | None:
        """A tile that was made whole, before memory ran short, is as good as one made in parts."""
        runner, started = self._engine.runner, time.perf_counter()
        ways = itertools.product(range(runner.splits + 1), runner.paths)
        for splits, path in ways if self._reuse else ():
            found = self._store.tile(self._key(window, path, splits))
            if found is not None and found[1].nbytes == byte_size(window.tile_shape):
                seconds, levels = found[0].build_seconds, _as_levels(found[1], window.tile_shape)
                self.saved_seconds += seconds - (time.perf_counter() - started)
                return UpscaledTile(levels, path, splits, seconds, is_new=False)
        return None

    def save(self, window: Window, tile: UpscaledTile) -> None:
        if tile.is_new:
            self._judge(tile)
        if self.declined is None:
            data = to_pixels(tile.in_main_memory()).astype("<u2", copy=False)
            key = self._key(window, tile.path, tile.splits)
            self._helper.wait()  # so that tiles cannot pile up in memory
            self._helper.start(partial(self._add, key, data.ravel().view("u1"), tile.seconds))

    def _add(self, key: str, data: Bytes, seconds: float) -> None:
        blob = Blob.of(data)
        self.blobs.append(blob)
        self._draft.add(blob, data, Tile(key, blob, seconds))

    def _judge(self, tile: UpscaledTile) -> None:
        self._computed_bytes += tile.levels.nbytes
        self._computing_seconds += tile.seconds
        worth = max(_BYTES_BEFORE_JUDGING, self._computing_seconds * _DISK_BYTES_PER_SECOND)
        if self._computed_bytes > worth:
            self.declined = self.declined or Phrase("upscale.quick")

    def _key(self, window: Window, path: str, splits: int) -> str:
        return digest_json([self._recipe, window.digest, path, splits])


def read_tiles(
    manifest: Manifest, read: Read, shapes: Sequence[TileShape], skip: int = 0
) -> Iterator[Tensor]:
    """The tiles of an entry, which are its last blobs, less the first `skip` of them."""
    if manifest.meta["tiles"] != len(shapes) or len(manifest.blobs) < len(shapes):
        raise DamagedError
    blobs = manifest.blobs[-len(shapes) :][skip:]
    return map(_as_levels, _read_ahead(read, blobs), shapes[skip:])


def _read_ahead(read: Read, blobs: Sequence[Blob]) -> Iterator[Bytes]:
    """The next few blobs are read and checked on other threads while this one is put in place."""
    ahead = min(torch.get_num_threads() // 4, _MOST_READERS, len(blobs) - 1)
    if not ahead:
        yield from map(read, blobs)
        return
    with ThreadPoolExecutor(ahead, "encore-read") as pool:
        reading = deque(pool.submit(read, blob) for blob in blobs[:ahead])
        for blob in blobs[ahead:]:
            reading.append(pool.submit(read, blob))
            yield reading.popleft().result()
        while reading:
            yield reading.popleft().result()


def byte_size(shape: TileShape) -> int:
    return 2 * math.prod(shape)


def _as_levels(data: Bytes, shape: TileShape) -> Tensor:
    if data.nbytes != byte_size(shape):
        raise DamagedError
    return from_pixels(data.view("<u2").reshape(shape))
