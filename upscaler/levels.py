"""16-bit pixels as tensors on any device, and their way from there to main memory.

Not every device has uint16, so a level travels as the int16 that has the same bits.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .pixels import WHITE, Piece, Pieces, Pixels

# Values in one step of work. This keeps temporary tensors small, and is the pinned buffer's size.
_BAND = 4_000_000


class DevicePiece(NamedTuple):
    """A `Piece` whose levels are still on the device that made them."""

    frame: int
    top: int
    left: int
    levels: Tensor


DevicePieces = Iterator[DevicePiece]


def from_pixels(pixels: Pixels) -> Tensor:
    """Shares the array's memory unless it is read-only, which a tensor cannot be."""
    return torch.from_numpy(np.require(pixels, np.uint16, "W").view(np.int16))


def to_pixels(levels: Tensor) -> Pixels:
    return download(levels).numpy().view(np.uint16)


def to_pieces(pieces: DevicePieces) -> Pieces:
    return (Piece(frame, top, left, to_pixels(levels)) for frame, top, left, levels in pieces)


def as_numbers(levels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """A copy in floats from 0 to WHITE."""
    unsigned = levels.view(torch.uint16) if levels.is_cpu else levels.int().bitwise_and_(WHITE)
    return unsigned.to(dtype)


def round_into(levels: Tensor, numbers: Tensor) -> Tensor:
    """The reverse of `as_numbers`. The numbers are overwritten, and clamped so that none wraps."""
    # Devices differ on a cast that overflows, so the top bit is flipped before it and after it.
    return levels.copy_(numbers.clamp_(0, WHITE).round_().sub_(2**15)).bitwise_xor_(-(2**15))


def quantise(image: Tensor) -> Tensor:
    """The levels of a (height, width, channels) image in 0..1, which may be overwritten."""
    with torch.inference_mode(False):  # so that they can be blended in place outside it
        levels = image.new_empty(image.shape, dtype=torch.int16)
    for source, target in _bands(image, levels):
        round_into(target, source.float().mul_(WHITE))
    return levels


def download(levels: Tensor) -> Tensor:
    """The levels in main memory. They are not copied if they are there already."""
    if levels.is_cpu:
        return levels
    home = torch.from_numpy(np.empty(levels.shape, np.int16))  # numpy asks for huge pages
    copy_home(levels, home)
    return home


def copy_home(levels: Tensor, target: Tensor) -> None:
    """Copies levels into main memory. A target of floats gets them as values in 0..1.

    A plain `.cpu()` is several times slower, because one thread then touches all the new memory.
    Here each band crosses into a small pinned buffer, and all of torch's threads copy it on.
    """
    staging = None
    for band, place in _bands(levels, target):
        if not band.is_cpu:
            staging = _staging_for(band) if staging is None else staging
            band = staging[: len(band)].copy_(band)
        if place.dtype is torch.float32:
            place.copy_(band.view(torch.uint16)).mul_(1 / WHITE)
        elif place.is_floating_point():
            place.copy_(as_numbers(band).mul_(1 / WHITE))
        else:
            place.view(torch.int16).copy_(band)


def _staging_for(band: Tensor) -> Tensor:
    """torch keeps pinned memory for reuse. Where the system has none to give, plain will do."""
    with contextlib.suppress(RuntimeError):
        return torch.empty(band.shape, dtype=band.dtype, pin_memory=band.is_cuda)
    return torch.empty(band.shape, dtype=band.dtype)


def _bands(source: Tensor, target: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    rows = max(_BAND // (source.shape[1] * source.shape[2]), 1)
    return zip(source.split(rows), target.split(rows), strict=True)
