"""Blending a grid's tiles into pieces. Only the strips that the next tiles need are kept."""

from collections.abc import Iterator

import numpy as np

from ..pixels import Piece, Pieces, Pixels
from .grid import Grid


def stitch(grid: Grid, frames: int, tiles: Iterator[Pixels]) -> Pieces:
    """Takes tiles in the order of `grid.cells`, frame after frame. Writable ones are changed."""
    zone = 2 * grid.feather * grid.scale
    ramp = (np.arange(zone, dtype=np.float32) + 0.5) / max(zone, 1)
    for frame in range(frames):
        above: dict[int, Pixels] = {}
        for rows in grid.rows:
            before: Pixels | None = None
            for column, columns in enumerate(grid.columns):
                tile = next(tiles)
                if zone:
                    tile = tile if tile.flags.writeable else tile.copy()
                    if before is not None:
                        _blend(before, tile[:, :zone], ramp[None, :, None])
                    if columns is not grid.columns[-1]:
                        tile, before = tile[:, :-zone], tile[:, -zone:]
                    if column in above:
                        _blend(above[column], tile[:zone], ramp[:, None, None])
                    if rows is not grid.rows[-1]:
                        tile, above[column] = tile[:-zone], tile[-zone:].copy()
                top, left = rows.keep.start * grid.scale, columns.keep.start * grid.scale
                yield Piece(frame, top, left, tile)


def _blend(old: Pixels, new: Pixels, ramp: np.ndarray) -> None:
    """Fade from `old` to `new`, into `new`."""
    # A ramp as wide as a row keeps numpy's inner loop long; one over three channels crawls.
    weights = np.ascontiguousarray(np.broadcast_to(ramp, (len(ramp), *new.shape[1:])))
    mixed = np.subtract(new, old, dtype=np.float32)
    mixed *= weights
    mixed += old
    new[...] = np.rint(mixed, out=mixed)
