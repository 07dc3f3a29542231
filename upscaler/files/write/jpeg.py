"""JPEG. Pillow encodes each strip as a file of its own, and restart markers join their scans.

A restart makes the decoder forget the blocks before it. With the same tables in every strip, the
joined file therefore decodes to the same pixels as one that was encoded whole.
"""

import io
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from ..metadata import exif, xmp
from ..metadata.bundle import Metadata
from .codec import Codec, Rows, Summary

START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP15, SCAN = 0xE0, 0xE1, 0xE2, 0xEF, 0xDA
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_FRAME, _RESTART_INTERVAL, _FIRST_RESTART = 0xC0, 0xDD, 0xD0
_SEGMENT_BYTES = 65533
_ICC_PREFIX = b"ICC_PROFILE\0"
_FULL_COLOUR_QUALITY = 90  # below it, colour is kept at half the resolution


class Jpeg(Codec):
    signatures = (START + b"\xff",)

    @property
    def strip_rows(self) -> int:
        return max(16, super().strip_rows // 16 * 16)  # whole blocks

    @property
    def _block_side(self) -> int:
        return 16 if self.channels > 2 and self.options.quality < _FULL_COLOUR_QUALITY else 8

    def encode(self, rows: Rows, top: int, above: Rows | None) -> tuple[bytes, int]:
        file = self._save(rows)
        scan = file[max(end for _, _, end in segments(file)) : -len(END)]
        number = (top // self.strip_rows - 1) % 8
        return (bytes([0xFF, _FIRST_RESTART + number]) + scan if top else scan), 0

    def enclose(self, strips: Sequence[Summary]) -> tuple[bytes, bytes]:
        head = [START, *_icc_segments(self.options.colour.profile(grey=self.channels < 3))]
        sample = self._save(np.zeros((1, 1, self.channels), np.uint8))  # for its tables
        for marker, data, _ in segments(sample):
            if marker == _FRAME:
                data = data[:1] + struct.pack(">HH", self.height, self.width) + data[5:]
            if marker == SCAN and len(strips) > 1:
                side = self._block_side
                blocks = -(-self.width // side) * (self.strip_rows // side)
                head.append(segment(_RESTART_INTERVAL, struct.pack(">H", blocks)))
            if marker != APP0:
                head.append(segment(marker, data))
        return b"".join(head), b""

    def _save(self, rows: Rows) -> bytes:
        from PIL import Image

        image = Image.fromarray(rows[..., 0] if self.channels == 1 else rows)
        if self.channels in (2, 4):
            clear, image = image, Image.new(image.mode[:-1], image.size, "white")
            image.paste(clear, mask=clear)
        file = io.BytesIO()
        subsampling = "4:2:0" if self._block_side == 16 else "4:4:4"
        image.save(file, "JPEG", quality=self.options.quality, subsampling=subsampling)
        return file.getvalue()

    @staticmethod
    def add_metadata(head: bytes, metadata: Metadata, rest: int) -> tuple[bytes, bytes]:
        tags = metadata.exif.with_text(metadata.text)
        density = (0, 1, 1)  # square pixels, of no stated size
        if metadata.dpi is not None:
            tags = tags.with_dpi(metadata.dpi)
            if all(1 <= value <= 0xFFFF for value in metadata.dpi):
                density = (1, round(metadata.dpi[0]), round(metadata.dpi[1]))
        added = [segment(APP0, struct.pack(">5sBBBHH2x", b"JFIF", 1, 1, *density))]
        if block := tags.to_bytes(_SEGMENT_BYTES - len(exif.PREFIX)):
            added.append(segment(APP1, exif.PREFIX + block))
        if packet := xmp.shortened(metadata.xmp, _SEGMENT_BYTES - len(XMP_PREFIX)):
            added.append(segment(APP1, XMP_PREFIX + packet))
        return b"".join([START, *added, head[len(START) :]]), b""

    @staticmethod
    def ending(seal: bytes) -> bytes:
        return (segment(APP15, seal) if seal else b"") + END


def segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def segments(file: bytes) -> Iterator[tuple[int, bytes, int]]:
    """The marker, the contents and the end of each segment, up to the header of the first scan."""
    end, marker = len(START), 0
    while marker != SCAN and 0 <= (at := file.find(b"\xff", end)) < len(file) - 3:
        marker, size = struct.unpack_from(">BH", file, at + 1)
        if marker in (0, 0xFF):  # padding, which may come before any marker
            end = at + 1
        else:
            end = at + 2 + size
            yield marker, file[at + 4 : end], end


def _icc_segments(profile: bytes) -> Iterator[bytes]:
    step = _SEGMENT_BYTES - len(_ICC_PREFIX) - 2
    parts = [profile[at : at + step] for at in range(0, len(profile), step)]
    for number, part in enumerate(parts if len(parts) < 256 else (), 1):
        yield segment(APP2, _ICC_PREFIX + bytes([number, len(parts)]) + part)
