"""TIFF: which of a file's images is the picture, and whether Encore can read its kind."""

import dataclasses
import io
from typing import IO

from PIL import Image, UnidentifiedImageError

from ...options import UpscaleError
from ..metadata import icc, ifd
from ..metadata import tiff_tags as tags
from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from ..metadata.ifd import Entries, Layout, number
from ..write.jpeg import END, START
from . import jpeg, pillow, tiff_samples
from .picture import Picture, Samples, UnsupportedError

_WANTED = {*range(tags.SUBFILE_TYPE, tags.JPEG_TABLES + 1), tags.XMP, tags.ICC, tags.DNG_VERSION}
_PREVIEW_OR_MASK = 0b101  # bits of SUBFILE_TYPE
_MOST_DIRECTORIES = 64
_SAMPLE_FORMATS = {2: "signed", 3: "floating-point", 5: "complex", 6: "complex"}
# Beside those of `tiff_samples`: the three kinds of fax, and JPEG.
_COMPRESSIONS_BY_PILLOW = (2, 3, 4, tags.JPEG)


def read(file: IO[bytes]) -> Picture:
    layout, first = ifd.read_header(file)
    index, offset, entries = _picture(file, layout, first)
    if kind := _SAMPLE_FORMATS.get(number(entries, tags.SAMPLE_FORMAT, 1)):
        raise UnsupportedError(f"a TIFF of {kind} samples", "save it in 8 or 16 bits")
    if (bits := number(entries, tags.BITS, 1)) not in (1, 2, 4, 8, 16):
        raise UnsupportedError(f"a TIFF of {bits} bits", "save it in 8 or 16 bits")
    compression = number(entries, tags.COMPRESSION, tags.UNCOMPRESSED)
    if compression not in (*tiff_samples.COMPRESSIONS, *_COMPRESSIONS_BY_PILLOW):
        raise UnsupportedError(f"a TIFF with compression number {compression}")
    packet, profile = (
        entries[tag].values.tobytes() if tag in entries else b"" for tag in (tags.XMP, tags.ICC)
    )
    metadata = Metadata(Exif.read(file, layout, offset), packet)
    colour = Colour(profile if icc.space(profile) in (icc.GREY, icc.RGB) else b"")
    size = number(entries, tags.WIDTH, 0), number(entries, tags.HEIGHT, 0)
    if tiff_samples.can_read(entries):
        return Picture(
            size, lambda: tiff_samples.decode(file, layout, entries, profile), metadata, colour
        )
    picture = Picture(size, lambda: _by_pillow(file, index, entries, profile), metadata, colour)
    return dataclasses.replace(picture, size=picture.upright_size, is_upright=True)


def _picture(file: IO[bytes], layout: Layout, offset: int) -> tuple[int, int, Entries]:
    """The number, the offset and the tags of the one image that is neither preview nor mask."""
    pictures, seen = [], set[int]()
    while offset and offset not in seen and len(seen) < _MOST_DIRECTORIES:
        entries, following = ifd.read_directory(file, layout, offset, _WANTED)
        if tags.DNG_VERSION in entries:
            raise UnsupportedError("a camera's raw file", "develop it first")
        if not number(entries, tags.SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
            pictures.append((len(seen), offset, entries))
        seen.add(offset)
        offset = following
    if len(pictures) > 1:
        raise UpscaleError("It has several pages; save them as single images first.")
    if not pictures:
        raise UnsupportedError("a TIFF whose pages are all previews")
    return pictures[0]


def _by_pillow(file: IO[bytes], index: int, entries: Entries, profile: bytes) -> Samples:
    """Palettes, Lab, JPEG and fewer than 8 bits. Pillow turns a TIFF upright as it loads it."""
    if number(entries, tags.COMPRESSION, 1) == tags.JPEG:
        tables = (
            entries[tags.JPEG_TABLES].values.tobytes() if tags.JPEG_TABLES in entries else START
        )
        for offset, size in tiff_samples.segments(entries):
            strip = ifd.read_at(file, offset, size)
            jpeg.check_scans(tables.removesuffix(END) + strip.removeprefix(START))
    file.seek(0)
    try:
        image = Image.open(io.BytesIO(file.read()), formats=["TIFF"])
    except UnidentifiedImageError:
        bits, kind = number(entries, tags.BITS, 1), number(entries, tags.PHOTOMETRIC, 0)
        name = "Lab" if kind in (tags.LAB, 9, 10) else f"colour model number {kind}"
        count = number(entries, tags.SAMPLES, 1)
        raise UnsupportedError(f"a TIFF in {name} with {count} channels of {bits} bits") from None
    image.seek(index)
    return pillow.samples(image, profile)
