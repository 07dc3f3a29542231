"""One upscale: its passes, its key, and the way from tiles to the pieces of the result."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from torch import Tensor

from ...cache_backend.keys import digest_pixels
from ..levels import DevicePieces
from ..model.channels import output_channels
from ..options import MOST_PIXELS_OUT, UpscaleError, check_input_size, refusal
from ..pixels import Frames, Shape
from ..tiles import TileSource
from ..tiling.canvas import allocate, fill
from ..tiling.grid import Grid
from ..tiling.resize import LOBES, Axis, resize
from ..tiling.stitch import stitch
from .engine import Engine

_RESIZE_BYTES = 200_000_000  # on the device, for a few copies of a strip of a tile


class Job:
    """Making one checks the request against every limit; the model has not run yet."""

    def __init__(self, engine: Engine, frames: Frames) -> None:
        if frames.ndim != 4:
            raise UpscaleError(
                f"The image has shape {frames.shape}, not (batch, height, width, channels)."
            )
        count, height, width, channels = frames.shape
        if not count or not height or not width:
            raise UpscaleError("The image batch is empty.")
        check_input_size(width, height)
        model = engine.model
        self.engine = engine
        self.frames = frames
        self.scale = engine.options.scale_for(width, height, model.scale)
        self.passes = 1
        while model.scale > 1 and model.scale**self.passes < self.scale:
            self.passes += 1
        largest_factor = max(model.scale**self.passes, self.scale)
        if count * height * width * largest_factor**2 > MOST_PIXELS_OUT:
            raise refusal("job_too_large", most=MOST_PIXELS_OUT // 10**9)
        self.shape: Shape = (
            count,
            max(1, round(height * self.scale)),
            max(1, round(width * self.scale)),
            output_channels(model, channels),
        )

    @cached_property
    def image_digest(self) -> str:
        return digest_pixels(self.frames)

    @cached_property
    def grids(self) -> list[Grid]:
        scale = self.engine.model.scale
        return [self.engine.plan(max(size)).grid(*size, scale) for size in self._pass_sizes]

    @cached_property
    def plans(self) -> str:
        return "; ".join(str(self.engine.plan(max(size))) for size in self._pass_sizes)

    def key_parts(self, path: str) -> dict[str, str]:
        splits = self.engine.runner.splits
        margin = f"; wrap {self._wrap_margin}" if self._wrap_margin else ""
        return {
            **self.engine.recipe,
            "path": path,
            "image": self.image_digest,
            "size": f"{self.shape[2]}x{self.shape[1]}",
            "edges": self.engine.options.edges,
            "plan": self.plans + margin + (f"; split {splits}" if splits else ""),
        }

    @cached_property
    def tile_shapes(self) -> list[tuple[int, int, int]]:
        """Of every tile of every pass, in the order that they are made and stored."""
        shapes = []
        for grid in self.grids:
            shapes += [(*grid.tile_size(cell), self.shape[3]) for cell in grid.cells] * self.shape[
                0
            ]
        return shapes

    def check_pixels(self) -> None:
        if (
            self.frames.dtype.kind == "f"
            and not np.isfinite([self.frames.min(), self.frames.max()]).all()
        ):
            raise UpscaleError("The image has NaN or infinite pixels; an earlier step has failed.")

    def build(self, source: TileSource) -> DevicePieces:
        frames, count, edge = self.frames, self.shape[0], self._wrap_margin
        if edge:
            frames = np.pad(frames, ((0, 0), (edge, edge), (edge, edge), (0, 0)), "wrap")
        for grid, size in zip(self.grids, self._pass_sizes[1:], strict=False):
            shape = (count, *size, self.shape[3])
            canvas = allocate(shape, np.uint16, self.engine.spill_folder, ram_share=0)
            frames = fill(canvas, stitch(grid, count, source.tiles(frames, grid)))
        yield from self.assemble(source.tiles(frames, self.grids[-1], for_device=self._resizes))

    @property
    def tiles_before_last_pass(self) -> int:
        return len(self.tile_shapes) - len(self.grids[-1].cells) * self.shape[0]

    def assemble(self, tiles: Iterator[Tensor]) -> DevicePieces:
        """The pieces of the result, from the tiles of the last pass."""
        pieces = stitch(self.grids[-1], self.shape[0], tiles)
        if not self._resizes:
            return pieces
        factor, margin = self.engine.model.scale**self.passes, self._wrap_margin
        rows, columns = (
            Axis((side + 2 * margin) * factor, margin * factor, target)
            for side, target in zip(self.frames.shape[1:3], self.shape[1:3], strict=True)
        )
        device = self.engine.runner.device
        device.reserve(_RESIZE_BYTES)
        return resize(pieces, rows, columns, device.where)

    @property
    def _resizes(self) -> bool:
        factor = self.engine.model.scale**self.passes
        made = tuple(side * factor for side in self.frames.shape[1:3])
        return self._wrap_margin > 0 or made != self.shape[1:3]

    @cached_property
    def _wrap_margin(self) -> int:
        """Context from the opposite edges: enough for every pass, and for the resize."""
        if self.engine.options.edges != "wrap":
            return 0
        scale = self.engine.model.scale
        radius = sum(
            self.engine.receptive_field.radius / scale**done for done in range(self.passes)
        )
        filtered = min(LOBES / min(self.scale, scale), max(self.frames.shape[1:3]))
        return math.ceil((radius + filtered) / 16) * 16

    @cached_property
    def _pass_sizes(self) -> list[tuple[int, int]]:
        """The height and width that go into each pass."""
        height, width = (side + 2 * self._wrap_margin for side in self.frames.shape[1:3])
        factors = (self.engine.model.scale**done for done in range(self.passes))
        return [(height * factor, width * factor) for factor in factors]
