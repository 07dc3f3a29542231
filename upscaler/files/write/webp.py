"""WebP. Its encoder takes only whole frames, so each frame is one strip."""

import io
import struct
from collections.abc import Sequence

from ...options import UpscaleError
from ..metadata.bundle import Metadata
from .codec import Codec, Rows, Summary

_CHUNKS_START, _FLAGS_AT, _EXTENDED_HEADER_END = 12, 20, 30
_HAS_XMP, _HAS_EXIF, _HAS_ALPHA, _HAS_ICC = 0x04, 0x08, 0x10, 0x20


class Webp(Codec):
    signatures = (b"RIFF",)

    @property
    def strip_rows(self) -> int:
        return self.height

    def encode(self, rows: Rows, top: int, above: Rows | None) -> tuple[bytes, int]:
        """In place of a checksum it returns the flags. Alpha that is all opaque sets none."""
        from PIL import Image

        file = io.BytesIO()
        image = Image.fromarray(rows[..., 0] if self.channels == 1 else rows)
        try:
            image.save(file, "WEBP", quality=self.options.quality, method=2)
        except (ValueError, OSError) as error:
            raise UpscaleError(
                f"WebP cannot hold this image ({error}); choose another format."
            ) from None
        data = file.getvalue()
        if data.startswith(b"VP8X", _CHUNKS_START):
            return data[_EXTENDED_HEADER_END:], data[_FLAGS_AT] & _HAS_ALPHA
        return data[_CHUNKS_START:], 0

    def enclose(self, strips: Sequence[Summary]) -> tuple[bytes, bytes]:
        profile = self.options.colour.profile(grey=False)
        flags = strips[0].checksum | _HAS_ICC * bool(profile)
        canvas = b"".join((side - 1).to_bytes(3, "little") for side in (self.width, self.height))
        header = _chunk(b"VP8X", struct.pack("<I", flags) + canvas)
        return b"RIFF\0\0\0\0WEBP" + header + _chunk(b"ICCP", profile), b""

    @staticmethod
    def add_metadata(head: bytes, metadata: Metadata, rest: int) -> tuple[bytes, bytes]:
        block = metadata.exif.with_text(metadata.text).with_dpi(metadata.dpi).to_bytes()
        after = _chunk(b"EXIF", block) + _chunk(b"XMP ", metadata.xmp)
        changed = bytearray(head)
        changed[4:8] = struct.pack("<I", len(head) - 8 + rest + len(after))
        changed[_FLAGS_AT] |= _HAS_EXIF * bool(block) | _HAS_XMP * bool(metadata.xmp)
        return bytes(changed), after

    @staticmethod
    def ending(seal: bytes) -> bytes:
        return _chunk(b"ENCR", seal)


def _chunk(kind: bytes, data: bytes) -> bytes:
    """Nothing, if there is no data."""
    return data and b"".join([kind, struct.pack("<I", len(data)), data, bytes(len(data) % 2)])
