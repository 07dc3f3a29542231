"""The most used convolutional architectures, Compact, ESRGAN and SPAN, in strips on a CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, leaky_relu_, pixel_shuffle, pixel_unshuffle, silu

from .convolve import convolve
from .strips import Box, FeatureMap, Workspace, assemble, compute_box, strips_of
from .structure import RESIDUAL, Compact, Esrgan, Step, Structure


def in_strips(structure: Structure, space: Workspace) -> Callable[[Tensor, Box], Tensor]:
    """A function from images and a box of them to that box upscaled."""
    if isinstance(structure, Compact):
        return partial(_compact, structure, space)
    if isinstance(structure, Esrgan):
        return partial(_esrgan, structure, space)
    for layer in structure.model.modules():
        if merge_branches := getattr(layer, "update_params", None):
            merge_branches()  # SPAN itself does so again at every call
    return partial(_span, structure.model, space)


def _load(space: Workspace, images: Tensor) -> FeatureMap:
    features = space.feature_map("input", images.shape[1], images)
    features.whole().copy_(images)
    return features


def _compact(compact: Compact, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    """Feature maps are kept before their activation, which saves a copy after it."""
    *body, last = compact.steps
    source, activate = _load(space, images), torch.nn.Identity().forward
    for at, step in enumerate(body):
        box, name = keep.grown(len(body) - at), "odd" if at % 2 else "even"
        target = space.feature_map(name, step.conv.out_channels, images, box)
        for features, part in strips_of(source, box):
            convolve(step.conv, activate(features), target[part])
        source, activate = target, step.activation or activate

    def finish(part: Box) -> Tensor:
        detail = pixel_shuffle(convolve(last.conv, activate(source[part.grown(1)])), compact.scale)
        return detail.add_(interpolate(part.of(images), scale_factor=compact.scale))

    return assemble(keep, compact.scale, keep.parts(), finish)


def _esrgan(esrgan: Esrgan, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    wanted = keep.scaled(esrgan.zoom // esrgan.unshuffle)
    keep = wanted.shrunk(esrgan.zoom).grown(esrgan.TAIL_RADIUS)
    images, width = pixel_unshuffle(images, esrgan.unshuffle), esrgan.width
    shallow, skip = (space.feature_map(name, width, images) for name in ("shallow", "skip"))
    source, target = (space.feature_map(it, esrgan.dense_width, images) for it in ("even", "odd"))
    radius = sum(map(len, esrgan.blocks)) + 1
    for features, part in strips_of(_load(space, images), keep.grown(radius)):
        convolve(esrgan.first.conv, features, shallow[part])
    source.channels(0, width).whole().copy_(shallow.whole())
    for at, block in enumerate(esrgan.blocks):
        if at % 3 == 0:
            skip.whole().copy_(source.channels(0, width).whole())
        _dense_block(block, source, target, keep.grown(radius), skip if at % 3 == 2 else None)
        source, target, radius = target, source, radius - len(block)
    for features, part in strips_of(source.channels(0, width), keep):
        convolve(esrgan.trunk.conv, features, skip[part]).add_(shallow[part])
    finish = partial(compute_box, esrgan.tail, skip, zoom=esrgan.zoom)
    return assemble(wanted, 1, wanted.parts(square=True), finish)


def _dense_block(
    block: list[Step], source: FeatureMap, target: FeatureMap, box: Box, skip: FeatureMap | None
) -> None:
    """Each step appends its channels to the source, in place of a concatenation."""
    *growing, last = block
    for at, step in enumerate(growing):
        known = step.conv.in_channels
        added = source.channels(known, known + step.conv.out_channels)
        for features, part in strips_of(source.channels(0, known), box.grown(-at - 1)):
            leaky_relu_(convolve(step.conv, features, added[part]), float(step.slope))
    width = last.conv.out_channels
    for features, part in strips_of(source, box.grown(-len(block))):
        out = target[part][:, :width]
        torch.add(source[part][:, :width], convolve(last.conv, features), alpha=RESIDUAL, out=out)
        if skip is not None:
            torch.add(skip[part], out, alpha=RESIDUAL, out=out)


def _span(model: Any, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    blocks = [getattr(model, f"block_{number}") for number in range(1, 7)]
    boxes = (keep.grown(radius) for radius in range(3 * len(blocks) + 2, 0, -1))
    names = ("shallow", "early", "trunk", "first", "second")
    width = model.conv_cat.out_channels
    shallow, early, trunk, first, second = (
        space.feature_map(name, width, images) for name in names
    )

    def next_layer(layer: Any, source: FeatureMap) -> Iterator[tuple[Tensor, Box]]:
        for features, part in strips_of(source, next(boxes)):
            yield convolve(layer.eval_conv, features), part

    scaled = (images - model.mean.to(images)) * model.img_range if model.is_norm else images
    for features, part in next_layer(model.conv_1, _load(space, scaled)):
        shallow[part].copy_(features)
    source = shallow
    for block in blocks:
        for layer, before, after in ((block.c1_r, source, first), (block.c2_r, first, second)):
            for features, part in next_layer(layer, before):
                after[part].copy_(silu(features, inplace=True))
        target = early if source is shallow else trunk
        for features, part in next_layer(block.c3_r, second):
            attention = features.sigmoid().sub_(0.5)
            torch.mul(features.add_(source[part]), attention, out=target[part])
        source = target
    for features, part in next_layer(model.conv_2, trunk):
        joined = torch.cat([shallow[part], features, early[part], first[part]], 1)
        second[part].copy_(model.conv_cat(joined))
    last, shuffle = model.upsampler

    def finish(part: Box) -> Tensor:
        return pixel_shuffle(convolve(last, second[part.grown(1)]), shuffle.upscale_factor)

    return assemble(keep, shuffle.upscale_factor, keep.parts(), finish)
