"""Choosing a file's reader by its content, and saying plainly why a file cannot be read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from PIL import UnidentifiedImageError

from ...options import NotAnImageError, UpscaleError, check_input_size
from ..metadata import ifd
from ..write.jpeg import Jpeg
from ..write.png import Png
from . import heic, jpeg, jxl, pillow, png, tiff
from .picture import DamagedFileError, Picture, UnsupportedError

_READABLE = "PNG, JPEG, WebP, TIFF, GIF, AVIF, BMP, TGA, HEIC, JPEG XL"
_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}
_AVIF_BRANDS = {b"avif", b"avis"}
# These pass for TIFF files, but the image that a TIFF reader finds in them is only a preview.
_CAMERA_RAW = (".nef", ".nrw", ".cr2", ".arw", ".dng", ".pef", ".srw", ".3fr")
_SIGNATURE_BYTES = 256


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Picture]:
    """Reads the header. Whatever a decoder raises, now or later, becomes one sentence."""
    with open(path, "rb") as file:
        if path.suffix.lower() in _CAMERA_RAW:
            raise NotAnImageError("It is a camera's raw file; develop it first.")
        with _plain_errors():
            picture = _read(file)
        if not all(picture.size):
            raise DamagedFileError("it has no pixels")
        check_input_size(*picture.size)
        decode = _plain_errors()(picture.decode)
        yield Picture(picture.size, decode, picture.metadata, picture.colour, picture.is_upright)


def _read(file: IO[bytes]) -> Picture:
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    box = start[: int.from_bytes(start[:4], "big")] if start.startswith(b"ftyp", 4) else b""
    brands = {box[at : at + 4] for at in range(8, len(box), 4)}
    if start.startswith(Png.signatures):
        return png.read(file)
    if start.startswith(Jpeg.signatures):
        return jpeg.read(file)
    if start.startswith(ifd.SIGNATURES):
        return tiff.read(file)
    if start.startswith(jxl.SIGNATURES):
        return jxl.read(file)
    if brands & _AVIF_BRANDS:
        from . import avif  # it loads FFmpeg, which takes a tenth of a second

        return avif.read(file)
    if brands & _HEIC_BRANDS:
        return heic.read(file)
    try:
        return pillow.read(file)
    except UnidentifiedImageError:
        raise NotAnImageError(f"It is not an image that Encore reads ({_READABLE}).") from None


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (UpscaleError, MemoryError):
        raise
    except ImportError as error:
        raise UpscaleError(f"A library that reads it does not load ({error}).") from None
    except Exception as error:  # each decoder has errors of its own, and says the cause in words
        # A system error is the disk's fault. FFmpeg uses the same numbers in classes of its own.
        if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":
            raise
        words = "its header cannot be read" if isinstance(error, UnidentifiedImageError) else error
        detail = " ".join(str(words).split()) or type(error).__name__
        if "out of memory" in detail.lower() or detail.endswith(
            "error -9"
        ):  # -9 is Pillow's code for it
            raise MemoryError from None
        if "support" in detail.lower():
            raise UnsupportedError(f"an unusual kind of image ({detail})") from None
        raise DamagedFileError(detail) from None
