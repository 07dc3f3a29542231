"""Where the tiles lie. Pure geometry, in input pixels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """One tile along one axis."""

    read: slice  # what the model sees
    keep: slice  # what is kept of its output; neighbours share twice the feather

    @property
    def margins(self) -> tuple[int, int]:
        """How much is dropped before and after the kept part, for lack of context."""
        return self.keep.start - self.read.start, self.read.stop - self.keep.stop


class Cell(NamedTuple):
    rows: Span
    columns: Span


def length(part: slice) -> int:
    return int(part.stop - part.start)


def spans(size: int, tile: int, overlap: int, feather: int) -> list[Span]:
    """Cuts fall on multiples of `tile` from the origin, so an edit never moves another tile.

    No cut is made within `overlap` of the end: the tile before it reads those pixels anyway.
    """
    cuts = [0, *range(tile, size - overlap, tile), size]
    return [
        Span(
            slice(max(start - overlap, 0), min(stop + overlap, size)),
            slice(max(start - feather, 0), min(stop + feather, size)),
        )
        for start, stop in pairwise(cuts)
    ]


@dataclass(frozen=True)
class Grid:
    rows: list[Span]
    columns: list[Span]
    feather: int
    scale: int

    @property
    def cells(self) -> list[Cell]:
        return [Cell(rows, columns) for rows in self.rows for columns in self.columns]

    def tile_size(self, cell: Cell) -> tuple[int, int]:
        """A finished tile's height and width, in output pixels."""
        return length(cell.rows.keep) * self.scale, length(cell.columns.keep) * self.scale
