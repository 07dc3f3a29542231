"""A result that is stored blob by blob, so that an interrupted job keeps what it finished."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Future

from .entries import Blob, Bytes, Manifest, Save, Subject, Tile
from .keys import Key
from .store import Store
from .writer import Receipt, Write


class Draft:
    def __init__(self, store: Store, subject: Subject) -> None:
        self._store = store
        self._subject = subject
        self._receipt = Receipt(store.disk)
        self._blobs: set[Blob] = set()
        self._size = 0
        self._tiles: list[Tile] = []

    def add(self, blob: Blob, data: Bytes, tile: Tile | None = None) -> None:
        """Store one blob, new or reused. `data` must not change afterwards."""
        self._size += 0 if blob in self._blobs else blob.size
        self._blobs.add(blob)
        if reason := self._store.refusal(self._size):
            self.abandon(reason)
        tiles = () if tile is None else (tile,)
        self._tiles += tiles
        self._store.submit(Save(self._subject, {blob: data}, tiles), self._receipt)

    def gather(self, tile_keys: Sequence[str]) -> None:
        self._store.gather_tiles(self._subject, tile_keys)

    def commit(self, key: Key, manifest: Manifest, shared: Manifest | None = None) -> Future[Write]:
        """Make the result whole. Its key differs from the draft's if the plan changed midway.

        `shared` is the manifest for other workers, if a hit needs only some of the blobs.
        """
        subject = dataclasses.replace(self._subject, key=key)
        replaces = None if key == self._subject.key else self._subject.key.digest
        self._store.submit(Save(subject, manifest=manifest, replaces=replaces), self._receipt)
        held = set(manifest.blobs)
        tiles = [tile for tile in self._tiles if tile.blob in held]
        self._store.publish_once_stored(self._receipt, key.digest, shared or manifest, tiles)
        return self._receipt.future

    def abandon(self, reason: str) -> Future[Write]:
        """Store nothing more, and remove what was stored."""
        if not self._receipt.future.done():
            self._receipt.end(Write(declined=reason))
            if self._blobs:
                self._store.forget(self._subject.key.digest)
        return self._receipt.future
