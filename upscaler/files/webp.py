"""The little of WebP's container that Encore writes itself."""

import struct
from collections.abc import Mapping

from PIL import ExifTags, Image

_HAS_EXIF = 0x08
_SIDE_BITS = 0x3FFF


def with_text(head: bytes, text: Mapping[str, str]) -> tuple[bytes, bytes]:
    """The start of a lossy WebP file, and an ending for it, where ComfyUI looks for a workflow."""
    exif = Image.Exif()
    for at, (name, value) in enumerate(text.items()):
        exif[ExifTags.Base.Model - at] = f"{name}:{value}"
    ending = _chunk(b"EXIF", exif.tobytes().removeprefix(b"Exif\0\0"))
    size, chunks = int.from_bytes(head[4:8], "little") + len(ending), head[12:]
    if not chunks.startswith(b"VP8X"):  # a simple file has no place for flags
        sides = (int.from_bytes(chunks[at : at + 2], "little") for at in (14, 16))
        canvas = b"".join(((side & _SIDE_BITS) - 1).to_bytes(3, "little") for side in sides)
        extension = _chunk(b"VP8X", bytes(4) + canvas)
        size, chunks = size + len(extension), extension + chunks
    flags = bytes([chunks[8] | _HAS_EXIF])
    return b"".join(
        [b"RIFF", struct.pack("<I", size), b"WEBP", chunks[:8], flags, chunks[9:]]
    ), ending


def _chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join([kind, struct.pack("<I", len(data)), data, bytes(len(data) % 2)])
