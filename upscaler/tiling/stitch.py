"""Blending a grid's tiles into pieces. Only the strips that the next tiles need are kept."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..levels import DevicePiece, DevicePieces, as_numbers, round_into
from .grid import Grid


def stitch(grid: Grid, frames: int, tiles: Iterator[Tensor]) -> DevicePieces:
    """Takes the levels of tiles in the order of `grid.cells`, frame after frame.

    Each tile is blended in place, on the device that it is on.
    """
    zone = 2 * grid.feather * grid.scale
    for frame in range(frames):
        above: dict[int, Tensor] = {}
        for rows in grid.rows:
            before: Tensor | None = None
            for column, columns in enumerate(grid.columns):
                tile = next(tiles)
                if zone:
                    if before is not None:
                        _blend(before, tile[:, :zone], 1)
                    if columns is not grid.columns[-1]:
                        tile, before = tile[:, :-zone], tile[:, -zone:].clone()
                    if column in above:
                        _blend(above[column], tile[:zone], 0)
                    if rows is not grid.rows[-1]:
                        tile, above[column] = tile[:-zone], tile[-zone:].clone()
                top, left = rows.keep.start * grid.scale, columns.keep.start * grid.scale
                yield DevicePiece(frame, top, left, tile)
                del tile  # so that it is not kept while the model makes the next one


def _blend(old: Tensor, new: Tensor, axis: int) -> None:
    """Fades from `old` to `new` along an axis, into `new`.

    Each step is one operation that every device rounds alike, so all of them give the same bits.
    """
    zone, channels = new.shape[axis], new.shape[2]
    ramp = torch.arange(zone, dtype=torch.float32, device=new.device).add_(0.5).mul_(1 / zone)
    # A ramp that is repeated for each channel keeps the inner loop as long as a row.
    weights = ramp[:, None].repeat(1, channels) if axis else ramp[:, None, None]
    start = as_numbers(old.to(new.device))
    round_into(new, as_numbers(new).sub_(start).mul_(weights).add_(start))
