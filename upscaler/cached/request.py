"""Answering a job: from the store if it is there, and else by building and storing it."""

import dataclasses
import itertools
import time
from collections.abc import Callable

from ...cache_backend.audit import audit
from ...cache_backend.draft import Draft
from ...cache_backend.entries import Blob, Bytes, Manifest, Subject
from ...cache_backend.keys import Key
from ...cache_backend.reasons import Reason
from ...cache_backend.store import Miss, Store
from ...cache_backend.writer import declined
from ..levels import to_pieces
from ..model.runner import path_name
from ..tiles import TileCache, TileSource
from .audit import tiles_agree
from .helper import Helper
from .job import Job
from .names import Names
from .outcome import Outcome
from .product import Keep, Meta, Product
from .stored_tiles import StoredTiles, byte_size
from .thumbnail import Thumbnail
from .to_array import ArrayProduct

Finish = Callable[[], Outcome]


class Request:
    def __init__(
        self,
        job: Job,
        product: Product | ArrayProduct,
        names: Names | None = None,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
        before_model: Callable[[], None] = lambda: None,
    ) -> None:
        self.thumbnail: Callable[[], Bytes | None] = lambda: None  # of the result, once it exists
        self._job = job
        self._product = product
        self._names = names or Names()
        self._on_progress = on_progress
        self._before_model = before_model
        self._started = 0.0
        self._subject: Subject | None = None

    def run(self) -> Outcome:
        return self.begin()()

    def begin(self) -> Finish:
        """Looks the job up, and runs the model if it must.

        The function that this returns does the rest. It may be called on another thread while
        the same engine runs its next job.
        """
        engine, store = self._job.engine, self._job.engine.store
        self._started = time.perf_counter()
        try:
            if store is None:
                return self._build_only()
            with store.request():
                engine.recall_splits(self._job.plans)
                if engine.options.cache == "refresh":
                    return self._build_and_store(
                        store, Miss(), reuse=False, remark="upscale.refreshed"
                    )
                return self._restore_or_build(store)
        finally:
            engine.runner.release()

    def subject(self) -> Subject:
        """What the result was found or stored under."""
        return self._subject or self._subjects()[0]

    def _subjects(self) -> list[Subject]:
        """One for each path that may have made the result. The store holds one of them at most."""
        return [self._subject_for(path) for path in self._job.engine.runner.paths]

    def _subject_for(self, path: str) -> Subject:
        key = Key(self._product.kind, {**self._job.key_parts(path), **self._product.key_parts})
        return self._names.subject(key, self._job.shape[0])

    def _find_subject(self, store: Store) -> Subject:
        """Fetching the first one will ask the remote about it, so that is not done here."""
        subjects = self._subjects()
        local = (subject for subject in subjects if store.peek(subject.key.digest))
        remote = filter(store.locate, subjects[1 : len(self._job.engine.shared_paths)])
        return next(itertools.chain(local, remote), subjects[0])

    def _restore_or_build(self, store: Store) -> Finish:
        self._subject = self._find_subject(store)
        found = store.fetch(self._subject, self._product.restore)
        if isinstance(found, Miss):
            return self._build_and_store(store, found, reuse=True)
        hit = store.charge(found, time.perf_counter() - self._started - found.seconds)
        self.thumbnail = lambda: store.thumbnail(hit.manifest)
        outcome = Outcome.of_hit(self._subject.key.digest, hit)
        if hit.manifest.meta.get("tiles") and store.should_audit():
            job, progress = self._job, self._start_progress()
            if not audit(store, hit, lambda: tiles_agree(job, hit.manifest, store.read, progress)):
                remark = "upscale.audit_wrong"
                return self._build_and_store(store, Miss(), reuse=False, remark=remark)
            remarks = (Reason("upscale.audit_right"),)
            outcome = dataclasses.replace(outcome, saved_seconds=0, remarks=remarks)
        return lambda: outcome

    def _build_only(self) -> Finish:
        self._job.check_pixels()
        source = self._start_tiles(TileCache())
        finish_product = self._make(source, lambda data: -1, lambda: None)
        outcome = self._outcome(source, Miss(), "")

        def finish() -> Outcome:
            finish_product()
            seconds, write = self._elapsed(), declined(self._job.engine.uncached)
            return dataclasses.replace(outcome, seconds=seconds, write=write)

        return finish

    def _build_and_store(
        self, store: Store, miss: Miss, *, reuse: bool, remark: str = ""
    ) -> Finish:
        job, product = self._job, self._product
        job.check_pixels()
        size = sum(map(byte_size, job.tile_shapes))
        draft, helper = Draft(store, self._subjects()[0]), Helper(size)
        tiles = StoredTiles(job.engine, store, draft, helper, reuse=reuse)
        # An encoded file needs room beside its tiles, and is worth more than they are.
        tiles.declined = store.refusal(size if product.needs_tiles else size * 2)
        source = self._start_tiles(tiles)
        own_blobs: list[Blob] = []

        def keep(data: Bytes) -> int:
            helper.wait()
            own_blobs.append(Blob.of(data))
            draft.add(own_blobs[-1], data)
            return len(own_blobs) - 1

        def encode_thumbnail_early() -> None:
            # Without a thread it is left to `finish`, which in a batch runs beside the next job.
            if helper.has_thread and not tiles.declined:
                helper.start(self.thumbnail)

        before = self._elapsed()
        try:
            with helper:
                finish_product = self._make(source, keep, encode_thumbnail_early)
        finally:
            store.count(tiles_computed=source.computed, tiles_reused=source.reused)
            store.count(saved_seconds=tiles.saved_seconds)
            job.engine.remember_splits(job.plans)
        self._subject = self._subject_for(path_name(source.paths))
        others = [it.key.digest for it in self._subjects() if it != self._subject and not reuse]
        key, built = self._subject.key, self._outcome(source, miss, remark, tiles.saved_seconds)

        def finish() -> Outcome:
            meta = finish_product()
            outcome = dataclasses.replace(built, seconds=self._elapsed())
            if tiles.declined and product.needs_tiles:
                return dataclasses.replace(outcome, write=draft.abandon(tiles.declined))
            if (thumbnail := self.thumbnail()) is not None:
                meta = {**meta, "thumbnail": keep(thumbnail)}
            cost = outcome.seconds - before + tiles.saved_seconds
            own = Manifest(tuple(own_blobs), {**meta, "tiles": 0}, cost)
            blobs = [] if tiles.declined else tiles.blobs
            whole = Manifest((*own_blobs, *blobs), {**meta, "tiles": len(blobs)}, cost)
            write = draft.commit(key, whole, None if product.needs_tiles else own)
            for other in filter(store.peek, others):
                store.forget(other)  # a later hit must have the bits that were made just now
            return dataclasses.replace(outcome, key=key.digest, write=write, size=whole.size)

        return finish

    def _make(
        self, source: TileSource, keep: Keep, on_first_frame: Callable[[], None]
    ) -> Callable[[], Meta]:
        thumbnail, product = Thumbnail(self._job.shape), self._product
        self.thumbnail = thumbnail.encode
        pieces = thumbnail.watch(self._job.build(source), on_first_frame)
        if isinstance(product, ArrayProduct):
            meta = product.fill(pieces)
            return lambda: meta
        made = product.make(to_pieces(pieces), keep)
        return made if callable(made) else lambda: made

    def _outcome(self, source: TileSource, miss: Miss, remark: str, saved: float = 0) -> Outcome:
        codes = (remark, "upscale.split" if self._job.engine.runner.splits else "")
        remarks = tuple(Reason(code) for code in codes if code)
        return Outcome(None, 0, saved, miss, len(self._job.tile_shapes), source.reused, remarks)

    def _start_tiles(self, cache: TileCache) -> TileSource:
        runner = self._job.engine.runner
        return TileSource(runner, cache, self._start_progress(), self._before_model)

    def _start_progress(self) -> Callable[[int], None]:
        total = len(self._job.tile_shapes)
        self._on_progress(0, total)
        return lambda done: self._on_progress(done, total)

    def _elapsed(self) -> float:
        return time.perf_counter() - self._started
