"""The little of PNG's container that Encore writes itself."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping

from ...cache_backend.entries import Bytes
from .formats import FORMATS

_HEADER_END = 33  # the signature and IHDR
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def with_text(head: bytes, text: Mapping[str, str]) -> tuple[bytes, bytes]:
    """The start of a PNG file, with text where ComfyUI looks for a workflow, and no new ending."""
    chunks = (
        _chunk(
            b"tEXt", b"\0".join(part.encode("latin-1", "replace") for part in (name[:79], value))
        )
        for name, value in text.items()
    )
    return b"".join([head[:_HEADER_END], *chunks, head[_HEADER_END:]]), b""


def uncompressed(
    width: int, height: int, channels: int, depth: int, rows: Iterable[Bytes]
) -> Iterator[bytes]:
    """Frame raw rows, each led by a zero byte, as a PNG.

    It is the one format in which every build of libvips reads any channels and depth from a pipe.
    """
    header = struct.pack(">IIBBBBB", width, height, depth, _COLOUR_TYPES[channels], 0, 0, 0)
    yield FORMATS["png"].signatures[0] + _chunk(b"IHDR", header)
    stored = zlib.compressobj(0)
    for block in rows:
        yield _chunk(b"IDAT", stored.compress(block.data))
    yield _chunk(b"IDAT", stored.flush()) + _chunk(b"IEND", b"")


def _chunk(kind: bytes, data: bytes) -> bytes:
    check = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(data)), kind, data, struct.pack(">I", check)])
