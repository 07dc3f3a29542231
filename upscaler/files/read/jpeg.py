"""JPEG. Of a phone's file with several pictures in it, the first is the photo."""

import io
from typing import IO

from PIL.JpegImagePlugin import JpegImageFile

from ..metadata import exif
from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..write.jpeg import APP0, APP1, APP15, END, SCAN, START, XMP_PREFIX, segment, segments
from . import pillow
from .picture import DamagedFileError, Picture, Samples, UnsupportedError

_JFIF_INCHES = {1: 1.0, 2: 2.54}
_LOSSLESS_OR_LAYERED = {0xC3, 0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF}
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA, *_LOSSLESS_OR_LAYERED}


def read(file: IO[bytes]) -> Picture:
    data = file.read()
    header = [(marker, contents) for marker, contents, _ in segments(data)]
    for marker, contents in header:
        if marker in _FRAMES and contents[0] != 8:
            raise UnsupportedError(f"a JPEG of {contents[0]} bits")
        if marker in _LOSSLESS_OR_LAYERED:
            raise UnsupportedError("a lossless or hierarchical JPEG")

    def application_data(prefix: bytes) -> bytes:
        found = (part for marker, part in header if marker == APP1 and part.startswith(prefix))
        return next(found, b"")[len(prefix) :]

    image = JpegImageFile(io.BytesIO(data))
    tags = exif.Exif.parse(application_data(exif.PREFIX))
    inch, density = _JFIF_INCHES.get(image.info.get("jfif_unit", 0)), image.info.get("jfif_density")
    dpi = (density[0] * inch, density[1] * inch) if inch and density and all(density) else None
    profile = image.info.get("icc_profile") or b""
    colour = Colour() if image.mode == "CMYK" else Colour(profile)
    if not profile and tags.is_adobe_rgb and image.mode == "RGB":
        colour = Colour.adobe_rgb()

    def decode() -> Samples:
        check_scans(data)
        return pillow.samples(image, profile)

    # EXIF's figure comes first, as in Photoshop. JFIF's is often a library's default.
    metadata = Metadata(tags, application_data(XMP_PREFIX), tags.dpi or dpi)
    return Picture(image.size, decode, metadata, colour)


def check_scans(data: bytes) -> None:
    """Refuse damage in the middle of a JPEG, which Pillow's decoder paints over without a word.

    FFmpeg's can be told to stop there, and at an eighth of the size it takes little time. A kind
    of JPEG that it cannot read even when lenient is left for Pillow to judge.
    """
    import av

    header = list(segments(data))
    if not header or header[-1][0] != SCAN:
        raise DamagedFileError("its picture is missing")
    start = header[-1][2]
    tables = (segment(marker, part) for marker, part, _ in header if not APP0 <= marker <= APP15)
    end = data.find(END, start)
    picture = b"".join([START, *tables, memoryview(data)[start : end if end > 0 else None], END])

    def decodes(**options: str) -> bool:
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.options = {"lowres": "3", **options}
        try:
            return bool(decoder.decode(av.Packet(picture)))
        except av.FFmpegError:
            return False

    if not decodes(err_detect="explode") and decodes():
        raise DamagedFileError("part of its picture cannot be decoded")
