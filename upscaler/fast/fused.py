"""Compact and ESRGAN as calls of the fused kernel. This module itself needs no Triton."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, pixel_unshuffle

from .bands import in_bands
from .structure import RESIDUAL, Compact, Esrgan, Step, Structure

_WIDTHS = (16, 32, 64)  # of a layer's output, which is padded to the next of these


class Variant(NamedTuple):
    """What the kernel is compiled for. The first four are the channels of whole buffers."""

    source: int
    target: int
    near: int  # 0 if there is no such residual
    far: int
    doubles: int
    outputs: int
    depth: int  # input channels for each step of the kernel's loop


class Layer:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.outputs = next(width for width in _WIDTHS if width >= step.conv.out_channels)
        self.depth = 16 if step.conv.in_channels % 32 else 32

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The weights, bias and slopes, as the kernel reads them."""
        conv, spare = self.step.conv, self.outputs - self.step.conv.out_channels
        weights = pad(conv.weight, (0, 0, 0, 0, 0, -conv.in_channels % self.depth, 0, spare))
        # (block of input channels, tap column, tap row, output channel, channel within the block)
        weights = weights.unflatten(1, (-1, self.depth)).permute(1, 4, 3, 0, 2)
        ones = weights.new_ones(conv.out_channels, dtype=torch.float32)
        bias, slope = ones * (0 if conv.bias is None else conv.bias), ones * self.step.slope
        return weights.half().contiguous(), pad(bias, (0, spare)), pad(slope, (0, spare))


class Call(NamedTuple):
    """target = activation(convolution(source) + bias) * gain + near * near_gain + far"""

    layer: Layer
    source: Tensor
    target: Tensor
    gain: float = 1.0
    near: Tensor | None = None
    near_gain: float = 1.0
    far: Tensor | None = None

    @property
    def variant(self) -> Variant:
        buffers, layer = (self.source, self.target, self.near, self.far), self.layer
        source, target, near, far = (0 if it is None else it.stride(2) for it in buffers)
        doubles = int(layer.step.doubles)
        return Variant(source, target, near, far, doubles, layer.outputs, layer.depth)


Launch = Callable[[Call], object]
Forward = Callable[[Launch, Tensor], Tensor]


def can_fuse(structure: Structure | None) -> bool:
    if isinstance(structure, Esrgan):  # a dense block's slices leave no room for padding
        return all(step.conv.out_channels in _WIDTHS for step in structure.blocks[0])
    steps = structure.steps if isinstance(structure, Compact) else []
    return bool(steps) and all(step.conv.out_channels <= _WIDTHS[-1] for step in steps)


def fuse(structure: Structure) -> Forward:
    """A function that takes and returns fp16 (batch, channels, height, width)."""
    if isinstance(structure, Compact):
        return partial(_compact, [Layer(step) for step in structure.steps], structure.scale)
    assert isinstance(structure, Esrgan)
    return _FusedEsrgan(structure)


def variants_of(forward: Forward, channels: int) -> frozenset[Variant]:
    """Found by a run on a few pixels in which nothing is launched."""
    variants = set()
    forward(lambda call: variants.add(call.variant), torch.zeros(1, channels, 8, 8).half())
    return frozenset(variants)


def _chain(layers: list[Layer], launch: Launch, features: Tensor) -> Tensor:
    for layer in layers:
        frames, height, width, _ = features.shape
        zoom = 1 + layer.step.doubles
        target = features.new_empty(frames, height * zoom, width * zoom, layer.outputs)
        launch(Call(layer, features, target))
        features = target
    return features


def _channels_last(images: Tensor) -> Tensor:
    """With zero channels added, up to the multiple of 16 that the kernel reads."""
    frames, channels, height, width = images.shape
    padded = images.new_zeros(frames, height, width, channels + -channels % 16)
    padded[..., :channels] = images.permute(0, 2, 3, 1)
    return padded


def _compact(layers: list[Layer], scale: int, launch: Launch, images: Tensor) -> Tensor:
    frames, channels, height, width = images.shape
    detail = _chain(layers, launch, _channels_last(images))[..., : channels * scale**2]
    detail = detail.unflatten(3, (channels, scale, scale)).permute(0, 1, 4, 2, 5, 3)
    result = images.new_empty(detail.shape)
    torch.add(detail, images.permute(0, 2, 3, 1)[:, :, None, :, None], out=result)
    return result.view(frames, height * scale, width * scale, channels).permute(0, 3, 1, 2)


class _FusedEsrgan:
    def __init__(self, esrgan: Esrgan) -> None:
        self._esrgan = esrgan
        self._first, self._trunk = Layer(esrgan.first), Layer(esrgan.trunk)
        self._blocks = [[Layer(step) for step in block] for block in esrgan.blocks]
        self._tail = [Layer(step) for step in esrgan.tail]

    def __call__(self, launch: Launch, images: Tensor) -> Tensor:
        esrgan = self._esrgan
        features = self._body(launch, _channels_last(pixel_unshuffle(images, esrgan.unshuffle)))
        channels = esrgan.tail[-1].conv.out_channels

        def tail(band: Tensor) -> Tensor:
            return _chain(self._tail, launch, band)[..., :channels]

        return in_bands(tail, features, esrgan.zoom).permute(0, 3, 1, 2)

    def _body(self, launch: Launch, images: Tensor) -> Tensor:
        """Three buffers take turns, so the outer residual's input is still there at its end."""
        shallow = _chain([self._first], launch, images)
        buffers = shallow.new_empty(3, *shallow.shape[:3], self._esrgan.dense_width).unbind()
        starts = [layer.step.conv.in_channels for layer in self._blocks[0][:-1]]
        slices = [[buffer[..., start:] for start in starts] for buffer in buffers]
        buffers[0][..., : self._esrgan.width] = shallow
        for at, (*growing, last) in enumerate(self._blocks):
            source, target = buffers[at % 3], buffers[(at + 1) % 3]
            for layer, added in zip(growing, slices[at % 3], strict=True):
                launch(Call(layer, source, added))
            if at % 3 < 2:
                launch(Call(last, source, target, RESIDUAL, near=source))
            else:  # in place, which is safe because each pixel reads only its own old value
                launch(Call(last, source, target, RESIDUAL**2, source, RESIDUAL, far=target))
        result = torch.empty_like(shallow)
        launch(Call(self._trunk, buffers[0], result, near=shallow))
        return result
