"""HEIC and JPEG XL, whose decoders come with the optional extra `formats`."""

import importlib
import io
import sys
from typing import IO, Any

import numpy as np

from ...options import UpscaleError
from ..metadata import ifd
from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from . import jpeg
from .source import DamagedFileError, Samples, Source, UnsupportedError, unpremultiply, widen

_MOST_METADATA_BYTES = 16_000_000
_JXL_DTYPES = {"L": "u1", "LA": "u1", "RGB": "u1", "RGBA": "u1", "I;16": "u2"}


def read_heic(file: IO[bytes]) -> Source:
    """The file's primary image. The others are a burst's other shots, or depth maps."""
    library = _library("pillow_heif", "HEIC")
    image = library.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    info, tag = image.info, image.info.get("nclx_profile")
    colour = Colour(info.get("icc_profile") or b"")
    if tag and not colour.icc:
        colour = Colour.of_cicp(tag["color_primaries"], tag["transfer_characteristics"])

    def decode() -> Samples:
        samples = np.array(image)
        samples = samples.reshape(*samples.shape[:2], -1)
        if samples.itemsize > 1:
            samples = widen(samples, info["bit_depth"])
        if image.premultiplied_alpha:
            unpremultiply(samples)
        return samples

    metadata = Metadata(Exif.parse(info.get("exif") or b""), info.get("xmp") or b"")
    return Source(image.size, decode, metadata, colour, is_upright=True)


def read_jxl(file: IO[bytes]) -> Source:
    """This decoder cannot read a header alone, so the image is decoded at once."""
    decoder = _library("pillow_jxl", "JPEG XL").Decoder()
    try:
        is_jpeg, info, data, profile, boxes = decoder(file.read())
    except NotImplementedError as error:
        raise UnsupportedError(f"a kind of JPEG XL ({error})") from None
    except RuntimeError:  # its message is advice for programmers
        raise DamagedFileError("its picture cannot be decoded") from None
    if is_jpeg:  # a JPEG that was packed without loss comes back as that JPEG
        return jpeg.read(io.BytesIO(data))
    if info.mode not in _JXL_DTYPES:
        raise UnsupportedError("a JPEG XL of floating-point samples", "save it in 8 or 16 bits")
    samples = np.frombuffer(data, _JXL_DTYPES[info.mode]).reshape(info.height, info.width, -1)
    contents = dict(_box(bytes(box.box_type), bytes(box.data)) for box in boxes)
    block = contents.get(b"Exif", b"")
    if not block.startswith(ifd.SIGNATURES):  # it should begin with the offset of its header
        block = block[4 + int.from_bytes(block[:4], "big") :]
    tags = Exif.parse(block)
    metadata, colour = Metadata(tags, contents.get(b"xml ", b"")), Colour(bytes(profile))
    return Source((info.width, info.height), samples.copy, metadata, colour, is_upright=True)


def _box(kind: bytes, data: bytes) -> tuple[bytes, bytes]:
    """The reference encoder compresses metadata, in a box that begins with the real kind."""
    if kind != b"brob":
        return kind, data
    stream = _library("brotli", "JPEG XL").Decompressor()
    return data[:4], stream.process(data[4:], output_buffer_limit=_MOST_METADATA_BYTES)


def _library(module: str, kind: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UpscaleError(
            f"It is a {kind} file, which needs the optional extra encore-cache[formats]; "
            f"install it with: {sys.executable} -m pip install pillow-heif pillow-jxl-plugin brotli"
        ) from None
