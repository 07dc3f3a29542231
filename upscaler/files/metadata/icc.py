"""The simplest kind of ICC profile: a tone curve and, for RGB, three primaries."""

import struct

import numpy as np
from numpy.typing import NDArray

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

GREY, RGB, CMYK = b"GRAY", b"RGB ", b"CMYK"
_HEADER_BYTES = 128
_D50 = np.array([0.9642, 1.0, 0.8249])  # the white under which every profile gives its colours
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def space(profile: bytes) -> bytes:
    return profile[16:20]


def tag(profile: bytes, name: bytes) -> bytes:
    """The tag's contents, or nothing."""
    count = int.from_bytes(profile[_HEADER_BYTES : _HEADER_BYTES + 4], "big")
    table = profile[_HEADER_BYTES + 4 :][: 12 * count]
    for found, offset, size in struct.iter_unpack(">4sII", table[: len(table) // 12 * 12]):
        if found == name:
            return profile[offset : offset + size]
    return b""


def curve(light: NDArray[np.float64]) -> bytes:
    """A tone curve through evenly spaced samples. Whatever is brighter than white is clipped."""
    table = np.rint(np.clip(light, 0, 1) * 65535).astype(">u2")
    return struct.pack(">4s4xI", b"curv", len(table)) + table.tobytes()


def build(tone_curve: bytes, primaries: Chromaticities | None, cicp: bytes = b"") -> bytes:
    """A profile of version 4.4. It is grey without primaries, and empty for impossible ones.

    A viewer that knows HDR reads the `cicp` tag in place of the curve.
    """
    tags = {b"desc": _text("Converted colour tag"), b"cprt": _text("No copyright")}
    tags[b"wtpt"] = _numbers(b"XYZ ", _D50)
    if primaries is None:
        tags[b"kTRC"] = tone_curve
    else:
        try:
            with np.errstate(all="raise"):
                adaptation, columns = _to_d50(primaries)
                tags[b"chad"] = _numbers(b"sf32", adaptation)
                for name, column in zip((b"r", b"g", b"b"), columns.T, strict=True):
                    tags[name + b"XYZ"] = _numbers(b"XYZ ", column)
                    tags[name + b"TRC"] = tone_curve
        except (np.linalg.LinAlgError, FloatingPointError):
            return b""
        if cicp:
            tags[b"cicp"] = b"cicp" + bytes(4) + cicp
    table, contents = struct.pack(">I", len(tags)), b""
    start = _HEADER_BYTES + 4 + 12 * len(tags)
    for name, data in tags.items():
        table += struct.pack(">4sII", name, start + len(contents), len(data))
        contents += data + bytes(-len(data) % 4)
    header = struct.pack(
        ">I4xI4s4s4s6H4s28x12s48x",
        *(start + len(contents), 0x04400000, b"mntr", GREY if primaries is None else RGB, b"XYZ "),
        *(2025, 1, 1, 0, 0, 0),  # a fixed date, so that equal tags give equal files
        *(b"acsp", _numbers(b"XYZ ", _D50)[8:]),
    )
    return header + table + contents


def _to_d50(primaries: Chromaticities) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The matrix that adapts this white to D50, and the one from linear RGB to adapted XYZ."""
    x, y = np.reshape(primaries, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    white, colours = points[:, 0] / y[0], points[:, 1:]
    gains = np.diag((_BRADFORD @ _D50) / (_BRADFORD @ white))
    adaptation = np.linalg.solve(_BRADFORD, gains @ _BRADFORD)
    return adaptation, adaptation @ (colours * np.linalg.solve(colours, white))


def _numbers(kind: bytes, values: NDArray[np.floating]) -> bytes:
    return kind + bytes(4) + bytes(np.rint(values * 65536).astype(">i4").tobytes())


def _text(text: str) -> bytes:
    data = text.encode("utf-16-be")
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(data), 28) + data
