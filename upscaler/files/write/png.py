"""PNG. Each strip is deflated by itself and ends on a byte, so that the strips join into one."""

import struct
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from ..metadata.bundle import Metadata
from .codec import Codec, Rows, Summary, deflate

SIGNATURE = b"\x89PNG\r\n\x1a\n"
XMP_KEYWORD = "XML:com.adobe.xmp"
METRES_PER_INCH = 0.0254
_HEADER_END = 33  # the signature and IHDR
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_PAETH = 4
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_BASE = 65521


class Png(Codec):
    signatures = (SIGNATURE,)

    def encode(self, rows: Rows, top: int, above: Rows | None) -> tuple[bytes, int]:
        step = self.row_bytes // self.width
        padded = np.zeros((len(rows) + 1, step + self.row_bytes), np.int16)
        for target, source in ((padded[:1], above), (padded[1:], rows)):
            if source is not None:
                big_endian = source.astype(source.dtype.newbyteorder(">"), copy=False)
                target[:, step:] = big_endian.reshape(len(source), -1).view(np.uint8)
        filtered = np.full((len(rows), 1 + self.row_bytes), _PAETH, np.uint8)
        filtered[:, 1:] = _paeth_residuals(padded, step)  # PNG wants them modulo 256
        data = deflate(filtered.data, -zlib.MAX_WBITS, zlib.Z_SYNC_FLUSH)
        return chunk(b"IDAT", data if top else _ZLIB_HEADER + data), zlib.adler32(filtered.data)

    def enclose(self, strips: Sequence[Summary]) -> tuple[bytes, bytes]:
        checksum = 1
        for top, strip in zip(range(0, self.height, self.strip_rows), strips, strict=True):
            size = min(self.strip_rows, self.height - top) * (1 + self.row_bytes)
            checksum = _join_adler32(checksum, strip.checksum, size)
        kind = _COLOUR_TYPES[self.channels]
        header = struct.pack(">IIBB3x", self.width, self.height, self.options.depth, kind)
        head = b"".join([SIGNATURE, chunk(b"IHDR", header), *self._colour_chunks()])
        return head, chunk(b"IDAT", _LAST_BLOCK + struct.pack(">I", checksum))

    def _colour_chunks(self) -> Iterator[bytes]:
        colour = self.options.colour
        tags = {b"cICP": colour.cicp, b"gAMA": colour.gamma, b"cHRM": colour.chromaticities}
        yield from (chunk(kind, data) for kind, data in tags.items() if data)
        # Few viewers read cICP yet, so a profile that says the same goes with it.
        if (colour.icc or colour.cicp) and (profile := colour.profile(grey=self.channels < 3)):
            yield chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))

    @staticmethod
    def add_metadata(head: bytes, metadata: Metadata, rest: int) -> tuple[bytes, bytes]:
        chunks = [_text(name, value) for name, value in metadata.text.items()]
        if metadata.dpi is not None:
            per_metre = (round(value / METRES_PER_INCH) for value in metadata.dpi)
            chunks.append(chunk(b"pHYs", struct.pack(">IIB", *per_metre, 1)))
        if metadata.exif.tree():
            chunks.append(chunk(b"eXIf", metadata.exif.with_dpi(metadata.dpi).to_bytes()))
        if metadata.xmp:
            chunks.append(_unicode_text(XMP_KEYWORD.encode(), metadata.xmp))
        return b"".join([head[:_HEADER_END], *chunks, head[_HEADER_END:]]), b""

    @staticmethod
    def ending(seal: bytes) -> bytes:
        # The letters' cases mark the chunk as optional, private, and not for editors to copy.
        return (chunk(b"enCR", seal) if seal else b"") + chunk(b"IEND", b"")


def chunk(kind: bytes, data: bytes) -> bytes:
    check = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(data)), kind, data, struct.pack(">I", check)])


def _paeth_residuals(padded: Rows, step: int) -> Rows:
    """Each byte less its prediction. There is one more row above, and one more pixel before."""
    corner = padded[:-1, :-step]
    up, left = padded[:-1, step:] - corner, padded[1:, :-step] - corner
    # The neighbour that is nearest to left + up - corner predicts. Ties go to left, then to up.
    off_left, off_up, off_corner = np.abs(up), np.abs(left), np.abs(up + left)
    up *= off_up <= off_corner
    left -= up
    left *= off_left <= np.minimum(off_up, off_corner, out=off_up)
    left += up
    left += corner
    residuals: Rows = np.subtract(padded[1:, step:], left, out=left)
    return residuals


def _join_adler32(first: int, second: int, second_size: int) -> int:
    """The checksum of two runs of bytes together, from the checksum of each."""
    carried = (first & 0xFFFF) - 1
    low = (carried + (second & 0xFFFF)) % _ADLER_BASE
    high = ((first >> 16) + (second >> 16) + carried * second_size) % _ADLER_BASE
    return high << 16 | low


def _text(name: str, value: str) -> bytes:
    """tEXt, where ComfyUI looks for a workflow, unless the text needs more than Latin-1."""
    keyword = name.replace("\0", "")[:79].encode("latin-1", "replace") or b"?"
    try:
        return chunk(b"tEXt", keyword + b"\0" + value.encode("latin-1"))
    except UnicodeEncodeError:
        return _unicode_text(keyword, value.encode(errors="replace"))


def _unicode_text(keyword: bytes, value: bytes) -> bytes:
    return chunk(b"iTXt", keyword + bytes(5) + value)  # uncompressed, and in no named language
