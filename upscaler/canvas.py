"""A whole result in one array: in RAM if it fits, else in a temporary file."""

import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike

from ..cache_backend import machine
from ..cache_backend.units import format_size
from .options import UpscaleError
from .pixels import Frames, Pieces, Shape, paint

_ALWAYS_FITS = 64_000_000
_MOST_THREADS = 8
_WORTH_SHARING = 500_000


def allocate(shape: Shape, dtype: DTypeLike, spill_folder: Path | None = None) -> Frames:
    """Half of the free RAM is the limit, since the next node will want a copy of its own."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _ALWAYS_FITS or size <= machine.free_memory() / 2:
        # From torch, as the host's own tensors are. numpy would ask for huge pages, which on
        # virtual machines that hand idle memory back are several times slower to touch.
        return torch.empty(size, dtype=torch.uint8).numpy().view(dtype).reshape(shape)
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
    """Most of the time goes into touching new memory, which threads can share."""
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for frame, top, left, pixels in pieces:
            step = math.ceil(len(pixels) / (threads if pixels.size > _WORTH_SHARING else 1))
            shares = [
                pool.submit(paint, canvas[frame], top + at, left, pixels[at : at + step])
                for at in range(step, len(pixels), step)
            ]
            paint(canvas[frame], top, left, pixels[:step])
            for share in shares:
                share.result()
    return canvas
