"""The tiles of a job, in order: each reused if it can be, computed if not, and stored."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...cache_backend.draft import Draft
from ...cache_backend.entries import Blob, Bytes, DamagedError, Tile
from ...cache_backend.keys import digest_json, digest_pixels
from ...cache_backend.store import Store
from ..model.channels import output_channels
from ..model.network import Margins
from ..model.runner import Runner
from ..pixels import Frames, Pixels
from ..tiling.canvas import page_out
from ..tiling.grid import Grid

# Past this rate, making a tile again is as quick as a modest SSD, and wears nothing out.
_DISK_BYTES_PER_SECOND = 500e6
_BYTES_BEFORE_JUDGING = 64e6
# The most memory for tiles that come up again later in the same job, as in a video's still parts.
_RECURRING_BYTES = 512e6


class _Slot(NamedTuple):
    window: Frames
    margins: Margins
    shape: tuple[int, int, int]
    content: str


def _tile_key(content: str, splits: int) -> str:
    return digest_json([content, splits])


def as_pixels(data: Bytes, shape: tuple[int, int, int]) -> Pixels:
    if data.nbytes != 2 * shape[0] * shape[1] * shape[2]:
        raise DamagedError
    return data.view("<u2").reshape(shape)


class TileSupply:
    """`reuse` is the store to take tiles from, and `draft` is where they all go."""

    def __init__(
        self,
        runner: Runner,
        recipe: str,
        reuse: Store | None,
        draft: Draft | None,
        on_tile: Callable[[Bytes], None],
    ) -> None:
        self.blobs: list[Blob] = []
        self.computed = 0
        self.reused = 0
        self.saved_seconds = 0.0
        self.declined: str | None = None  # why tiles are no longer being stored
        self._runner = runner
        self._recipe = recipe
        self._reuse = reuse
        self._draft = draft
        self._on_tile = on_tile
        self._computed_bytes = 0
        self._computing_seconds = 0.0
        self._ready: dict[str, tuple[Tile, Bytes]] = {}
        self._fresh: set[str] = set()

    def tiles(self, frames: Frames, grid: Grid) -> Iterator[Pixels]:
        slots = self._slots(frames, grid)
        remaining = Counter(slot.content for slot in slots)
        if self._reuse is not None and self._draft is not None and self.declined is None:
            self._draft.gather([_tile_key(content, 0) for content in remaining])
        for at, slot in enumerate(slots):
            if not self._find(slot):
                size = self._runner.batch_size(*slot.window.shape[:2])
                self._compute(self._batch(slots[at : at + 2 * size - 1], size))
            tile, data = self._ready[slot.content]
            remaining[slot.content] -= 1
            if not remaining[slot.content] or self._ready_bytes() > _RECURRING_BYTES:
                del self._ready[slot.content]
            self._account(slot, tile, data)
            page_out(frames)
            yield as_pixels(data, slot.shape)

    def _slots(self, frames: Frames, grid: Grid) -> list[_Slot]:
        channels = output_channels(self._runner.model, frames.shape[3])
        slots = []
        for frame in frames:
            for cell in grid.cells:
                window = frame[cell.rows.read, cell.columns.read]
                margins = cell.rows.margins + cell.columns.margins
                content = digest_json([self._recipe, digest_pixels(window[None]), margins])
                slots.append(_Slot(window, margins, (*grid.tile_size(cell), channels), content))
                page_out(frames)
        return slots

    def _find(self, slot: _Slot) -> bool:
        """A tile that was made whole, before memory ran short, is as good as one made in parts."""
        if slot.content in self._ready or self._reuse is None:
            return slot.content in self._ready
        for splits in range(self._runner.splits + 1):
            started = time.perf_counter()
            found = self._reuse.tile(_tile_key(slot.content, splits))
            if found is not None and found[1].nbytes == 2 * np.prod(slot.shape):
                self._hold(slot, *found)
                self.saved_seconds += found[0].build_seconds - (time.perf_counter() - started)
                return True
        return False

    def _batch(self, ahead: list[_Slot], size: int) -> list[_Slot]:
        first, batch = ahead[0], {ahead[0].content: ahead[0]}
        for slot in ahead[1:]:
            alike = (slot.window.shape, slot.margins) == (first.window.shape, first.margins)
            if alike and len(batch) < size and not self._find(slot):
                batch[slot.content] = slot
        return list(batch.values())

    def _compute(self, batch: list[_Slot]) -> None:
        started = time.perf_counter()
        results = self._runner.run([slot.window for slot in batch], batch[0].margins)
        seconds = time.perf_counter() - started
        self._computing_seconds += seconds
        for slot, pixels in zip(batch, results, strict=True):
            data = pixels.astype("<u2", copy=False).reshape(-1).view(np.uint8)
            key = _tile_key(slot.content, self._runner.splits)
            self._hold(slot, Tile(key, Blob.of(data), seconds / len(batch)), data)
            self._fresh.add(slot.content)
            self._computed_bytes += data.nbytes
        worth = max(_BYTES_BEFORE_JUDGING, self._computing_seconds * _DISK_BYTES_PER_SECOND)
        if self._computed_bytes > worth:
            self.declined = self.declined or "computing it is faster than reading it"

    def _hold(self, slot: _Slot, tile: Tile, data: Bytes) -> None:
        data.flags.writeable = False  # it is shared with the writer, and with later frames
        self._ready[slot.content] = tile, data

    def _ready_bytes(self) -> int:
        return sum(tile.blob.size for tile, _ in self._ready.values())

    def _account(self, slot: _Slot, tile: Tile, data: Bytes) -> None:
        if slot.content in self._fresh:
            self._fresh.remove(slot.content)
            self.computed += 1
        else:
            self.reused += 1
        self.blobs.append(tile.blob)
        if self._draft is not None and self.declined is None:
            self._draft.add(tile.blob, data, tile)
        self._on_tile(data)
