"""The tiles of a job, in order. Each is taken from a cache if it is there, and else computed."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..cache_backend.keys import digest_json, digest_pixels
from .levels import download
from .model.channels import output_channels
from .model.paths import Margins
from .model.runner import Runner
from .pixels import Frames
from .tiling.canvas import page_out
from .tiling.grid import Grid

# The most memory for tiles that come up again later in the same job, as in a video's still parts.
_RECURRING_BYTES = 512e6


class Window(NamedTuple):
    """The part of the input that the model sees to make one tile."""

    pixels: Frames
    margins: Margins
    tile_shape: tuple[int, int, int]
    digest: str  # windows with the same digest give the same tile


@dataclass
class UpscaledTile:
    levels: Tensor
    path: str
    splits: int  # how often its window was halved for lack of memory
    seconds: float  # that the model took for it
    is_new: bool  # computed by this job, and not yet handed on

    def in_main_memory(self) -> Tensor:
        """Moves the levels there, so that they cross from the device only once."""
        self.levels = download(self.levels)
        return self.levels


class TileCache:
    """Where tiles are looked for, and what is told of each one. This one holds none."""

    def prefetch(self, windows: Sequence[Window]) -> None:
        """These windows are about to be asked for."""

    def load(self, window: Window) -> UpscaledTile | None:
        return None

    def save(self, window: Window, tile: UpscaledTile) -> None:
        """Called for every tile of the job in order, whether it was computed or reused."""


class TileSource:
    def __init__(
        self,
        runner: Runner,
        cache: TileCache,
        on_tile: Callable[[int], None],
        before_model: Callable[[], None] = lambda: None,
    ) -> None:
        self.computed = 0
        self.reused = 0
        self.paths: set[str] = set()
        self._runner = runner
        self._cache = cache
        self._on_tile = on_tile
        self._before_model = before_model
        self._ready: dict[str, UpscaledTile] = {}

    def tiles(self, frames: Frames, grid: Grid, *, for_device: bool = False) -> Iterator[Tensor]:
        """Levels that the caller may blend in place.

        A tile that the cache has moved to main memory is handed on from there, unless the caller
        has more work for the device and says so with `for_device`.
        """
        windows = self._windows(frames, grid)
        remaining = Counter(window.digest for window in windows)
        self._cache.prefetch(windows)
        for at, window in enumerate(windows):
            if not self._find(window):
                size = self._runner.batch_size(*window.pixels.shape[:2])
                self._compute(self._batch(windows[at : at + 2 * size - 1], size))
            remaining[window.digest] -= 1
            is_blended = grid.feather > 0 and at % (len(grid.rows) * len(grid.columns)) > 0
            page_out(frames)
            yield self._hand_on(window, remaining[window.digest] > 0, is_blended, for_device)

    def _hand_on(self, window: Window, recurs: bool, is_blended: bool, for_device: bool) -> Tensor:
        tile = self._ready[window.digest]
        as_made = tile.levels
        if recurs and self._ready_bytes() <= _RECURRING_BYTES:
            tile.in_main_memory()
        else:
            del self._ready[window.digest]
        self._cache.save(window, tile)
        self.paths.add(tile.path)
        self.computed += tile.is_new
        self.reused += not tile.is_new
        tile.is_new = False
        self._on_tile(self.computed + self.reused)
        levels = as_made if for_device else tile.levels
        # What is in main memory may be shared with the cache, and with later frames.
        return levels.clone() if is_blended and levels.is_cpu else levels

    def _windows(self, frames: Frames, grid: Grid) -> list[Window]:
        channels = output_channels(self._runner.model, frames.shape[3])
        windows = []
        for frame in frames:
            for cell in grid.cells:
                pixels = frame[cell.rows.read, cell.columns.read]
                margins = cell.rows.margins + cell.columns.margins
                digest = digest_json([digest_pixels(pixels[None]), margins])
                windows.append(Window(pixels, margins, (*grid.tile_size(cell), channels), digest))
                page_out(frames)
        return windows

    def _find(self, window: Window) -> bool:
        if window.digest not in self._ready and (tile := self._cache.load(window)) is not None:
            self._ready[window.digest] = tile
        return window.digest in self._ready

    def _batch(self, ahead: list[Window], size: int) -> list[Window]:
        """The first window, and those soon after it that have its shape and are needed too."""
        first, batch = ahead[0], {ahead[0].digest: ahead[0]}
        for window in ahead[1:]:
            alike = (window.pixels.shape, window.margins) == (first.pixels.shape, first.margins)
            if alike and len(batch) < size and not self._find(window):
                batch[window.digest] = window
        return list(batch.values())

    def _compute(self, batch: list[Window]) -> None:
        self._before_model()
        started = time.perf_counter()
        results, path = self._runner.run([window.pixels for window in batch], batch[0].margins)
        seconds = (time.perf_counter() - started) / len(batch)
        for window, levels in zip(batch, results, strict=True):
            tile = UpscaledTile(levels, path, self._runner.splits, seconds, is_new=True)
            self._ready[window.digest] = tile

    def _ready_bytes(self) -> int:
        return sum(tile.levels.nbytes for tile in self._ready.values())
