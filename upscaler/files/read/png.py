"""PNG. Pillow decodes it; the chunks are walked here for what Pillow leaves out or lets pass."""

import contextlib
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from ..metadata.ifd import read_at
from ..write.png import METRES_PER_INCH, SIGNATURE, XMP_KEYWORD
from . import pillow
from .picture import DamagedFileError, Picture, Samples, animation_error, scratch_file

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_TAG_CHUNKS = b"IHDR tRNS acTL iCCP sRGB cICP gAMA cHRM pHYs eXIf".split()
_MOST_TEXT_BYTES = 64_000_000  # in all, once inflated
_INFLATE_BYTES = 2**16


class _Chunk(NamedTuple):
    kind: bytes
    start: int  # of its contents
    size: int

    def contents(self, file: IO[bytes]) -> bytes:
        return read_at(file, self.start, self.size)

    def whole(self, file: IO[bytes]) -> bytes:
        return read_at(file, self.start - 8, self.size + 12)


def read(file: IO[bytes]) -> Picture:
    chunks = list(_chunks(file))
    tags = {chunk.kind: chunk.contents(file) for chunk in chunks if chunk.kind in _TAG_CHUNKS}
    if int.from_bytes(tags.get(b"acTL", b"")[:4], "big") > 1:
        raise animation_error()
    width, height, depth, kind = struct.unpack_from(">IIBB", tags.get(b"IHDR", b""))
    text = dict(_texts(file, chunks))
    packet = text.pop(XMP_KEYWORD, "").encode()
    block = tags.get(b"eXIf") or _raw_profile(text, "exif") or _raw_profile(text, "APP1")
    dpi = None
    if len(density := tags.get(b"pHYs", b"")) == 9 and density[8] == 1:
        # Dots per metre are whole numbers, so 300 dpi comes back as 299.9994.
        dpi = tuple(round(dots * METRES_PER_INCH, 1) for dots in struct.unpack(">IIx", density))
    metadata = Metadata(Exif.parse(block), packet or _raw_profile(text, "xmp"), dpi, text)

    def decode() -> Samples:
        least = height * (1 + -(-width * _CHANNELS.get(kind, 1) * depth // 8))
        # Only a palette's transparency is left to Pillow, which compares the others in 8 bits.
        kinds = (*_PIXEL_CHUNKS, b"tRNS") if kind == _PALETTE else _PIXEL_CHUNKS
        needed = [chunk for chunk in chunks if chunk.kind in kinds]
        samples = _decode(partial(_unpack, file, needed, least), depth, kind)
        clear = tags.get(b"tRNS", b"")
        if kind in (_GREY, _RGB) and len(clear) == 2 * _CHANNELS[kind]:
            return _with_clear_colour(samples, clear, depth)
        return samples

    return Picture((width, height), decode, metadata, _colour(tags))


def _chunks(file: IO[bytes]) -> Iterator[_Chunk]:
    at, kind, end = len(SIGNATURE), b"", file.seek(0, io.SEEK_END)
    while kind != b"IEND" and at != end:
        size, kind = struct.unpack(">I4s", read_at(file, at, 8))
        yield _Chunk(kind, at + 8, size)
        at += size + 12


def _colour(tags: dict[bytes, bytes]) -> Colour:
    """The standard ranks the tags: cICP, then a profile, then sRGB, and last gAMA with cHRM."""
    profile = b""
    with contextlib.suppress(zlib.error):
        packed = tags.get(b"iCCP", b"").partition(b"\0")[2][1:]
        profile = zlib.decompressobj().decompress(packed, _MOST_TEXT_BYTES)
    if b"cICP" in tags or profile or b"sRGB" in tags:
        return Colour(profile, tags.get(b"cICP", b""))
    return Colour(gamma=tags.get(b"gAMA", b""), chromaticities=tags.get(b"cHRM", b""))


def _texts(file: IO[bytes], chunks: list[_Chunk]) -> Iterator[tuple[str, str]]:
    """Also those after the pixels, which Pillow gives only once it has decoded the image."""
    room = _MOST_TEXT_BYTES
    for chunk in (chunk for chunk in chunks if chunk.kind in _TEXT_CHUNKS):
        keyword, _, value = chunk.contents(file).partition(b"\0")
        is_packed, encoding = chunk.kind == b"zTXt", "latin-1"
        if chunk.kind == b"iTXt":  # a flag and a method, then a language and a translated keyword
            is_packed, encoding = value.startswith(b"\1"), "utf-8"
            value = value[2:].split(b"\0", 2)[-1]
        elif is_packed:
            value = value[1:]
        if is_packed:
            stream = zlib.decompressobj()
            with contextlib.suppress(zlib.error):
                value = stream.decompress(value, max(room, 1))
                room -= len(value)
            if not stream.eof:
                continue
        yield keyword.decode("latin-1"), value.decode(encoding, "replace")


def _raw_profile(text: dict[str, str], name: str) -> bytes:
    """ImageMagick and GIMP write EXIF and XMP as text: a name, a length, and then hex digits."""
    with contextlib.suppress(ValueError):
        return bytes.fromhex("".join(text.get(f"Raw profile type {name}", "").split()[2:]))
    return b""


def _checked(file: IO[bytes], chunks: list[_Chunk], least: int) -> Iterator[bytes]:
    """A PNG of these chunks. Pillow skips the pixels' checksums, and makes absent rows black."""
    stream, size = zlib.decompressobj(), 0
    yield SIGNATURE
    for chunk in chunks:
        yield (whole := chunk.whole(file))
        if zlib.crc32(memoryview(whole)[4:-4]) != int.from_bytes(whole[-4:], "big"):
            raise DamagedFileError("a checksum is wrong")
        for at in range(8, 8 + chunk.size, _INFLATE_BYTES) if chunk.kind == b"IDAT" else ():
            if size < least:  # what follows the last row is never looked at
                size += len(stream.decompress(whole[at : min(at + _INFLATE_BYTES, 8 + chunk.size)]))
    if size < least:
        raise DamagedFileError("rows are missing")


def _unpack(file: IO[bytes], chunks: list[_Chunk], least: int, raw_mode: str = "") -> Samples:
    with scratch_file(sum(chunk.size for chunk in chunks)) as picture:
        picture.writelines(_checked(file, chunks, least))
        picture.seek(0)
        image = PngImageFile(picture)
        if raw_mode:
            tile = image.tile[0]  # a plain tuple before Pillow 11
            # Pillow 13 follows the raw mode with a flag if the image is interlaced.
            changed = (*tile[:3], (raw_mode, *tile[3][1:]) if type(tile[3]) is tuple else raw_mode)
            image.tile = [getattr(tile, "_make", tuple)(changed)]  # type: ignore[list-item]
        return pillow.samples(image)


def _decode(unpack: Callable[..., Samples], depth: int, kind: int) -> Samples:
    """Pillow keeps one byte of each 16-bit colour sample, but can be told which one."""
    if depth < 16:
        return unpack()
    if kind == _GREY:
        return unpack().astype(np.uint16, copy=False)
    if kind == _GREY_ALPHA:
        return unpack("RGBA").view(">u2").astype(np.uint16)  # the four bytes, as they are
    samples = unpack().astype(np.uint16)
    samples <<= 8
    samples |= unpack("RGB;16L" if kind == _RGB else "RGBA;16L")
    return samples


def _with_clear_colour(samples: Samples, clear: bytes, depth: int) -> Samples:
    white = np.iinfo(samples.dtype).max
    colour = np.frombuffer(clear, ">u2").astype(np.int64) * (white // (2**depth - 1))
    opaque = (samples != colour).any(axis=2, keepdims=True)
    return np.dstack([samples, opaque * samples.dtype.type(white)])
