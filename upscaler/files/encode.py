"""Streaming one frame's pieces into an image file, on a second thread, while the model runs."""

import contextlib
import mmap
import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ...cache_backend.entries import Bytes
from ..options import UpscaleError
from ..pixels import Piece, Shape, paint
from . import png
from .formats import Profile
from .heap import Heap
from .vips import pyvips, reason

_STRIP_BYTES = 1_000_000
_HEAP_SLACK_BYTES = 2_000_000
_CLASSIC_TIFF_BYTES = 2**32 * 0.9  # deflate can grow noise a little, and offsets need room

Band = list[Bytes]


def encode(pieces: Iterable[Piece], shape: Shape, profile: Profile, path: Path) -> None:
    bands: queue.Queue[Band | None] = queue.Queue(1)
    with ThreadPoolExecutor(1, "encore-encode") as pool:
        encoding = pool.submit(_write, bands, shape, profile, path)
        try:
            for band in _bands(pieces, shape, profile.depth):
                if not _offer(bands, band, encoding):
                    break
        finally:
            _offer(bands, None, encoding)
        encoding.result()


def _offer(bands: queue.Queue[Band | None], band: Band | None, encoding: Future[None]) -> bool:
    while not encoding.done():
        with contextlib.suppress(queue.Full):
            bands.put(band, timeout=0.05)
            return True
    return False


def _bands(pieces: Iterable[Piece], shape: Shape, depth: int) -> Iterator[Band]:
    """Each band is a list of strips, so that the encoder frees memory as it goes."""
    _, _, width, channels = shape
    row_bytes = 1 + width * channels * depth // 8
    step = max(1, _STRIP_BYTES // row_bytes)
    band: Band = []
    heap = Heap(_HEAP_SLACK_BYTES)
    for piece in pieces:
        heap.trim_if_grown()
        height = len(piece.pixels)
        if piece.left == 0:
            heights = (min(step, height - top) for top in range(0, height, step))
            band = [_strip(rows, row_bytes) for rows in heights]
        for top, strip in zip(range(0, height, step), band, strict=True):
            target = strip[:, 1:].view(f">u{depth // 8}").reshape(-1, width, channels)
            paint(target, 0, piece.left, piece.pixels[top : top + step])
        if piece.left + piece.pixels.shape[1] == width:
            yield band


def _strip(rows: int, row_bytes: int) -> Bytes:
    """Zeros, straight from the system: in the heap, strips would pin the model's freed scratch."""
    return np.ndarray((rows, row_bytes), np.uint8, mmap.mmap(-1, rows * row_bytes))


def _strips(bands: queue.Queue[Band | None]) -> Iterator[Bytes]:
    while (band := bands.get()) is not None:
        while band:
            yield band.pop(0)


def _write(bands: queue.Queue[Band | None], shape: Shape, profile: Profile, path: Path) -> None:
    _, height, width, channels = shape
    stream = png.uncompressed(width, height, channels, profile.depth, _strips(bands))
    unread = memoryview(b"")

    def read(size: int) -> memoryview:
        nonlocal unread
        unread = unread or memoryview(next(stream, b""))
        part, unread = unread[:size], unread[size:]
        return part

    source = pyvips.SourceCustom()
    source.on_read(read)
    try:
        image = pyvips.Image.pngload_source(source, access="sequential", fail_on="error")
        _save(image, profile, profile.raw_size((1, height, width, channels)), path)
    except pyvips.Error as error:
        raise UpscaleError(
            f"The {profile.format} file cannot be written: {reason(error)}."
        ) from None


def _save(image: Any, profile: Profile, raw_size: int, path: Path) -> None:
    if profile.format == "jpeg" and image.hasalpha():
        image = image.flatten(background=255)
    # WebP has no grey, so a grey image's profile would not describe the file.
    if profile.icc and not (profile.format == "webp" and image.bands < 3):
        image = image.copy()
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile.icc)
    with open(path, "w+b") as file:
        failures: list[OSError] = []

        def write(data: bytes) -> int:
            try:
                return file.write(data)
            except OSError as error:
                failures.append(error)
                return -1

        target = pyvips.TargetCustom()
        target.on_write(write)
        target.on_read(file.read)
        target.on_seek(file.seek)
        saver, options = _saver(profile, raw_size)
        try:
            getattr(image, saver)(target, keep="icc", **options)
        finally:
            if failures:
                raise failures[0]


def _saver(profile: Profile, raw_size: int) -> tuple[str, dict[str, object]]:
    if profile.format == "jpeg":
        return "jpegsave_target", {"Q": profile.quality}
    if profile.format == "webp":
        return "webpsave_target", {"Q": profile.quality, "effort": 2}
    if profile.format == "tiff":
        big = raw_size > _CLASSIC_TIFF_BYTES
        return "tiffsave_target", {"compression": "deflate", "level": 3, "bigtiff": big}
    return "pngsave_target", {"compression": 4, "filter": "avg"}
