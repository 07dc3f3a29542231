"""Node results in the store: finding, loading and saving them."""

import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import torch

from ...cache_backend.entries import Bytes, DamagedError, Manifest, Source, Subject
from ...cache_backend.file_digests import FileDigests
from ...cache_backend.keys import Key, digest_json
from ...cache_backend.store import Hit, Store
from ...cache_backend.store import Read as ReadBlob
from ...cache_backend.writer import Write
from ...upscaler.files.thumbnail import SIDE, encode_thumbnail
from ..report.rows import Saved
from . import codec
from .lineage import Origin
from .reads import Answers, Read

# A result must cost this much more to rebuild than to keep. The rate is far below a disk's, so
# that the copy, which the prompt does wait for, stays a few per cent of the work it may save.
_LEAST_SECONDS = 0.05
_BYTES_PER_SECOND = 100e6
_SMALL_BYTES = 1_000_000
_HASHED_BYTES_PER_SECOND = 1e9
_AUDIT_TOLERANCE = 0.01  # relative RMS; many GPU kernels do not repeat their last bits


@dataclass(frozen=True)
class Found:
    subject: Subject
    files: Answers
    seconds: float  # spent on fetching it


def cost_of(origin: Origin, size: int) -> float:
    """Seconds to rebuild: from the nearest stored values, or for a small one from nothing."""
    nodes = origin.costs if size <= _SMALL_BYTES else origin.unsaved
    return sum(origin.costs[node] for node in nodes)


def is_worth_keeping(origin: Origin, size: int) -> bool:
    return cost_of(origin, size) >= _LEAST_SECONDS + size / _BYTES_PER_SECOND


class Entries:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.digests = FileDigests(store)
        self._lock = threading.Lock()
        self._waiting_bytes = 0

    def gather(self, keys: Sequence[Key]) -> None:
        """Ask the remote about all of these at once."""
        self.store.notes.gather([_note(key) for key in keys], _is_sound_note)

    def find(self, key: Key) -> Found | None:
        """The entry for this key and the files as they are now, if there is one."""
        note = self.store.notes.recall(_note(key))
        if note is None:
            return None
        files = {read: read.ask() for read in (Read(*fields) for fields in note["reads"])}
        pending = [
            s for answer in files.values() for s in answer.files if not self.digests.get(s).done()
        ]
        patience = note["seconds"] / 2  # checking must cost less than it saves
        if pending and sum(state.size for state in pending) / _HASHED_BYTES_PER_SECOND < patience:
            concurrent.futures.wait(map(self.digests.get, pending), patience)
        subject, started = self._subject(key, files), time.perf_counter()
        if subject is None or self.store.locate(subject) is None:
            return None
        return Found(subject, files, time.perf_counter() - started)

    def load(self, found: Found) -> Hit[Any] | None:
        hit = self.store.fetch(found.subject, _decode)
        return self.store.charge(hit, found.seconds) if isinstance(hit, Hit) else None

    def save(
        self, key: Key, origin: Origin, flat: codec.Flattened, picture: object, *, audit: bool
    ) -> Future[Saved]:
        """Copies the value now. The write may have to wait for the digest of a large file."""
        saved = Future[Saved]()
        states = [state for answer in origin.files.values() for state in answer.files]
        waits = not all([self.digests.get(state).done() for state in states])  # noqa: C419
        if reason := self._refusal(flat.size, waits):
            saved.set_result(Saved(None, Write(declined=reason)))
            return saved
        buffers, size = flat.snapshot(), flat.size
        meta: dict[str, Any] = {"buffers": len(buffers), "costs": dict(origin.costs)}
        if (thumbnail := _thumbnail(picture)) is not None:
            meta["thumbnail"] = len(buffers)
            buffers.append(thumbnail)

        def write() -> None:
            self._count_waiting(-size)
            self._write(key, origin, buffers, meta, audit, saved.set_result)

        self._count_waiting(size)
        if waits:
            self.digests.after_pending(write)
        else:
            write()
        return saved

    def _refusal(self, size: int, waits: bool) -> str | None:
        crowded = waits and self._waiting_bytes + size > self.store.settings.memory_size
        if crowded or (size > _SMALL_BYTES and size > self.store.machine.free_memory() / 4):
            return "there is no memory to spare for a copy"
        return self.store.refusal(size)

    def _count_waiting(self, size: int) -> None:
        with self._lock:
            self._waiting_bytes += size

    def _write(
        self,
        key: Key,
        origin: Origin,
        buffers: list[Bytes],
        meta: Mapping[str, Any],
        audit: bool,
        done: Callable[[Saved], None],
    ) -> None:
        subject = self._subject(key, origin.files)
        if subject is None:
            done(Saved(None, Write(declined="a file changed before it could be checked")))
            return
        right = self._audit(subject, buffers[: meta["buffers"]]) if audit else None
        changes = () if right is not None else self.store.miss(subject).changes
        seconds = sum(origin.costs.values())
        note = {"reads": sorted(origin.files), "seconds": seconds}
        self.store.notes.remember(_note(key), note, shared=subject.is_portable)
        write = self.store.put(subject, buffers, meta, seconds)
        write.add_done_callback(
            lambda _: done(Saved(subject.key.digest, write.result(), changes, right))
        )

    def _audit(self, subject: Subject, fresh: list[Bytes]) -> bool | None:
        hit = self.store.fetch(subject, _decode)
        if not isinstance(hit, Hit):
            return None
        old, new = codec.Flattened(hit.value), codec.Flattened(codec.decode(fresh))
        right = old.snapshot()[0].tobytes() == fresh[0].tobytes() and all(
            map(_agree, old.tensors, new.tensors)
        )
        self.store.count(audited=1, wrong_results=not right, saved_seconds=-hit.saved_seconds)
        return right

    def _subject(self, key: Key, files: Answers) -> Subject | None:
        """None while a file's digest is unknown."""
        parts, sources = dict(key.parts), []
        for read, answer in sorted(files.items()):
            futures = [self.digests.get(state) for state in answer.files]
            digests = [future.result() if future.done() else None for future in futures]
            if None in digests:
                return None
            content = digest_json([answer.names, digests])
            parts[f"file {' '.join(filter(None, (read.kind, read.folder, read.name)))}"] = content
            if len(digests) == 1:
                sources.append(Source(f"{read.kind} {read.folder}", read.title(answer), content))
        label = ", ".join([key.parts["class"], *(source.name for source in sources)])
        is_portable = all(read.is_portable for read in files)
        return Subject(Key(key.kind, parts), label, tuple(sources), is_portable)


def _note(key: Key) -> str:
    return f"reads {key.digest}"


def _is_sound_note(note: object) -> bool:
    match note:
        case {"reads": list(reads), "seconds": int() | float() as seconds} if 0 <= seconds < 1e7:
            fields_ok = (isinstance(r, list) and list(map(type, r)) == [str] * 3 for r in reads)
            return all(fields_ok) and all(Read(*fields).is_portable for fields in reads)
    return False


def _decode(manifest: Manifest, read: ReadBlob) -> Any:
    outputs = codec.decode([read(blob) for blob in manifest.blobs[: manifest.meta["buffers"]]])
    if type(outputs) is not list or not all(type(slot) is list for slot in outputs):
        raise DamagedError
    if not all(isinstance(seconds, float) for seconds in dict.values(manifest.meta["costs"])):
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
