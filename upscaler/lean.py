"""The two most used architectures, Compact and ESRGAN, run by sweeps.

Each equals the plain model up to rounding, and is used only where every layer is as expected.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle, pixel_unshuffle

from .convolve import convolve, is_plain_conv
from .sweep import Box, Plane, Workspace, gather, pull, sweep

Lean = Callable[[Tensor, Box], Tensor]

_RESIDUAL = 0.2
_DENSE_LAYERS = 5


def lean_form(model: nn.Module) -> Lean | None:
    """A function from images and a box of them to that box upscaled, if the model has one."""
    kind = f"{type(model).__module__.split('.')[0]}.{type(model).__name__}"
    form = {"spandrel.SRVGGNetCompact": _compact, "spandrel.RRDBNet": _esrgan}.get(kind)
    if form is None or getattr(model, "hyperparameters", {}).get("mode", "CNA") != "CNA":
        return None
    for layer in _leaves(model):
        doubles = type(layer) is nn.Upsample and (layer.scale_factor, layer.mode) == (2, "nearest")
        shuffles = type(layer) is nn.PixelShuffle and form is _compact
        activates = type(layer) in (nn.PReLU, nn.LeakyReLU, nn.ReLU)
        if not (is_plain_conv(layer) or activates or doubles or shuffles):
            return None
    if form is _esrgan and not _has_plain_blocks(model):
        return None
    return partial(form, model, Workspace())


def _leaves(layer: nn.Module) -> Iterator[nn.Module]:
    """In order, and as often as each is used."""
    children = [child for child in layer._modules.values() if child is not None]
    if not children:
        yield layer
    for child in children:
        yield from _leaves(child)


def _load(space: Workspace, images: Tensor) -> Plane:
    plane = space.plane("input", images.shape[1], images)
    plane.whole().copy_(images)
    return plane


def _layer(convolution: nn.Module, activation: nn.Module | None, images: Tensor, _: Box) -> Tensor:
    features = convolve(convolution, images)
    return features if activation is None else activation(features)


def _compact(model: Any, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    *body, last = model.body
    depth, scale = len(body) // 2, model.upscale
    source = _load(space, images)
    for at in range(depth):
        box = keep.grown(depth - at)
        target = space.plane("odd" if at % 2 else "even", last.in_channels, images, box)
        sweep(source, target, box, partial(_layer, body[2 * at], body[2 * at + 1]))
        source = target

    def finish(part: Box) -> Tensor:
        detail = pixel_shuffle(convolve(last, source[part.grown(1)]), scale)
        return detail.add_(interpolate(part.of(images), scale_factor=scale))

    return gather(keep, scale, keep.parts(), finish)


def _has_plain_blocks(model: Any) -> bool:
    *blocks, _ = model.model[1].sub
    return all(
        type(block).__name__ == "RRDB" and len(list(_leaves(block))) == 27 for block in blocks
    )


def _esrgan(model: Any, space: Workspace, images: Tensor, keep: Box) -> Tensor:
    shuffle = model.shuffle_factor or 1
    first, trunk, *tail = model.model
    *blocks, last = trunk.sub
    wanted = keep.scaled(model.scale // shuffle)
    images = pixel_unshuffle(images, shuffle)
    keep = wanted.shrunk(model.scale).grown(2)  # the layers that enlarge see two pixels around

    width, growth = first.out_channels, blocks[0].RDB1.conv1[0].out_channels
    shallow, skip = (space.plane(name, width, images) for name in ("shallow", "skip"))
    dense = [space.plane(name, width + 4 * growth, images) for name in ("even", "odd")]
    reach = 3 * _DENSE_LAYERS * len(blocks) + 1
    sweep(_load(space, images), shallow, keep.grown(reach), partial(_layer, first, None))
    dense[0].channels(0, width).whole().copy_(shallow.whole())
    for block in blocks:
        skip.whole().copy_(dense[0].channels(0, width).whole())
        for unit in (block.RDB1, block.RDB2, block.RDB3):
            _dense_unit(
                unit, dense[0], dense[1], keep.grown(reach), skip if unit is block.RDB3 else None
            )
            reach -= _DENSE_LAYERS
            dense.reverse()
    sweep(
        dense[0].channels(0, width), skip, keep, lambda x, at: convolve(last, x).add_(shallow[at])
    )

    layers = [leaf for layer in tail for leaf in _leaves(layer)]
    finish = partial(pull, layers, skip, zoom=model.scale)
    return gather(wanted, 1, wanted.parts(square=True), finish)


def _dense_unit(unit: Any, source: Plane, target: Plane, box: Box, skip: Plane | None) -> None:
    """Each layer appends its channels to the source, in place of a concatenation."""
    for at, (convolution, activation) in enumerate(
        (unit.conv1, unit.conv2, unit.conv3, unit.conv4)
    ):
        known = convolution.in_channels
        added = source.channels(known, known + convolution.out_channels)
        step = partial(_layer, convolution, activation)
        sweep(source.channels(0, known), added, box.grown(-at - 1), step)
    (last,) = unit.conv5

    def finish(images: Tensor, part: Box) -> Tensor:
        result = convolve(last, images).mul_(_RESIDUAL).add_(source[part][:, : last.out_channels])
        return result if skip is None else result.mul_(_RESIDUAL).add_(skip[part])

    sweep(source, target.channels(0, last.out_channels), box.grown(-_DENSE_LAYERS), finish)
