"""What each written format provides.

A file is a head, a body and an ending. The head and the body follow from the pixels and the
options alone, and are what the store keeps. Metadata and the ending are added at each delivery.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...pixels import Shape
from ..formats import FileOptions
from ..metadata.bundle import Metadata

Rows = NDArray[Any]  # (rows, width, channels), in the file's depth

_STRIP_BYTES = 500_000
_SAMPLE_BYTES = 16_000
_WORTH_SEARCHING = 0.9
_WORTH_RUNS = 0.02


class Summary(NamedTuple):
    """What the head and the end of the body need to know of an encoded strip."""

    size: int
    checksum: int = 0


class Codec(ABC):
    """Encodes the frames of one shape, with one set of options."""

    signatures: tuple[bytes, ...]

    def __init__(self, shape: Shape, options: FileOptions) -> None:
        self.frames, self.height, self.width, self.channels = shape
        self.options = options
        self.row_bytes = self.width * self.channels * options.depth // 8

    @property
    def strip_rows(self) -> int:
        """It depends on the shape alone, so that the tiles and the cores leave no mark."""
        return max(1, _STRIP_BYTES // self.row_bytes)

    @abstractmethod
    def encode(self, rows: Rows, top: int, above: Rows | None) -> tuple[bytes, int]:
        """A strip's part of the body, and its checksum. `above` is the row before the strip.

        It runs on many threads at once.
        """

    @abstractmethod
    def enclose(self, strips: Sequence[Summary]) -> tuple[bytes, bytes]:
        """The head, and what follows the strips in the body."""

    @staticmethod
    @abstractmethod
    def add_metadata(head: bytes, metadata: Metadata, rest: int) -> tuple[bytes, bytes]:
        """A new head, and what goes after the body. `rest` is the size of body and ending."""

    @staticmethod
    @abstractmethod
    def ending(seal: bytes) -> bytes:
        """The file's last bytes. A seal, if there is one, lies where no viewer looks."""


def deflate(data: memoryview, window_bits: int, flush: int) -> bytes:
    """What is left of a photo after prediction is noise, in which a search for matches finds none.

    Coding each byte by itself is then several times as fast, and the file is no larger. Patterns
    and screenshots do repeat themselves, so a sample decides.
    """

    def compress(part: memoryview, level: int, strategy: int) -> bytes:
        stream = zlib.compressobj(level, zlib.DEFLATED, window_bits, 8, strategy)
        return stream.compress(part) + stream.flush(flush)

    data = data.cast("B")
    no_search = zlib.Z_RLE if _has_long_runs(data) else zlib.Z_HUFFMAN_ONLY
    sample = data[len(data) // 2 :][:_SAMPLE_BYTES]
    with_matches = len(compress(sample, 1, zlib.Z_DEFAULT_STRATEGY))
    repeats = with_matches < len(compress(sample, 1, no_search)) * _WORTH_SEARCHING
    return compress(data, 4, zlib.Z_DEFAULT_STRATEGY if repeats else no_search)


def _has_long_runs(data: memoryview) -> bool:
    """Flat areas, such as a white sky, would cost a bit for each byte unless runs are coded."""
    words = np.frombuffer(data, np.uint64, len(data) // 8)
    return bool(np.count_nonzero(words[1:] == words[:-1]) > len(words) * _WORTH_RUNS)
