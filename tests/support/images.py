"""Reading Encore's files back with decoders that share no code with its own."""

import struct
import zlib
from pathlib import Path

import av
import numpy as np
import tifffile
from PIL import Image

_DEEP_PNG_CHANNELS = {"gray16be": 1, "ya16be": 2, "rgb48be": 3, "rgba64be": 4}


def pixels(path):
    """(height, width, channels), in the file's own depth."""
    data = Path(path).read_bytes()
    if data.startswith(b"II"):
        with tifffile.TiffFile(path) as file:
            page = file.pages[0]
            return page.asarray().reshape(page.imagelength, page.imagewidth, -1)
    if data.startswith(b"\x89PNG"):
        zlib.decompress(b"".join(part for kind, part in png_chunks(data) if kind == b"IDAT"))
        if data[24] == 16:
            (frame,) = av.CodecContext.create("png", "r").decode(av.Packet(data))
            channels = _DEEP_PNG_CHANNELS[frame.format.name]
            rows = np.frombuffer(frame.planes[0], ">u2").reshape(frame.height, -1)
            return (
                rows[:, : frame.width * channels].reshape(frame.height, -1, channels).astype("u2")
            )
    with Image.open(path) as image:
        return np.array(image).reshape(image.height, image.width, -1)


def png_chunks(data):
    """Each chunk's kind and contents. Its checksum must be right."""
    at = 8
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + size
        assert zlib.crc32(data[at + 4 : end]) == int.from_bytes(data[end : end + 4], "big")
        yield kind, data[at + 8 : end]
        at = end + 4


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
