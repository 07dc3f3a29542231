"""Comparing the tiles of a stored upscale with freshly computed ones."""

from collections.abc import Callable, Iterator

from torch import Tensor

from ...cache_backend.entries import Manifest
from ...cache_backend.store import Read
from ..levels import as_numbers
from ..pixels import WHITE
from ..tiles import TileCache, TileSource, UpscaledTile, Window
from .job import Job
from .stored_tiles import read_tiles

# An audit forgives rounding, which differs between batches on a GPU and between processors.
_TOLERANCE = {"fp32": 1, "fp16": 4, "mixed": 4, "bf16": 16}  # in 255ths


class _Comparison(TileCache):
    def __init__(self, stored: Iterator[Tensor]) -> None:
        self.largest_difference = 0
        self._stored = stored

    def save(self, window: Window, tile: UpscaledTile) -> None:
        difference = (
            (as_numbers(next(self._stored)) - as_numbers(tile.in_main_memory())).abs().max()
        )
        self.largest_difference = max(self.largest_difference, int(difference))


def tiles_agree(job: Job, manifest: Manifest, read: Read, on_tile: Callable[[int], None]) -> bool:
    comparison = _Comparison(read_tiles(manifest, read, job.tile_shapes))
    for _ in job.build(TileSource(job.engine.runner, comparison, on_tile)):
        pass
    return comparison.largest_difference <= _TOLERANCE[job.engine.runner.precision] * WHITE // 255
