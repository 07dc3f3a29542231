"""A small picture of a result, gathered as its pieces go by."""

import math
from collections.abc import Callable

import numpy as np
import torch

from ...cache_backend.entries import Bytes
from ..files.thumbnail import SIDE, encode_thumbnail
from ..levels import DevicePieces, copy_home, to_pixels
from ..pixels import Shape


class Thumbnail:
    def __init__(self, shape: Shape) -> None:
        _, self._height, self._width, channels = shape
        # Sampled at up to twice its size and then filtered, which is cheap and looks smooth.
        self._step = math.ceil(max(self._height, self._width) / (2 * SIDE))
        size = (math.ceil(side / self._step) for side in (self._height, self._width))
        self._samples = torch.empty(*size, channels, dtype=torch.int16)
        self._encoded: Bytes | None = None

    def watch(self, pieces: DevicePieces, on_complete: Callable[[], object]) -> DevicePieces:
        """`on_complete` is called before the last piece of the first frame is handed on."""
        for piece in pieces:
            if piece.frame == 0:
                self._sample(piece.levels, piece.top, piece.left)
                rows, columns, _ = piece.levels.shape
                if (piece.top + rows, piece.left + columns) == (self._height, self._width):
                    on_complete()
            yield piece
            del piece

    def encode(self) -> Bytes:
        if self._encoded is None:
            self._encoded = encode_thumbnail((to_pixels(self._samples) >> 8).astype(np.uint8))
        return self._encoded

    def _sample(self, levels: torch.Tensor, top: int, left: int) -> None:
        step = self._step
        samples = levels[-top % step :: step, -left % step :: step]
        if samples.is_cpu and levels.shape[:2] == (self._height, self._width):
            self._samples = samples  # the only piece, so copying can wait until `encode`
        elif samples.numel():
            place = self._samples[math.ceil(top / step) :, math.ceil(left / step) :]
            copy_home(samples, place[: samples.shape[0], : samples.shape[1]])
