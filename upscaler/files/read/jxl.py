"""JPEG XL."""

import io
import math
from typing import IO

import numpy as np

from ...options import check_input_size
from ..metadata import ifd
from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from . import jpeg
from .extra import optional_library
from .picture import DamagedFileError, Picture, UnsupportedError, animation_error

_BARE, _CONTAINER = SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n")
_MOST_METADATA_BYTES = 16_000_000
_CHANNELS = {"L": 1, "I;16": 1, "LA": 2, "RGB": 3, "RGBA": 4}
_ASPECT_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_HEADER_BYTES = 32


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value


def read(file: IO[bytes]) -> Picture:
    """The decoder cannot read a header alone, so the image is decoded at once."""
    packed = file.read()
    _check_header(_Bits(_codestream(packed)))
    decoder = optional_library("pillow_jxl", "JPEG XL").Decoder()
    try:
        is_jpeg, info, data, profile, boxes = decoder(packed)
    except NotImplementedError as error:
        raise UnsupportedError(f"a kind of JPEG XL ({error})") from None
    except RuntimeError:  # its message is advice for programmers
        raise DamagedFileError("its picture cannot be decoded") from None
    if is_jpeg:  # a JPEG that was packed without loss comes back as that JPEG
        return jpeg.read(io.BytesIO(data))
    if info.mode not in _CHANNELS:
        raise UnsupportedError("a JPEG XL of floating-point samples", "save it in 8 or 16 bits")
    shape = (info.height, info.width, _CHANNELS[info.mode])
    # The mode does not tell the depth: grey with alpha is "LA" in 8 bits and in 16.
    samples = np.frombuffer(data, f"u{len(data) // math.prod(shape)}").reshape(shape)
    contents = dict(_box(bytes(box.box_type), bytes(box.data)) for box in boxes)
    block = contents.get(b"Exif", b"")
    if not block.startswith(ifd.SIGNATURES):  # it should begin with the offset of its header
        block = block[4 + int.from_bytes(block[:4], "big") :]
    tags = Exif.parse(block)
    metadata, colour = Metadata(tags, contents.get(b"xml ", b"")), Colour(bytes(profile))
    return Picture((info.width, info.height), samples.copy, metadata, colour, is_upright=True)


def _box(kind: bytes, data: bytes) -> tuple[bytes, bytes]:
    """The reference encoder compresses metadata, in a box that begins with the real kind."""
    if kind != b"brob":
        return kind, data
    stream = optional_library("brotli", "JPEG XL").Decompressor()
    return data[:4], stream.process(data[4:], output_buffer_limit=_MOST_METADATA_BYTES)


def _codestream(packed: bytes) -> bytes:
    """Its first bytes after the signature."""
    at = 0
    while packed.startswith(_CONTAINER) and packed[at + 4 : at + 8] not in (b"jxlc", b"jxlp", b""):
        at += max(8, int.from_bytes(packed[at : at + 4], "big"))
    if packed.startswith(_CONTAINER):
        at += 16 if packed.startswith(b"\0\0\0\1", at) else 8  # the long form of a box's size
        at = packed.find(_BARE, at)
    return packed[at + len(_BARE) :][:_HEADER_BYTES]


def _check_header(bits: _Bits) -> None:
    """The decoder would take on an image of any size, and give one frame of an animation."""
    check_input_size(*_size(bits))
    if bits.take(1) or not bits.take(1):  # all fields have their defaults, or the rare ones do
        return
    bits.take(3)  # the orientation
    if bits.take(1):
        _size(bits)  # at which to show it
    has_preview = bits.take(1)
    if not has_preview and bits.take(1):
        raise animation_error()


def _size(bits: _Bits) -> tuple[int, int]:
    in_eights = bits.take(1)

    def side() -> int:
        return 8 * (bits.take(5) + 1) if in_eights else bits.take((9, 13, 18, 30)[bits.take(2)]) + 1

    height, ratio = side(), _ASPECT_RATIOS.get(bits.take(3))
    return (height * ratio[0] // ratio[1] if ratio else side()), height
