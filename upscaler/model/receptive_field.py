"""Measuring how far a model looks, by running it on two small test patterns."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..tiling.plan import USUAL_FIELD, ReceptiveField

_FARTHEST_EXACT = 34  # covers Compact networks of up to 32 layers
# Multiples of 16 keep the windows of transformers, and the strides of U-Nets, aligned across tiles.
_WIDE_FIELD = ReceptiveField(64, exact=False)
_STEP = 8
_ERROR_FALL = 10 ** (15 / 10)

Forward = Callable[[Tensor], Tensor]


def measure_field(forward: Forward, channels: int, scale: int) -> ReceptiveField:
    """`forward` maps (1, channels, H, W) to an image `scale` times as large, NaN left in."""
    exact = _exact_radius(forward, channels, scale)
    return (
        ReceptiveField(exact, exact=True)
        if exact is not None
        else _fading_field(forward, channels, scale)
    )


def _exact_radius(forward: Forward, channels: int, scale: int) -> int | None:
    """A NaN spreads to every pixel that depends on it, however faintly."""
    centre = _FARTHEST_EXACT + 1
    image = pattern(channels, 2 * centre + 1, 2 * centre + 1)
    image[..., centre, centre] = torch.nan
    touched = forward(image)[0].isnan().any(0).nonzero().cpu() // scale - centre
    if not len(touched):
        return None
    # A lopsided spread means strides or windows. The radius then depends on where a tile starts.
    extents = {*(-touched.amin(0)).tolist(), *touched.amax(0).tolist()}
    return int(max(extents)) if len(extents) == 1 and max(extents) < centre else None


def _fading_field(forward: Forward, channels: int, scale: int) -> ReceptiveField:
    """The usual radius is enough if, that far from a cut, its error has fallen by 15 dB."""
    image = pattern(channels, 32, 128)
    whole, cut = forward(image.clone()).float(), forward(image[..., :64].clone()).float()
    by_column = (whole[..., : 64 * scale] - cut).square().mean((0, 1, 2)).flip(0)
    error = by_column.view(-1, _STEP * scale).mean(1).tolist()
    first, at_usual, last = error[0], error[USUAL_FIELD.radius // _STEP], error[-1]
    # An error that has stopped falling comes from statistics of the whole tile, past any overlap.
    is_far = at_usual * _ERROR_FALL > first and last * 2 <= at_usual
    return _WIDE_FIELD if is_far else USUAL_FIELD


def pattern(channels: int, height: int, width: int, finest: int = 2) -> Tensor:
    """Noise with more weight on coarse detail, as in a photo."""
    random = np.random.RandomState(0)  # this generator's stream is frozen across numpy versions
    image = torch.full((1, channels, height, width), 0.5)
    for grain in (size for size in (1, 2, 4, 8, 16, 32) if size >= finest):
        noise = random.rand(1, channels, height // grain + 2, width // grain + 2) - 0.5
        smooth = torch.nn.functional.interpolate(
            torch.from_numpy(noise).float(), (height, width), mode="bilinear"
        )
        image += smooth * 0.7 * (grain / 32) ** 0.5
    return image.clamp(0, 1)
