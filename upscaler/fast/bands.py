"""ESRGAN on a GPU, with its tail in bands.

The tail works at the size of the result, so run whole it takes several times the body's memory.
"""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import interpolate, leaky_relu_, pixel_unshuffle

from .structure import Esrgan

BAND_ROWS = 128


def in_bands(tail: Callable[[Tensor], Tensor], features: Tensor, zoom: int) -> Tensor:
    """What `tail` makes of the features. Both are (batch, height, width, channels)."""
    frames, height, width, _ = features.shape
    result = None
    for top in range(0, height, BAND_ROWS):
        start = max(top - Esrgan.TAIL_RADIUS, 0)
        band = tail(features[:, start : top + BAND_ROWS + Esrgan.TAIL_RADIUS].contiguous())
        if result is None:
            result = band.new_empty(frames, height * zoom, width * zoom, band.shape[3])
        rows = result[:, top * zoom : (top + BAND_ROWS) * zoom]
        rows.copy_(band[:, (top - start) * zoom :][:, : rows.shape[1]])
        del band
    assert result is not None
    return result


def esrgan_in_bands(esrgan: Esrgan, images: Tensor) -> Tensor:
    """Takes and returns (batch, channels, height, width)."""

    def tail(band: Tensor) -> Tensor:
        band = band.permute(0, 3, 1, 2)
        for step in esrgan.tail:
            band = interpolate(band, scale_factor=2) if step.doubles else band
            band = step.conv(band)
            if step.activation is not None:
                leaky_relu_(band, float(step.slope))
        return band.permute(0, 2, 3, 1)

    features = esrgan.body(pixel_unshuffle(images, esrgan.unshuffle))
    return in_bands(tail, features.permute(0, 2, 3, 1), esrgan.zoom).permute(0, 3, 1, 2)
