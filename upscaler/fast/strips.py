"""Convolutions on a CPU with no wasted work.

A layer computes only the pixels that the kept part of the tile still depends on, a few rows at a
time, into buffers that last. Run whole, each layer would allocate tens of megabytes that the
system must map and zero anew, which takes about as long as the arithmetic.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_, pad

from .convolve import ROWS, convolve, convolve_doubled
from .structure import Step

_PIXELS_PER_THREAD = 12288


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    def grown(self, by: int) -> "Box":
        return Box(self.top - by, self.bottom + by, self.left - by, self.right + by)

    def scaled(self, factor: int) -> "Box":
        return Box(*(edge * factor for edge in self))

    def shrunk(self, factor: int) -> "Box":
        """The smallest box that, scaled by the factor, covers this one."""
        top, bottom, left, right = self
        return Box(top // factor, -(-bottom // factor), left // factor, -(-right // factor))

    def within(self, height: int, width: int) -> "Box":
        return Box(
            max(self.top, 0), min(self.bottom, height), max(self.left, 0), min(self.right, width)
        )

    def of(self, images: Tensor, top: int = 0, left: int = 0) -> Tensor:
        """This part of images whose first pixel lies at (top, left)."""
        return images[..., self.top - top : self.bottom - top, self.left - left : self.right - left]

    def parts(self, *, square: bool = False) -> Iterator["Box"]:
        """Strips or squares that stay in cache, yet give every thread enough to do."""
        pixels = _PIXELS_PER_THREAD * torch.get_num_threads()
        width = math.isqrt(pixels) if square else self.right - self.left
        strips = math.ceil((self.bottom - self.top) / max(pixels // width, 8))
        height = math.ceil((self.bottom - self.top) / strips / ROWS) * ROWS
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Box(top, min(top + height, self.bottom), left, min(left + width, self.right))


class FeatureMap:
    """Features for a box of the window. Past the window's edge they are zero, as padding is."""

    def __init__(self, features: Tensor, box: Box, height: int, width: int) -> None:
        self._features = features
        self._box = box
        self.height, self.width = height, width

    def __getitem__(self, box: Box) -> Tensor:
        return box.of(self._features, self._box.top, self._box.left)

    def whole(self) -> Tensor:
        return self[self._box.within(self.height, self.width)]

    def channels(self, start: int, stop: int) -> "FeatureMap":
        return FeatureMap(self._features[:, start:stop], self._box, self.height, self.width)


class Workspace:
    """Memory that is reused from tile to tile."""

    def __init__(self) -> None:
        self._buffers: dict[str, Tensor] = {}

    def clear(self) -> None:
        self._buffers.clear()

    def feature_map(
        self, name: str, channels: int, window: Tensor, box: Box | None = None
    ) -> FeatureMap:
        """A map of the box, or else of the window. It overwrites the last map of this name."""
        count, _, height, width = window.shape
        ringed = Box(0, height, 0, width).grown(1)
        box = ringed if box is None else box.grown(-1).within(height, width).grown(1)
        shape = (count, box.bottom - box.top, box.right - box.left, channels)
        if name not in self._buffers or len(self._buffers[name]) < math.prod(shape):
            self._buffers.pop(name, None)
            self._buffers[name] = window.new_empty(math.prod(shape))
        features = self._buffers[name][: math.prod(shape)].view(shape)
        features[:, :: shape[1] - 1] = features[:, :, :: shape[2] - 1] = 0
        return FeatureMap(features.permute(0, 3, 1, 2), box, height, width)


def strips_of(source: FeatureMap, box: Box) -> Iterator[tuple[Tensor, Box]]:
    """Each strip of the box that lies in the window, and its features with one pixel around."""
    for part in box.within(source.height, source.width).parts():
        yield source[part.grown(1)], part


def assemble(box: Box, zoom: int, parts: Iterable[Box], make: Callable[[Box], Tensor]) -> Tensor:
    """The images that `make` gives for the parts of a box, each `zoom` times its size, as one."""
    box, result = box.scaled(zoom), None
    for part in parts:
        images = make(part)
        if result is None:
            shape = (len(images), box.bottom - box.top, box.right - box.left, images.shape[1])
            result = images.new_empty(shape).permute(0, 3, 1, 2)
        part.scaled(zoom).of(result, box.top, box.left).copy_(images)
    assert result is not None
    return result


def compute_box(steps: Sequence[Step], source: FeatureMap, box: Box, zoom: int) -> Tensor:
    """One box of what the steps make of the source. Between them they enlarge it by `zoom`."""
    if not steps:
        return source[box]
    *earlier, step = steps
    if step.doubles:
        zoom //= 2
        small = box.grown(1).shrunk(2).within(source.height * zoom, source.width * zoom)
        large = convolve_doubled(step.conv, compute_box(earlier, source, small, zoom))
        result = box.of(large, small.top * 2 - 1, small.left * 2 - 1)
    else:
        wanted = box.grown(1)
        there = wanted.within(source.height * zoom, source.width * zoom)
        images = compute_box(earlier, source, there, zoom)
        if there != wanted:
            top, bottom, left, right = (abs(a - b) for a, b in zip(wanted, there, strict=True))
            images = pad(images, (left, right, top, bottom))
        result = convolve(step.conv, images)
    return result if step.activation is None else leaky_relu_(result, float(step.slope))
