"""The plan: how an image is cut. It follows from the model and the device alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from spandrel import ImageModelDescriptor, ModelTiling

from ..options import Options, check_overlap
from .grid import Grid, spans

_CPU_TILE = 256  # small tiles stay in the processor's cache
# The stock node leaves a side of this length whole, and Encore adds no seam where it has none.
_UNCUT = 512
# Models that were trained at one size, such as face restorers, are given exactly that size.
_FIXED_SIZE_FROM = 256


class ReceptiveField(NamedTuple):
    """How far a model looks. If `exact`, nothing farther away can change a pixel at all."""

    radius: int
    exact: bool


USUAL_FIELD = ReceptiveField(32, exact=False)


@dataclass(frozen=True)
class Plan:
    tile: int  # the distance between cuts
    overlap: int  # the context that the model gets past each cut
    feather: int  # neighbours are blended over this much on each side of a cut
    uncut: int  # a side up to this long is not cut

    def grid(self, height: int, width: int, scale: int) -> Grid:
        rows, columns = (
            spans(size, self.tile if size > self.uncut else size, self.overlap, self.feather)
            for size in (height, width)
        )
        return Grid(rows, columns, self.feather, scale)

    def __str__(self) -> str:
        return (
            f"tile {self.tile}, overlap {self.overlap}, feather {self.feather}, uncut {self.uncut}"
        )


def plan_for(tile: int, field: ReceptiveField, overlap: int = -1, uncut: int = 0) -> Plan:
    """Where the overlap covers an exact receptive field, neighbours agree and need no blend."""
    overlap = field.radius if overlap < 0 else overlap
    check_overlap(tile, overlap)
    feather = 0 if field.exact and overlap >= field.radius else (overlap + 3) // 4
    return Plan(tile, overlap, min(feather, tile // 2), uncut)


def choose_plan(
    model: ImageModelDescriptor,
    gpu_tile: int | None,
    options: Options,
    longest_side: int,
    measure_field: Callable[[], ReceptiveField],
) -> Plan:
    """`gpu_tile` is the size that a GPU's memory allows, or None for a CPU.

    `measure_field` runs the model, so it is not called for an image that needs no cut.
    """
    requirements = model.size_requirements
    tile = gpu_tile or _CPU_TILE * (2 if model.tiling is ModelTiling.DISCOURAGED else 1)
    uncut = options.tile or max(tile, _UNCUT)
    if longest_side <= uncut or (model.tiling is ModelTiling.INTERNAL and not options.tile):
        return Plan(longest_side, 0, 0, longest_side)
    field = measure_field()
    if options.tile:
        return plan_for(options.tile, field, options.overlap)
    overlap = field.radius if options.overlap < 0 else options.overlap
    if requirements.minimum >= _FIXED_SIZE_FROM:
        return plan_for(requirements.minimum - 2 * overlap, field, overlap, requirements.minimum)
    # Wide overlaps get wide tiles, and no inner tile should need padding.
    window = max(tile, min(8 * overlap, 2 * tile), overlap) + 2 * overlap
    window = math.ceil(window / requirements.multiple_of) * requirements.multiple_of
    return plan_for(window - 2 * overlap, field, overlap, uncut)
