"""The formats that Pillow reads whole, and the way from any Pillow image to an array."""

import io
from collections.abc import Callable
from typing import IO

import numpy as np
from PIL import Image, ImageCms

from ..metadata import icc
from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from .picture import Picture, Samples, animation_error, scratch_file

FORMATS = ("WEBP", "GIF", "BMP", "TGA")
_BLOCK_PIXELS = 1_000_000

Image.MAX_IMAGE_PIXELS = None  # Encore has a limit of its own; ComfyUI never imports this file


def read(file: IO[bytes], formats: tuple[str, ...] = FORMATS) -> Picture:
    image = Image.open(file, formats=formats)
    if getattr(image, "is_animated", False):
        raise animation_error()
    info = image.info
    dpi = info.get("dpi") if all(info.get("dpi", ())) else None
    metadata = Metadata(Exif.parse(info.get("exif") or b""), info.get("xmp") or b"", dpi)
    return Picture(
        image.size, lambda: samples(image), metadata, Colour(info.get("icc_profile", b""))
    )


def samples(image: Image.Image, profile: bytes = b"") -> Samples:
    """Grey or RGB, with any alpha. CMYK and Lab become sRGB. This frees the image.

    Pillow keeps four bytes for each pixel. The samples wait in a scratch file until those are
    freed, so that memory never holds a large image twice.
    """
    image.load()
    convert = _converter(image, profile)
    width, height = image.size
    step = max(1, _BLOCK_PIXELS // width)
    with scratch_file(width * height * len(image.getbands())) as scratch:
        for top in range(0, height, step):
            block = np.asarray(convert(image.crop((0, top, width, min(top + step, height)))))
            scratch.write(block.data)
        image.close()
        result = np.empty((height, *block.shape[1:]), block.dtype).reshape(height, width, -1)
        scratch.seek(0)
        scratch.readinto(result.data)  # type: ignore[attr-defined]
    return result


def _converter(image: Image.Image, profile: bytes) -> Callable[[Image.Image], Image.Image]:
    if image.mode == "LAB" or (image.mode == "CMYK" and icc.space(profile) == icc.CMYK):
        own = ImageCms.createProfile("LAB") if image.mode == "LAB" else io.BytesIO(profile)
        transform = ImageCms.buildTransform(
            own,
            ImageCms.createProfile("sRGB"),
            image.mode,
            "RGB",
        )
        return transform.apply
    if image.mode in ("I", "I;16"):
        return lambda block: block
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    has_alpha = image.mode.endswith(("A", "a")) or "transparency" in image.info
    if has_alpha or (image.mode == "P" and image.palette and image.palette.mode == "RGBA"):
        mode += "A"
    return lambda block: block.convert(mode)
