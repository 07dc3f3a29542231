"""The usual TIFF: grey, RGB or CMYK samples of 8 or 16 bits, in strips or tiles.

Pillow would cut 16-bit colour to 8 bits, and knows only some arrangements of extra channels. So
the strips are put together here, and a library only decompresses them.
"""

import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from ...options import check_input_size
from ..metadata import ifd
from ..metadata import tiff_tags as tags
from ..metadata.ifd import Entries, Entry, Layout, number
from ..write.tiff import build_head
from . import pillow
from .picture import DamagedFileError, Samples, UnsupportedError, unpremultiply

_INFLATERS: dict[int, Callable[[], Any]] = {
    tags.DEFLATE: zlib.decompressobj,
    tags.OLD_DEFLATE: zlib.decompressobj,
    tags.LZMA: lzma.LZMADecompressor,
}
COMPRESSIONS = (tags.UNCOMPRESSED, tags.LZW, tags.PACKBITS, tags.ZSTD, *_INFLATERS)
_COLOURS = {tags.WHITE_IS_ZERO: 1, tags.BLACK_IS_ZERO: 1, tags.RGB: 3, tags.CMYK: 4}
_MOST_SAMPLES = 64
_BATCH_BYTES = 4_000_000
_ZSTD_OF_ONE_BYTE = b"\x28\xb5\x2f\xfd\x20\x01\x09\x00\x00\x00"


def can_read(entries: Entries) -> bool:
    colours = _COLOURS.get(number(entries, tags.PHOTOMETRIC, -1), 0)
    return (
        0 < colours <= number(entries, tags.SAMPLES, 1) <= _MOST_SAMPLES
        and tags.BITS in entries
        and set(entries[tags.BITS].values.tolist()) in ({8}, {16})
        and number(entries, tags.COMPRESSION, 1) in COMPRESSIONS
        and number(entries, tags.PREDICTOR, 1) in (1, tags.HORIZONTAL_DIFFERENCES)
        and number(entries, tags.FILL_ORDER, 1) == 1
    )


def segments(entries: Entries) -> list[tuple[int, int]]:
    """The offset and the size of each strip or tile."""
    for offsets, sizes in (
        (tags.TILE_OFFSETS, tags.TILE_SIZES),
        (tags.STRIP_OFFSETS, tags.STRIP_SIZES),
    ):
        if offsets in entries and sizes in entries:
            columns = (map(int, entries[tag].values) for tag in (offsets, sizes))
            return list(zip(*columns, strict=True))
    raise DamagedFileError("it does not say where its pixels are")


def decode(file: IO[bytes], layout: Layout, entries: Entries, profile: bytes) -> Samples:
    photometric = number(entries, tags.PHOTOMETRIC, 0)
    colours = _COLOURS[photometric]
    extras = [tags.STRAIGHT_ALPHA] * (number(entries, tags.SAMPLES, 1) - colours)
    if tags.EXTRA_SAMPLES in entries:
        extras = entries[tags.EXTRA_SAMPLES].values.tolist()[: len(extras)]
    kinds = (tags.PREMULTIPLIED_ALPHA, tags.STRAIGHT_ALPHA)
    alpha = [at for at, kind in enumerate(extras) if kind in kinds][:1]
    samples = _channels(file, layout, entries, [*range(colours), *(colours + at for at in alpha)])
    if alpha and extras[alpha[0]] == tags.PREMULTIPLIED_ALPHA:
        unpremultiply(samples)
    if photometric == tags.WHITE_IS_ZERO:
        np.invert(samples[..., 0], out=samples[..., 0])
    if photometric == tags.CMYK:  # Pillow converts colours in 8 bits only
        samples = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
        inks = Image.frombytes("CMYK", samples.shape[1::-1], samples[..., :4].tobytes())
        return np.dstack([pillow.samples(inks, profile), samples[..., 4:]])
    return samples


