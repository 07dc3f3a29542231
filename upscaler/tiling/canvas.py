"""A whole result in one array: in RAM if it fits, else in a temporary file."""

import math
import mmap
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike

from ...cache_backend import machine
from ...cache_backend.units import format_size
from ..levels import DevicePieces, copy_home
from ..options import UpscaleError
from ..pixels import Frames, Shape

_ALWAYS_FITS = 64_000_000


def allocate(
    shape: Shape,
    dtype: DTypeLike,
    spill_folder: Path | None,
    *,
    ram_share: float = 0.5,
    huge_pages: bool = False,
) -> Frames:
    """By default half of the free RAM is the limit, since the next node will want a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _ALWAYS_FITS or size <= machine.free_memory() * ram_share:
        # numpy asks for huge pages, and torch does not. They are quicker to touch, which counts
        # beside a GPU, but several times slower on virtual machines that hand idle memory back.
        if huge_pages:
            return np.empty(shape, dtype)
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


def fill(canvas: Frames, pieces: DevicePieces) -> Frames:
    """The canvas holds floats, or 16-bit levels."""
    whole = torch.from_numpy(canvas)
    for frame, top, left, levels in pieces:
        height, width, _ = levels.shape
        copy_home(levels, whole[frame, top : top + height, left : left + width])
        del levels  # so that it is not kept while the model makes the next tile
        page_out(canvas)
    return canvas
