"""A whole result in one array: in RAM if it fits, else in a temporary file."""

import math
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..cache_backend import machine
from ..cache_backend.units import format_size
from .options import UpscaleError
from .pixels import Frames, Pieces, Shape, paint

_ALWAYS_FITS = 64_000_000


def allocate(shape: Shape, dtype: DTypeLike, spill_folder: Path | None = None) -> Frames:
    """Half of the free RAM is the limit, since the next node will want a copy of its own."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _ALWAYS_FITS or size <= machine.free_memory() / 2:
        return np.empty(shape, dtype)
    folder = spill_folder or Path(tempfile.gettempdir())
    if size > machine.free_space(folder):
        raise UpscaleError(
            f"The result needs {format_size(size)}, more than is free in memory or in {folder}; "
            "upscale straight to a file instead."
        )
    folder.mkdir(parents=True, exist_ok=True)
    # The system deletes the file when the last mapping of it goes, even after a crash.
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def fill(canvas: Frames, pieces: Pieces) -> Frames:
    for piece in pieces:
        paint(canvas[piece.frame], piece.top, piece.left, piece.pixels)
    return canvas
