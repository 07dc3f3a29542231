"""Node results in the store: naming, loading, saving and auditing them."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch

from ...cache_backend.audit import audit
from ...cache_backend.entries import Bytes, DamagedError, Manifest, Phrase, Source, Subject
from ...cache_backend.file_digests import FileDigests
from ...cache_backend.keys import Key, digest_json
from ...cache_backend.store import Hit, Store
from ...cache_backend.store import Read as ReadBlob
from ...cache_backend.writer import Write
from ...upscaler.files.thumbnail import SIDE, encode_thumbnail
from ..report.rows import Saved
from ..watch.reads import Answers
from . import codec
from .lineage import Result
from .traces import Draft, Traces

# A result must cost this much more to rebuild than to keep. The rate is far below a disk's, so
# that the copy, which the prompt does wait for, stays a few per cent of the work it may save.
_LEAST_SECONDS = 0.05
BYTES_PER_SECOND = 100e6
_SMALL_BYTES = 1_000_000
_HASHED_BYTES_PER_SECOND = 1e9
_AUDIT_TOLERANCE = 0.01  # relative RMS; many GPU kernels do not repeat their last bits
_MOST_SOURCES = 8


def is_worth_keeping(result: Result, size: int) -> bool:
    """The cost counts from the nearest stored values, or for a small result from nothing."""
    nodes = result.costs if size <= _SMALL_BYTES else result.unsaved
    return sum(result.costs[node] for node in nodes) >= _LEAST_SECONDS + size / BYTES_PER_SECOND


class Entries:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.digests = FileDigests(store)
        self.traces = Traces(store.notes)
        self._lock = threading.Lock()
        self._waiting_bytes = 0

    def subject(self, key: Key, files: Answers) -> Subject | None:
        """The key with the content of the files. None while a file's digest is unknown."""
        parts, sources = dict(key.parts), list[Source]()
        for read, answer in sorted(files.items()):
            futures = [self.digests.get(state) for state in answer.files]
            digests = [future.result() if future.done() else None for future in futures]
            if None in digests:
                return None
            content, name = digest_json([answer.facts, digests]), read.part(answer)
            parts[name] = digest_json([parts.get(name), read, content])
            if len(digests) == 1 and len(sources) < _MOST_SOURCES:
                sources.append(Source(f"{read.kind} {read.folder}", read.title(answer), content))
        label = ", ".join([key.parts["class"], *(source.name for source in sources)])
        is_portable = all(read.is_portable for read in files)
        return Subject(Key(key.kind, parts), label, tuple(sources), is_portable)

    def wait_for_digests(self, files: Answers, patience: Callable[[], float]) -> None:
        """Only if they are likely to be ready in time: checking must cost less than it saves."""
        states = (state for answer in files.values() for state in answer.files)
        if pending := [state for state in states if not self.digests.get(state).done()]:
            seconds = patience()
            if sum(state.size for state in pending) / _HASHED_BYTES_PER_SECOND < seconds:
                concurrent.futures.wait(map(self.digests.get, pending), seconds)

    def load(self, subject: Subject) -> Hit[Any] | None:
        if self.store.locate(subject) is None:
            return None
        hit = self.store.fetch(subject, _decode)
        return hit if isinstance(hit, Hit) else None

    def write_traces(self, last: Draft, prompt: str) -> None:
        """A result is found only through the traces of its whole lineage.

        Those of values that the host has held for a while may have expired, or been cleared.
        """

        def write(draft: Draft) -> None:
            if (subject := self.subject(draft.key, draft.files)) is not None:
                self.traces.write(draft, subject.key.digest)

        waiting = [last]
        while waiting:
            if (draft := waiting.pop()).checked_in == prompt:
                continue
            if not (draft.is_written and self.traces.has(draft.request)):
                self.when_known(draft.files, partial(write, draft))
            draft.is_written, draft.checked_in = True, prompt
            waiting += draft.before

    def when_known(self, files: Answers, task: Callable[[], object]) -> None:
        """Run a task now, or in the background once the digest of every file is known."""
        if self._are_known(files):
            task()
        else:
            self.digests.after_pending(task)

    def save(
        self, key: Key, result: Result, flat: codec.Flattened, picture: object
    ) -> Future[Saved]:
        """Copies the value now. The write may have to wait for the digest of a large file."""
        saved = Future[Saved]()
        if reason := self._refusal(flat.size, result.files):
            saved.set_result(Saved(None, Write(declined=reason)))
            return saved
        buffers, size = flat.snapshot(), flat.size
        meta: dict[str, Any] = {"buffers": len(buffers)}
        if (thumbnail := _thumbnail(picture)) is not None:
            meta["thumbnail"] = len(buffers)
            buffers.append(thumbnail)

        def write() -> None:
            self._count_waiting(-size)
            self._write(key, result, buffers, meta, saved.set_result)

        self._count_waiting(size)
        self.when_known(result.files, write)
        return saved

    def _are_known(self, files: Answers) -> bool:
        """Asks for every digest, so that all of them get under way."""
        futures = [self.digests.get(state) for answer in files.values() for state in answer.files]
        return all(future.done() for future in futures)

    def _refusal(self, size: int, files: Answers) -> str | None:
        is_crowded = self._waiting_bytes + size > self.store.settings.memory_size
        if (is_crowded and not self._are_known(files)) or (
            size > _SMALL_BYTES and size > self.store.machine.free_memory() / 4
        ):
            return Phrase("value.no_memory")
        return self.store.refusal(size)

    def _count_waiting(self, size: int) -> None:
        with self._lock:
            self._waiting_bytes += size

    def _write(
        self,
        key: Key,
        result: Result,
        buffers: list[Bytes],
        meta: Mapping[str, Any],
        done: Callable[[Saved], None],
    ) -> None:
        subject = self.subject(key, result.files)
        if subject is None:
            done(Saved(None, Write(declined=Phrase("file.unchecked"))))
            return
        is_there = self.store.peek(subject.key.digest) is not None
        right = self._audit(subject, buffers[: meta["buffers"]]) if is_there else None
        changes = () if right is not None else self.store.miss(subject).changes
        write = self.store.put(subject, buffers, meta, sum(result.costs.values()))
        write.add_done_callback(
            lambda _: done(Saved(subject.key.digest, write.result(), changes, right))
        )

    def _audit(self, subject: Subject, fresh: list[Bytes]) -> bool | None:
        """Whenever a node has run though its result was stored, the two are compared."""
        hit = self.store.fetch(subject, _decode)
        if not isinstance(hit, Hit):
            return None
        old, new = codec.Flattened(hit.value), codec.Flattened(codec.decode(fresh))
        is_alike = old.snapshot()[0].tobytes() == fresh[0].tobytes()
        return audit(
            self.store, hit, lambda: is_alike and all(map(_agree, old.tensors, new.tensors))
        )


def _decode(manifest: Manifest, read: ReadBlob) -> Any:
    outputs = codec.decode([read(blob) for blob in manifest.blobs[: manifest.meta["buffers"]]])
    if type(outputs) is not list or not all(type(slot) is list for slot in outputs):
        raise DamagedError
    return outputs


def _agree(old: torch.Tensor, new: torch.Tensor) -> bool:
    if not old.is_floating_point():
        return torch.equal(old, new)
    old, new = old.float().nan_to_num(), new.float().nan_to_num()
    return bool((old - new).norm() <= _AUDIT_TOLERANCE * new.norm())


def _thumbnail(image: object) -> Bytes | None:
    if isinstance(image, torch.Tensor) and image.ndim == 4 and image.numel() and image.shape[3] < 5:
        step = -(-max(image.shape[1:3]) // SIDE)
        with contextlib.suppress(RuntimeError):
            levels = image[0, ::step, ::step].float().nan_to_num().clamp(0, 1).mul(255)
            return encode_thumbnail(levels.to("cpu", torch.uint8).numpy())
    return None
