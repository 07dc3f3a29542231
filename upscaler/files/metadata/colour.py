"""Colour tags, which say what colours an image's numbers stand for.

The numbers are upscaled as they are, and the tag goes with them. PNG holds every kind of tag. The
other formats hold only an ICC profile, so for them one is made that says the same.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import icc
from .icc import Chromaticities

_Curve = Callable[[NDArray[np.float64]], NDArray[np.float64]]

_D65 = (0.3127, 0.3290)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_BT601 = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
# By their numbers in ITU-T H.273, the standard that defines CICP.
_PRIMARIES: dict[int, Chromaticities] = {
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _BT601,
    7: _BT601,
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_UNSPECIFIED, _SRGB_PRIMARIES, _SRGB_TRANSFER = 2, 1, 13


def _srgb(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 is the white of paper, which ITU-R BT.2408 puts at 203 of PQ's 10,000 nits."""
    root = signal ** (1 / 78.84375)
    light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    return np.asarray(light * 10_000 / 203)


def _hlg(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 is the white of paper, which ITU-R BT.2408 puts at a signal of 0.75."""
    high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, high) / 0.26496


# From signal to light. Viewers show the curves of ordinary video as they show sRGB's.
_TRANSFERS: dict[int, _Curve] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _pq,
    17: lambda signal: signal**2.6,
    18: _hlg,
}


@dataclass(frozen=True)
class Colour:
    """With no tag at all, an image is sRGB. The last three are the contents of PNG's chunks."""

    icc: bytes = b""
    cicp: bytes = b""
    gamma: bytes = b""
    chromaticities: bytes = b""

    @classmethod
    def of_cicp(cls, primaries: int, transfer: int) -> "Colour":
        """For full-range RGB, which is what the decoders of AVIF and HEIC give."""
        primaries = _SRGB_PRIMARIES if primaries in (0, _UNSPECIFIED) else primaries
        transfer = _SRGB_TRANSFER if transfer in (0, _UNSPECIFIED) else transfer
        if (primaries, transfer) == (_SRGB_PRIMARIES, _SRGB_TRANSFER):
            return cls()
        return cls(cicp=bytes([primaries, transfer, 0, 1]))

    @classmethod
    def adobe_rgb(cls) -> "Colour":
        points = (31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
        tags = cls(gamma=struct.pack(">I", 45471), chromaticities=struct.pack(">8I", *points))
        return cls(tags.profile(grey=False))

    def profile(self, *, grey: bool) -> bytes:
        """An ICC profile for a grey or an RGB file, or nothing if the image is plain sRGB."""
        if icc.space(self.icc) == (icc.GREY if grey else icc.RGB):
            return self.icc
        if icc.space(self.icc) == icc.GREY and (curve := icc.tag(self.icc, b"kTRC")):
            return icc.build(curve, _SRGB)  # WebP has no grey, and stores it as RGB
        signal = np.linspace(0, 1, 1024)
        if len(self.cicp) == 4:
            primaries, transfer, _, full_range = self.cicp
            signal = signal if full_range else np.clip((signal * 255 - 16) / 219, 0, 1)
            curve = icc.curve(_TRANSFERS.get(transfer, _srgb)(signal))
            return icc.build(curve, None if grey else _PRIMARIES.get(primaries, _SRGB), self.cicp)
        gamma = int.from_bytes(self.gamma, "big") / 1e5 if len(self.gamma) == 4 else 0
        points = _SRGB
        if len(self.chromaticities) == 32:
            points = tuple(value / 1e5 for value in struct.unpack(">8I", self.chromaticities))
        # Programs write a gamma of 1/2.2 when they mean sRGB.
        is_srgb_curve = not gamma or abs(gamma - 1 / 2.2) < 0.001
        if is_srgb_curve and np.allclose(points, _SRGB, atol=0.001):
            return b""
        curve = icc.curve(signal ** (1 / gamma) if gamma else _srgb(signal))
        return icc.build(curve, None if grey else points)
