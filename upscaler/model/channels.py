"""Running a model of one, three or four channels on grey or colour, with or without alpha."""

from collections.abc import Callable

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from ..options import UpscaleError
from .paths import Margins, crop

Forward = Callable[[Tensor, Margins], Tensor]

_LUMA = (0.299, 0.587, 0.114)
_BLEED_STEPS = 16


def output_channels(model: ImageModelDescriptor, channels: int) -> int:
    """Grey stays grey and colour stays colour, unless it is the model's job to change that."""
    takes, gives = model.input_channels, model.output_channels
    if channels not in (1, 2, 3, 4):
        raise UpscaleError(f"The image has {channels} channels, but an image can have 1 to 4.")
    if (takes, gives) not in ((1, 1), (3, 3), (4, 4), (1, 3), (3, 1)):
        raise UpscaleError(f"The model turns {takes} channels into {gives}, which is no image.")
    return channels if takes == gives else gives + (channels in (2, 4))


def run_on_any(
    forward: Forward, model: ImageModelDescriptor, images: Tensor, margins: Margins
) -> Tensor:
    """Upscale (B, 1 to 4, H, W). `forward` takes only the model's own channels."""
    if images.shape[1] in (1, 3):
        return _run_on_colour(forward, model, images, margins)
    # A bicubic resize in an earlier node leaves alpha a little outside 0..1.
    colour, alpha = images[:, :-1], images[:, -1:].clamp(0, 1)
    if model.input_channels == 4:
        both = forward(torch.cat([colour.expand(-1, 3, -1, -1), alpha], 1), margins)
        large_colour = both[:, :3] if colour.shape[1] == 3 else both[:, :3].mean(1, keepdim=True)
        return torch.cat([large_colour, _confine(both[:, 3:], alpha, margins, model.scale)], 1)
    large_colour = _run_on_colour(forward, model, _bleed(colour, alpha), margins)
    large_alpha = torch.zeros_like(large_colour[:, :1])
    if (alpha.amin((2, 3)) != alpha.amax((2, 3))).any():
        large_alpha = _run_on_colour(forward, model, alpha, margins).mean(1, keepdim=True)
    return torch.cat([large_colour, _confine(large_alpha, alpha, margins, model.scale)], 1)


def _run_on_colour(
    forward: Forward, model: ImageModelDescriptor, images: Tensor, margins: Margins
) -> Tensor:
    takes, gives, grey = model.input_channels, model.output_channels, images.shape[1] == 1
    if takes == 1 and gives == 1:
        return torch.cat([forward(plane, margins) for plane in images.split(1, 1)], 1)
    if takes == 1:
        luma = images if grey else (images * images.new_tensor(_LUMA).view(3, 1, 1)).sum(1, True)
        return forward(luma, margins)
    images = images.expand(-1, 3, -1, -1)
    if takes == 4:
        images = torch.cat([images, torch.ones_like(images[:, :1])], 1)
    result = forward(images, margins)[:, :3]
    return result.mean(1, keepdim=True) if grey else result


def _bleed(colour: Tensor, alpha: Tensor) -> Tensor:
    """Grow visible colour into the invisible pixels, whose own colour would show as a fringe."""
    known = (alpha > 0).to(colour.dtype)
    if known.all():
        return colour
    colour = colour * known
    for _ in range(_BLEED_STEPS):
        share = avg_pool2d(known, 3, 1, 1)
        colour = torch.where(known > 0, colour, avg_pool2d(colour, 3, 1, 1) / share.clamp(min=0.01))
        known = (share > 0).to(colour.dtype)
    return colour


def _confine(large: Tensor, alpha: Tensor, margins: Margins, scale: int) -> Tensor:
    """Hold alpha within the range of its neighbours: opaque stays opaque, and clear stays clear."""
    low, high = (
        crop(
            interpolate(sign * max_pool2d(sign * alpha, 3, 1, 1), scale_factor=scale),
            margins,
            scale,
        )
        for sign in (-1, 1)
    )
    return large.float().clamp(low, high)
