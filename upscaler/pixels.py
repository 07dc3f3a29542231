"""Pixels as they travel: arrays of (height, width, channels), and the depths between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WHITE = 65535

Pixels = NDArray[np.uint16]
Frames = NDArray[Any]  # (frames, height, width, channels): floats in 0..1, uint8 or uint16
Shape = tuple[int, int, int, int]


class Piece(NamedTuple):
    """A finished rectangle of the result.

    Pieces come frame by frame, band by band, left to right, and cover the result exactly once.
    """

    frame: int
    top: int
    left: int
    pixels: Pixels


Pieces = Iterator[Piece]


def to_floats(images: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    """Images of one shape and depth, as one contiguous batch in 0..1."""
    result = np.stack(images, out=np.empty((len(images), *images[0].shape), np.float32))
    if images[0].dtype.kind == "u":
        result /= np.iinfo(images[0].dtype).max
    return result


def paint(band: NDArray[Any], top: int, left: int, pixels: Pixels) -> None:
    """Write pixels into a larger array, in that array's depth."""
    target = band[top : top + pixels.shape[0], left : left + pixels.shape[1]]
    if band.dtype.kind == "f":
        np.multiply(pixels, np.float32(1 / WHITE), out=target)
    elif band.dtype.itemsize == 1:
        np.floor_divide(np.minimum(pixels, WHITE - 128) + 128, 257, out=target, casting="unsafe")
    else:
        target[...] = pixels
