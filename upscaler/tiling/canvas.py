"""A whole result in one array: in RAM if it fits, else in a temporary file."""

import math
import mmap
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike

from ...cache_backend import machine
from ...cache_backend.units import format_size
from ..options import UpscaleError
from ..pixels import Frames, Pieces, Shape, paint

_ALWAYS_FITS = 64_000_000
_MOST_THREADS = 8
_WORTH_SHARING = 500_000


def allocate(
    shape: Shape, dtype: DTypeLike, spill_folder: Path | None, *, ram_share: float = 0.5
) -> Frames:
    """By default half of the free RAM is the limit, since the next node will want a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _ALWAYS_FITS or size <= machine.free_memory() * ram_share:
        # From torch, as the host's own tensors are. numpy would ask for huge pages, which on
        # virtual machines that hand idle memory back are several times slower to touch.
        return torch.empty(size, dtype=torch.uint8).numpy().view(dtype).reshape(shape)
    folder = spill_folder or Path(tempfile.gettempdir())
    if size > machine.free_space(folder):
        raise UpscaleError(f"The job needs {format_size(size)} in {folder}, more than is free.")
    folder.mkdir(parents=True, exist_ok=True)
    # The system deletes the file when the last mapping of it goes, even after a crash.
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size))


def page_out(frames: Frames) -> None:
    """If the array lives in a file, let go of its pages. Windows does so unasked."""
    if isinstance(frames.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        frames.base.madvise(mmap.MADV_DONTNEED)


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
            page_out(canvas)
    return canvas
