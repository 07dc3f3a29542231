"""What the pieces of a job become."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ...cache_backend.entries import Bytes, Manifest
from ...cache_backend.store import Read
from ..pixels import Pieces

Meta = Mapping[str, Any]
Keep = Callable[[Bytes], int]  # stores a blob, and returns its position in the manifest


class Product(Protocol):
    kind: str
    key_parts: Mapping[str, str]
    needs_tiles: bool  # whether a later hit is made from the tiles

    def make(self, pieces: Pieces, keep: Keep) -> Meta | Callable[[], Meta]:
        """Consumes the pieces, and returns what `restore` will find in the manifest's `meta`.

        A product with work left to do returns a function that waits for it and gives the same.
        """

    def restore(self, manifest: Manifest, read: Read) -> None:
        """Makes the same thing again from what was stored, or raises DamagedError."""