def _channels(file: IO[bytes], layout: Layout, entries: Entries, wanted: list[int]) -> Samples:
    """These channels of the image. A strip is treated as a tile that is as wide as the image."""
    width, height = number(entries, tags.WIDTH, 0), number(entries, tags.HEIGHT, 0)
    count, sample_bytes = number(entries, tags.SAMPLES, 1), number(entries, tags.BITS, 8) // 8
    planes, together = (count, 1) if number(entries, tags.PLANAR, 1) == 2 else (1, count)
    across, down = width, min(number(entries, tags.ROWS_PER_STRIP, height), height)
    if is_tiled := tags.TILE_WIDTH in entries:
        across, down = number(entries, tags.TILE_WIDTH, 0), number(entries, tags.TILE_HEIGHT, 0)
        check_input_size(across, down)
    places = segments(entries)
    if min(across, down) < 1 or len(places) < planes * -(-height // down) * -(-width // across):
        raise DamagedFileError("strips are missing")
    compression = number(entries, tags.COMPRESSION, tags.UNCOMPRESSED)
    # As in libtiff, the predictor counts only with the compressions that were defined with it.
    is_predicted = number(entries, tags.PREDICTOR, 1) == tags.HORIZONTAL_DIFFERENCES
    is_predicted &= compression not in (tags.UNCOMPRESSED, tags.PACKBITS)
    result = np.empty((height, width, len(wanted)), f"u{sample_bytes}")
    corners = [(top, left) for top in range(0, height, down) for left in range(0, width, across)]
    row_bytes = across * together * sample_bytes
    for plane in range(planes):
        if planes > 1 and plane not in wanted:
            continue
        target = result if planes == 1 else result[..., wanted.index(plane), None]
        rows = [down if is_tiled else min(down, height - top) for top, _ in corners]
        own = places[plane * len(corners) :][: len(corners)]
        parts = _decompressed(file, compression, own, rows, row_bytes)
        for (top, left), part in zip(corners, parts, strict=True):
            tile = np.frombuffer(part, f"{layout.order}u{sample_bytes}").reshape(
                -1, across, together
            )
            tile = tile[: height - top, : width - left]
            if planes == 1 and len(wanted) < count:
                tile = tile[..., wanted]
            place = target[top : top + down, left : left + across]
            place[...] = tile
            if is_predicted:  # the sums wrap around, as the differences did
                np.cumsum(place, axis=1, dtype=place.dtype, out=place)
    return result


def _decompressed(
    file: IO[bytes],
    compression: int,
    places: list[tuple[int, int]],
    rows: list[int],
    row_bytes: int,
) -> Iterator[memoryview]:
    full = rows[0] * row_bytes
    step = max(1, _BATCH_BYTES // full)
    for first in range(0, len(places), step):
        parts = [ifd.read_at(file, *place) for place in places[first : first + step]]
        sizes = [count * row_bytes for count in rows[first : first + step]]
        if compression in _INFLATERS:
            parts = [_inflate(compression, part, full) for part in parts]
        elif compression != tags.UNCOMPRESSED:
            whole = _by_libtiff(compression, parts, row_bytes, rows[first : first + step])
            parts = [whole[at : at + full] for at in range(0, len(whole), full)]
        for part, size in zip(parts, sizes, strict=True):
            if len(part) < size:
                raise DamagedFileError("a strip is too short")
            yield memoryview(part)[:size]


def _inflate(compression: int, data: bytes, size: int) -> bytes:
    """Only a stream that reaches its end has passed its checksum. Some writers pad a strip."""
    stream = _INFLATERS[compression]()
    result = stream.decompress(data, 2 * size + _BATCH_BYTES)
    if not stream.eof:
        raise DamagedFileError("a strip has no end")
    return bytes(result)


def _by_libtiff(compression: int, strips: list[bytes], row_bytes: int, rows: list[int]) -> bytes:
    """Pillow hands the strips back unchanged if it is told that they hold 8-bit grey."""
    sizes = [len(strip) for strip in strips]
    numbers = {
        tags.WIDTH: [row_bytes],
        tags.HEIGHT: [sum(rows)],
        tags.ROWS_PER_STRIP: rows[:1],
        tags.STRIP_SIZES: sizes,
        tags.BITS: [8],
        tags.COMPRESSION: [compression],
        tags.PHOTOMETRIC: [tags.BLACK_IS_ZERO],
    }
    tree = {tag: Entry.of_numbers(ifd.LONG, *values) for tag, values in numbers.items()}
    try:
        return Image.open(io.BytesIO(b"".join([build_head({**tree}, sizes), *strips]))).tobytes()
    except OSError:
        if compression != tags.ZSTD:
            raise
        # Not every build of Pillow has Zstandard, and it reports that as it reports damage.
        if strips == [_ZSTD_OF_ONE_BYTE]:
            raise UnsupportedError("a TIFF compressed with Zstandard") from None
        _by_libtiff(compression, [_ZSTD_OF_ONE_BYTE], 1, [1])
        raise
