"""A Lanczos resize that works on a stream of pieces.

Libraries resize whole images, or whole rows at best. Piece by piece, the large image that the
model made never has to exist, not even one band of it.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..levels import DevicePiece, DevicePieces, as_numbers, round_into

LOBES = 3
_BLOCK = 48  # outputs to one matrix product; the matrix is dense, so larger blocks waste work
_COLUMNS = 256  # resized at a time, since each step makes a copy in floats


@dataclass(frozen=True)
class Axis:
    """Maps `source` pixels, less `margin` at each end, onto `target` pixels."""

    source: int
    margin: int
    target: int
    _weights: dict[tuple[int, int], tuple[int, Tensor]] = field(default_factory=dict)

    @property
    def _step(self) -> float:
        return (self.source - 2 * self.margin) / self.target

    @property
    def _support(self) -> float:
        return LOBES * max(self._step, 1)

    def first_needed(self, output: int) -> int:
        return max(0, math.floor(self.margin + (output + 0.5) * self._step - self._support))

    def ready(self, available: int) -> int:
        """How many outputs can be made from the first `available` pixels."""
        if available >= self.source:
            return self.target
        count = math.floor((available - self.margin - self._support - 1) / self._step - 0.5) + 1
        return min(max(count, 0), self.target)

    def weights(self, start: int, stop: int, like: Tensor) -> tuple[int, Tensor]:
        """The first pixel that these outputs read, and their weights from there on."""
        if (start, stop) not in self._weights:
            centres = self.margin + (np.arange(start, stop) + 0.5) * self._step
            first = self.first_needed(start)
            taps = np.arange(first, min(self.source, math.ceil(centres[-1] + self._support)))
            x = (taps + 0.5 - centres[:, None]) / max(self._step, 1)
            weights = np.sinc(x) * np.sinc(x / LOBES) * (np.abs(x) < LOBES)
            weights /= weights.sum(1, keepdims=True)
            self._weights[start, stop] = (
                first,
                torch.from_numpy(weights).to(like.dtype).to(like.device),
            )
        return self._weights[start, stop]


class _Stream:
    """Resizes along the first dimension of what it is fed, and keeps the rest for the next feed."""

    def __init__(self, axis: Axis) -> None:
        self.done = 0
        self._axis = axis
        self._start = 0
        self._kept: Tensor | None = None

    def feed(self, lines: Tensor) -> Tensor:
        lines = lines.contiguous() if self._kept is None else torch.cat([self._kept, lines])
        ready = self._axis.ready(self._start + len(lines))
        result = lines.new_empty(ready - self.done, *lines.shape[1:])
        for start in range(self.done, ready, _BLOCK):
            first, weights = self._axis.weights(start, min(start + _BLOCK, ready), lines)
            source = lines[first - self._start :][: weights.shape[1]]
            target = result[start - self.done :][: len(weights)]
            torch.mm(weights, source.flatten(1), out=target.flatten(1))
        spent = min(self._axis.first_needed(ready) - self._start, len(lines))
        self.done, self._start, self._kept = ready, self._start + spent, lines[spent:].clone()
        return result


def _narrowed(pieces: DevicePieces) -> DevicePieces:
    for frame, top, left, levels in pieces:
        for at in range(0, levels.shape[1], _COLUMNS):
            yield DevicePiece(frame, top, left + at, levels[:, at : at + _COLUMNS])


def resize(pieces: DevicePieces, rows: Axis, columns: Axis, where: torch.device) -> DevicePieces:
    """Works on the given device wherever the pieces are, so a hit has the bits of its miss."""
    # Any node may have switched CUDA's fp32 products to TF32, which has too few bits for this.
    dtype = torch.float64 if where.type == "cuda" else torch.float32
    downward: dict[int, _Stream] = {}
    for piece in _narrowed(pieces):
        if piece.top == 0:
            downward[piece.left] = _Stream(rows)
        if piece.left == 0:
            across = _Stream(columns)
        top, left = downward[piece.left].done, across.done
        has_alpha = piece.levels.shape[2] in (2, 4)
        pixels = as_numbers(piece.levels.to(where), dtype)
        if has_alpha:  # weighted by alpha, so that no invisible colour leaks into a visible pixel
            pixels[..., :-1] *= pixels[..., -1:]
        pixels = downward[piece.left].feed(pixels)
        pixels = across.feed(pixels.transpose(0, 1)).transpose(0, 1)
        if has_alpha:
            pixels[..., :-1] /= pixels[..., -1:].clamp(min=0.5)
        if pixels.numel():
            levels = pixels.new_empty(pixels.shape, dtype=torch.int16)
            yield DevicePiece(piece.frame, top, left, round_into(levels, pixels))
