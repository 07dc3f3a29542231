"""AVIF. Pillow reads it in 8 bits and passes over its colour tag, so FFmpeg supplies both."""

import dataclasses
import io
from typing import IO

import av
import numpy as np
from PIL import features

from ..metadata.colour import Colour
from . import pillow
from .picture import Picture, Samples, UnsupportedError, widen

_AGREEMENT = 3  # of 255, on average; the two decoders spread subsampled colour differently


def read(file: IO[bytes]) -> Picture:
    if "avif" not in features.get_supported_modules():
        raise UnsupportedError("an AVIF file", "Pillow reads those from version 11.3 on")
    data = file.read()
    picture = pillow.read(io.BytesIO(data), ("AVIF",))
    with av.open(io.BytesIO(data), "r", format="mov") as container:
        context = container.streams.video[0].codec_context
        tagged = Colour.of_cicp(context.color_primaries, context.color_trc)
        bits = context.format.components[0].bits if context.format else 8

    def decode() -> Samples:
        samples = picture.decode()
        return _deepened(samples, data, bits) if bits > 8 else samples

    colour = picture.colour if picture.colour.icc else tagged
    return dataclasses.replace(picture, decode=decode, colour=colour)


def _deepened(samples: Samples, data: bytes, bits: int) -> Samples:
    """The samples in 16 bits, with the colours as deep as the file has them.

    FFmpeg gives the first coded picture. In a file made of a grid of pictures, or with
    premultiplied alpha, that is not the image, and then Pillow's 8 bits stand.
    """
    with av.open(io.BytesIO(data), "r", format="mov") as container:
        deep = widen(next(container.decode(video=0)).to_ndarray(format=f"gbrp{bits}le"), bits)
    colours = 1 if samples.shape[2] < 3 else 3
    result = samples * np.uint16(257)
    if deep.shape[:2] == samples.shape[:2]:
        some = np.s_[::3, ::3, :colours]
        if np.abs((deep[some] >> 8).astype(np.int16) - samples[some]).mean() < _AGREEMENT:
            result[..., :colours] = deep[..., :colours]
    return result
