"""What each written format provides.

A file is a head, a body and an ending. The head and the body follow from the pixels and the
profile alone, and are what the store keeps. Metadata and the ending are added at each delivery.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...pixels import Shape
from ..formats import Profile
from ..metadata.bundle import Metadata

Rows = NDArray[Any]  # (rows, width, channels), in the file's depth

_STRIP_BYTES = 500_000


class Summary(NamedTuple):
    """What the head and the end of the body need to know of an encoded strip."""

    size: int
    checksum: int = 0


class Codec(ABC):
    """Encodes the frames of one shape and profile."""

    signatures: tuple[bytes, ...]

    def __init__(self, shape: Shape, profile: Profile) -> None:
        _, self.height, self.width, self.channels = shape
        self.profile = profile
        self.row_bytes = self.width * self.channels * profile.depth // 8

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


def deflater(window_bits: int) -> "zlib._Compress":
    """What is left of a photo after prediction is noise, in which a search for matches finds none.

    Coding only runs is five times as fast as that search, and the files are no larger.
    """
    return zlib.compressobj(1, zlib.DEFLATED, window_bits, 9, zlib.Z_RLE)
