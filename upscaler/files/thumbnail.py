"""A small picture of a result, gathered as its pieces go by."""

import io
import math

import numpy as np
from PIL import Image

from ...cache_backend.entries import Bytes
from ..pixels import Pieces, Shape, paint

SIDE = 384


class Thumbnail:
    def __init__(self, shape: Shape) -> None:
        _, height, width, channels = shape
        # Sampled at up to twice its size and then filtered, which is cheap and looks smooth.
        self._step = math.ceil(max(height, width) / (2 * SIDE))
        size = (math.ceil(height / self._step), math.ceil(width / self._step), channels)
        self._samples = np.zeros(size, np.uint8)

    def watch(self, pieces: Pieces) -> Pieces:
        step = self._step
        for piece in pieces:
            if piece.frame == 0:
                samples = piece.pixels[-piece.top % step :: step, -piece.left % step :: step]
                paint(self._samples, -(-piece.top // step), -(-piece.left // step), samples)
            yield piece

    def encode(self) -> Bytes:
        return encode_thumbnail(self._samples)


def encode_thumbnail(samples: Bytes) -> Bytes:
    """A WebP of 8-bit (height, width, channels) pixels."""
    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    image.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR)
    file = io.BytesIO()
    image.save(file, "WEBP", quality=75, method=0)
    return np.frombuffer(file.getvalue(), np.uint8)
