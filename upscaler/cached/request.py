"""Serving a job: from the store if it is there, else by building and storing it."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from ...cache_backend.draft import Draft
from ...cache_backend.entries import Blob, Bytes, DamagedError, Manifest, Subject
from ...cache_backend.keys import Key, digest_json
from ...cache_backend.store import Hit, Miss, Read, Store
from ...cache_backend.writer import declined
from ..files.thumbnail import Thumbnail
from ..pixels import WHITE, Pieces
from .job import Job
from .names import Names
from .outcome import Outcome
from .tiles import TileSupply

# An audit forgives rounding, which differs between batches on a GPU and between processors.
_AUDIT_TOLERANCE = {"fp32": WHITE // 255, "fp16": 4 * WHITE // 255, "bf16": 16 * WHITE // 255}


class Product(Protocol):
    """What the pieces of a job become: an array, or files."""

    kind: str
    key_parts: Mapping[str, str]
    needs_tiles: bool  # whether a later hit is made from the tiles

    def make(self, pieces: Pieces, keep: Callable[[Bytes], int]) -> Mapping[str, Any]:
        """Consume the pieces. `keep` stores a blob and returns its position. Returns the meta."""

    def restore(self, manifest: Manifest, read: Read) -> None:
        """Make the same thing again from what was stored, or raise DamagedError."""


class Request:
    def __init__(
        self,
        job: Job,
        product: Product,
        names: Names | None = None,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        self.thumbnail: Callable[[], Bytes | None] = lambda: None  # of what was served
        self._job = job
        self._product = product
        self._names = names or Names()
        self._on_progress = on_progress

    def serve(self) -> Outcome:
        job, store = self._job, self._job.engine.store
        started = time.perf_counter()
        job.check_pixels()
        if store is None:
            return self._build(None, Miss(), started, reuse=False)
        with store.request():
            job.engine.recall_splits(job.plans)
            if job.engine.options.cache == "refresh":
                return self._build(store, Miss(), started, reuse=False, remark="refreshed")
            subject = self.subject()
            found = store.fetch(subject, self._product.restore)
            if isinstance(found, Miss):
                return self._build(store, found, started, reuse=True)
            found = store.charge(found, time.perf_counter() - started - found.seconds)
            self.thumbnail = lambda: store.thumbnail(found.manifest)
            outcome = Outcome.of_hit(subject.key.digest, found)
            if not (found.manifest.meta.get("tiles") and store.should_audit()):
                return outcome
            if self._audit(store, found):
                return dataclasses.replace(outcome, saved_seconds=0, remark="audited and right")
            return self._build(
                store, Miss(), started, reuse=False, remark="an audit found it wrong"
            )

    def subject(self) -> Subject:
        key = Key(self._product.kind, {**self._job.key_parts(), **self._product.key_parts})
        return self._names.subject(key, self._job.shape[0])

    def _supply(
        self, reuse: Store | None, draft: Draft | None, see: Callable[[Bytes], object] = len
    ) -> TileSupply:
        engine, total = self._job.engine, len(self._job.tile_shapes)

        def on_tile(data: Bytes) -> None:
            see(data)
            self._on_progress(supply.computed + supply.reused, total)

        supply = TileSupply(engine.runner, digest_json(engine.recipe), reuse, draft, on_tile)
        self._on_progress(0, total)
        return supply

    def _build(
        self, store: Store | None, miss: Miss, started: float, *, reuse: bool, remark: str = ""
    ) -> Outcome:
        job = self._job
        draft = None if store is None else Draft(store, self.subject())
        supply = self._supply(store if reuse else None, draft)
        thumbnail, kept = Thumbnail(job.shape), list[Blob]()

        def keep(data: Bytes) -> int:
            if draft is not None:
                kept.append(Blob.of(data))
                draft.add(kept[-1], data)
            return len(kept) - 1

        if store is not None:
            size = sum(2 * math.prod(shape) for shape in job.tile_shapes)
            # An encoded file needs room beside its tiles, and is worth more than they are.
            supply.declined = store.refusal(size if self._product.needs_tiles else size * 2)
        making = time.perf_counter()
        try:
            meta = self._product.make(thumbnail.watch(job.build(supply)), keep)
        finally:
            if store is not None:
                store.count(tiles_computed=supply.computed, tiles_reused=supply.reused)
                store.count(saved_seconds=supply.saved_seconds)
                job.engine.remember_splits(job.plans)
        cost = time.perf_counter() - making + supply.saved_seconds
        picture = thumbnail.encode()
        self.thumbnail = lambda: picture
        if job.engine.runner.splits:
            remark = ", ".join(filter(None, (remark, "tiles were split to fit in memory")))
        seconds, total = time.perf_counter() - started, len(job.tile_shapes)
        outcome = Outcome(None, seconds, supply.saved_seconds, miss, total, supply.reused, remark)
        if draft is None:
            return dataclasses.replace(outcome, write=declined(job.engine.uncached))
        if supply.declined and self._product.needs_tiles:
            return dataclasses.replace(outcome, write=draft.abandon(supply.declined))
        meta = {**meta, "thumbnail": keep(picture), "tiles": 0}
        tiles = [] if supply.declined else supply.blobs
        return self._commit(draft, Manifest(tuple(kept), meta, cost), tiles, outcome)

    def _commit(self, draft: Draft, own: Manifest, tiles: list[Blob], outcome: Outcome) -> Outcome:
        """The entry holds the product's own blobs, and after them the tiles."""
        whole = Manifest((*own.blobs, *tiles), {**own.meta, "tiles": len(tiles)}, own.build_seconds)
        key = self.subject().key
        write = draft.commit(key, whole, None if self._product.needs_tiles else own)
        return dataclasses.replace(outcome, key=key.digest, write=write, size=whole.size)

    def _audit(self, store: Store, hit: Hit[None]) -> bool:
        """Compute every tile again, and compare it with the stored one."""
        stored = iter(tiles_of(hit.manifest))
        tolerance = _AUDIT_TOLERANCE[self._job.engine.runner.precision]
        differences = [0]

        def compare(data: Bytes) -> None:
            old = store.read(next(stored)).view("<u2")
            differences.append(int(np.abs(np.subtract(old, data.view("<u2"), dtype="i4")).max()))

        try:
            for _ in self._job.build(self._supply(None, None, compare)):
                pass
        except DamagedError:
            return False
        wrong = max(differences) > tolerance
        store.count(audited=1, wrong_results=wrong, saved_seconds=-hit.saved_seconds)
        return not wrong


def tiles_of(manifest: Manifest) -> tuple[Blob, ...]:
    return manifest.blobs[len(manifest.blobs) - manifest.meta["tiles"] :]
