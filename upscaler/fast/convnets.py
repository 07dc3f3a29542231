"""The most used convolutional architectures, Compact, ESRGAN and SPAN, in strips on a CPU.

Each equals the plain model up to rounding, and is used only where every layer is as expected.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu_, pixel_shuffle, pixel_unshuffle, silu

from .convolve import convolve, is_plain_conv
from .strips import Box, FeatureMap, Workspace, assemble, compute_box, strips_of

BoxForward = Callable[[Tensor, Box], Tensor]

_RESIDUAL = 0.2
_DENSE_LAYERS = 5
_LETTERS = {nn.PReLU: "P", nn.LeakyReLU: "L", nn.SiLU: "I", nn.PixelShuffle: "S"}


def in_strips(model: nn.Module) -> BoxForward | None:
    """A function from images and a box of them to that box upscaled, if the model has one."""
    kind = f"{type(model).__module__.split('.')[0]}.{type(model).__name__}"
    if kind not in _FORMS or getattr(model, "hyperparameters", {}).get("mode", "CNA") != "CNA":
        return None
    form, layers = _FORMS[kind]
    if not re.fullmatch(layers, "".join(map(_letter, _leaves(model)))):
        return None
    for layer in model.modules() if form is _span else ():
        if merge_branches := getattr(layer, "update_params", None):
            merge_branches()  # SPAN itself does so again at every call
    return partial(form, model, Workspace())


def _letter(layer: nn.Module) -> str:
    if is_plain_conv(layer):
        return "C"
    if type(layer) is nn.Upsample and (layer.scale_factor, layer.mode) == (2, "nearest"):
        return "U"
    return _LETTERS.get(type(layer), "?")


def _leaves(layer: nn.Module) -> Iterator[nn.Module]:
    """In order, and as often as each is used."""
    children = [child for child in layer._modules.values() if child is not None]
    if not children:
        yield layer
    for child in children:
        yield from _leaves(child)


def _load(space: Workspace, images: Tensor) -> FeatureMap:
    features = space.feature_map("input", images.shape[1], images)
    features.whole().copy_(images)
    return features


def _compact(model: Any, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    """Feature maps are kept before their activation, which saves a copy after it."""
    *body, last = model.body
    depth, scale = len(body) // 2, model.upscale
    source, activation = _load(space, images), nn.Identity()
    for at in range(depth):
        box = keep.grown(depth - at)
        target = space.feature_map("odd" if at % 2 else "even", last.in_channels, images, box)
        for features, part in strips_of(source, box):
            convolve(body[2 * at], activation(features), target[part])
        source, activation = target, body[2 * at + 1]

    def finish(part: Box) -> Tensor:
        detail = pixel_shuffle(convolve(last, activation(source[part.grown(1)])), scale)
        return detail.add_(interpolate(part.of(images), scale_factor=scale))

    return assemble(keep, scale, keep.parts(), finish)


def _esrgan(model: Any, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    shuffle = model.shuffle_factor or 1
    first, trunk, *tail = model.model
    *blocks, last = trunk.sub
    wanted = keep.scaled(model.scale // shuffle)
    images = pixel_unshuffle(images, shuffle)
    keep = wanted.shrunk(model.scale).grown(2)  # the layers that enlarge see two pixels around

    width, growth = first.out_channels, blocks[0].RDB1.conv1[0].out_channels
    shallow, skip = (space.feature_map(name, width, images) for name in ("shallow", "skip"))
    dense = [space.feature_map(name, width + 4 * growth, images) for name in ("even", "odd")]
    radius = 3 * _DENSE_LAYERS * len(blocks) + 1
    for features, part in strips_of(_load(space, images), keep.grown(radius)):
        convolve(first, features, shallow[part])
    dense[0].channels(0, width).whole().copy_(shallow.whole())
    for block in blocks:
        skip.whole().copy_(dense[0].channels(0, width).whole())
        for unit in (block.RDB1, block.RDB2, block.RDB3):
            _dense_unit(
                unit, dense[0], dense[1], keep.grown(radius), skip if unit is block.RDB3 else None
            )
            radius -= _DENSE_LAYERS
            dense.reverse()
    for features, part in strips_of(dense[0].channels(0, width), keep):
        convolve(last, features, skip[part]).add_(shallow[part])

    layers = [leaf for layer in tail for leaf in _leaves(layer)]
    finish = partial(compute_box, layers, skip, zoom=model.scale)
    return assemble(wanted, 1, wanted.parts(square=True), finish)


def _dense_unit(
    unit: Any, source: FeatureMap, target: FeatureMap, box: Box, skip: FeatureMap | None
) -> None:
    """Each layer appends its channels to the source, in place of a concatenation."""
    for at, (convolution, activation) in enumerate(
        (unit.conv1, unit.conv2, unit.conv3, unit.conv4)
    ):
        known = convolution.in_channels
        added = source.channels(known, known + convolution.out_channels)
        for features, part in strips_of(source.channels(0, known), box.grown(-at - 1)):
            leaky_relu_(convolve(convolution, features, added[part]), activation.negative_slope)
    (last,) = unit.conv5
    width = last.out_channels
    for features, part in strips_of(source, box.grown(-_DENSE_LAYERS)):
        out = target[part][:, :width]
        torch.add(source[part][:, :width], convolve(last, features), alpha=_RESIDUAL, out=out)
        if skip is not None:
            torch.add(skip[part], out, alpha=_RESIDUAL, out=out)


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


# For each architecture, its form and the layers that this expects, spelt by `_letter`.
_FORMS = {
    "spandrel.SRVGGNetCompact": (_compact, "(CP)+CS"),
    "spandrel.RRDBNet": (_esrgan, "C(((CL){4}C){3})+C(UCL)*CLC"),
    "spandrel.SPAN": (_span, "....C((....C){3}IL){6}.....CCS"),
}
