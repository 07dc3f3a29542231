"""Reading an image file as people have it: upright, in its own depth, with its colour profile."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..options import NotAnImageError, UpscaleError, check_input_size
from ..pixels import Frames
from .vips import pyvips, reason

# Pillow reads no 16-bit colour, and libvips none of the plain formats. MPO is a phone's JPEG.
_BY_VIPS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "AVIF")
_BY_PILLOW = ("BMP", "TGA")
# These pass for TIFF files, but the image that a TIFF reader finds in them is only a preview.
_CAMERA_RAW = (".nef", ".nrw", ".cr2", ".arw", ".dng", ".pef", ".srw", ".3fr")

Image.MAX_IMAGE_PIXELS = None  # check_input_size is the limit; only the command imports this file


@dataclass(frozen=True)
class Picture:
    frames: Frames
    icc: bytes

    @property
    def depth(self) -> int:
        return 8 * self.frames.itemsize


def identify(path: Path) -> str:
    """The file's format, by its header alone. Refuses what is too large, or more than one image."""
    with _plain_errors(), Image.open(path, formats=_BY_VIPS + _BY_PILLOW) as header:
        if path.suffix.lower() in _CAMERA_RAW:
            raise UnidentifiedImageError
        check_input_size(*header.size)
        if header.format != "MPO" and getattr(header, "is_animated", False):
            what = "has several pages" if header.format == "TIFF" else "is an animation"
            raise UpscaleError(f"It {what}; save its frames as single images first.")
        return str(header.format)


def read_image(path: Path) -> Picture:
    with _plain_errors():
        if identify(path) not in _BY_PILLOW:
            return _decode(path)
        with Image.open(path, formats=_BY_PILLOW) as image:
            plain = image.convert("RGBA" if image.has_transparency_data else "RGB")
            return Picture(np.asarray(plain)[None], b"")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        readable = ", ".join(_BY_VIPS + _BY_PILLOW)
        raise NotAnImageError(f"It is not an image that Encore reads ({readable}).") from None
    except pyvips.Error as error:
        raise UpscaleError(f"It is truncated or damaged ({reason(error)}).") from None
    except (OSError, SyntaxError, EOFError) as error:  # Pillow's ways to say so
        if getattr(error, "errno", None):
            raise
        raise UpscaleError(f"It is truncated or damaged ({error}).") from None


def _decode(path: Path) -> Picture:
    def load(access: str) -> pyvips.Image:
        source = pyvips.Source.new_from_file(os.fsencode(path))
        return pyvips.Image.new_from_source(source, "", access=access, fail_on="truncated")

    image = load("sequential")
    if image.get_typeof("orientation") and image.get("orientation") != 1:
        image = load("random").autorot()
    icc = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else b""
    if image.interpretation not in ("srgb", "rgb16", "b-w", "grey16"):
        image, icc = image.colourspace("srgb"), b""
    if image.format not in ("uchar", "ushort"):
        raise UpscaleError(f"Its samples are of type {image.format}; save it in 8 or 16 bits.")
    return Picture(image.numpy().reshape(1, image.height, image.width, image.bands), icc)
