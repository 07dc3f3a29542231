"""The store as a request sees it. On a bad disk, nothing here raises or waits for long."""

import atexit
import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .background import Worker
from .entries import (
    Blob,
    Bytes,
    Change,
    DamagedError,
    Manifest,
    Phrase,
    Save,
    StalledError,
    Subject,
    Tile,
    UnreadError,
)
from .keys import digest
from .local import index, late_counts
from .local.database import FAILURES
from .local.disk import Disk
from .local.upkeep import Upkeep
from .machine import Machine
from .memory import LARGEST_HOT_VALUE, MemoryTier
from .notes import Notes
from .patience import KEPT_FOR_LOOKUPS
from .policies import Policy
from .settings import Settings
from .tally import Tally
from .writer import Receipt, Write, Writer, declined

if TYPE_CHECKING:
    from .remote.tier import RemoteTier

T = TypeVar("T")
Read = Callable[[Blob], Bytes]

_IDLE_SECONDS = 2.0
# What decoding raises at a manifest that is sealed, but was not written by Encore.
_MALFORMED = (LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Hit(Generic[T]):
    value: T
    manifest: Manifest
    seconds: float
    saved_seconds: float


@dataclass(frozen=True)
class Miss:
    changes: tuple[Change, ...] = ()
    damaged: bool = False


class Store:
    """Safe to share between threads; any number of processes may open the same folder."""

    def __init__(
        self, settings: Settings, policy: Policy | None = None, machine: Machine | None = None
    ) -> None:
        self.machine = machine or Machine()
        self.disk = Disk(settings, self.machine)
        self.memory = MemoryTier(settings.memory_size, policy or Policy(), self.machine.free_memory)
        self._upkeep = Upkeep(self.disk)
        self._worker = Worker(self._between_tasks)
        self._writer = Writer(self.disk, self.memory, self._worker)
        self._requests: set[object] = set()
        self._prompt: str | None = None
        self._last_request = time.monotonic()
        self._tally_due = False
        self.notes = Notes(self.disk, self._wake)
        self.remote = self._open_remote() if settings.remote and not settings.read_only else None
        self.notes.remote = self.remote
        self._hand_over_counts(late_counts.take_over)
        atexit.register(self.close)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def settings(self) -> Settings:
        return self.disk.settings

    def configure(self, settings: Settings) -> None:
        """Apply new limits and switches. The folder stays the same."""
        self.disk.settings, self.disk.database.read_only = settings, settings.read_only
        self.memory.capacity = settings.memory_size
        self._upkeep.bring_forward()

    def enter_prompt(self, prompt_id: str) -> None:
        """In a host, each prompt is a job."""
        if prompt_id != self._prompt:
            self._prompt = prompt_id
            self._begin_job()
        self.memory.enter_prompt(prompt_id)

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        """Hold back clean-up while an upscale runs. Outside a host, each one is a job."""
        if self._prompt is None:
            self._begin_job()
        self._requests.add(token := object())
        try:
            yield
        finally:
            self._requests.discard(token)
            self.count()
            self._last_request = time.monotonic()

    def peek(self, key: str) -> Manifest | None:
        """An entry's manifest, without reading a blob or counting a lookup."""
        with contextlib.suppress(DamagedError):
            return self._manifest(key)
        return None

    def locate(self, subject: Subject) -> Manifest | None:
        """Like `peek`, but an entry that only the remote has is brought here."""
        return self.peek(subject.key.digest) or self._bring(subject)

    def fetch(self, subject: Subject, decode: Callable[[Manifest, Read], T]) -> Hit[T] | Miss:
        """Look a result up and decode it. `decode` raises DamagedError at a wrong shape."""
        started = time.perf_counter()
        self._last_request = time.monotonic()
        try:
            manifest = self._manifest(subject.key.digest) or self._bring(subject)
            if manifest is None:
                return self.miss(subject)
            size = manifest.size
            hot, worth = size <= LARGEST_HOT_VALUE, manifest.build_seconds / max(size, 1)
            value = decode(manifest, lambda blob: self.read(blob, worth * blob.size, hot=hot))
        except UnreadError:
            return self.miss(subject)
        except (DamagedError, *_MALFORMED) as error:
            damage = error if isinstance(error, DamagedError) else DamagedError()
            self.count(index_hits=1, file_hits=damage.file_found)
            if damage.blob is None:
                self.count(corrupted=1)
                self.forget(subject.key.digest)
            return self.miss(subject, damaged=True)
        seconds = time.perf_counter() - started
        saved = manifest.build_seconds - seconds
        self.disk.tally.hit(subject, self.machine.clock())
        self.count(lookups=1, index_hits=1, file_hits=1, validated_hits=1, saved_seconds=saved)
        return Hit(value, manifest, seconds, saved)

    def charge(self, hit: Hit[T], seconds: float) -> Hit[T]:
        """Add to a hit the time that its caller spent on it, hashing inputs for instance."""
        self.count(saved_seconds=-seconds)
        return Hit(hit.value, hit.manifest, hit.seconds + seconds, hit.saved_seconds - seconds)

    def miss(self, subject: Subject, *, damaged: bool = False) -> Miss:
        """Count a lookup that found nothing, and say which of its sources have changed."""
        found = self.disk.query(index.find_changes, subject.sources) if subject.sources else None
        changes = tuple(found or ())
        self.count(lookups=1, misses=1, stale_rebuilds=bool(changes))
        return Miss(changes, damaged)

    def read(self, blob: Blob, worth_seconds: float = 0, *, hot: bool = False) -> Bytes:
        """A blob's bytes. The array is read-only if the store shares it, else the caller's own.

        `worth_seconds` is what computing them would take: a slow disk may take as long.
        """
        data = self.memory.get(blob)
        if data is not None and digest(data) == blob.digest:
            shared = data.view()
            shared.flags.writeable = False
            return shared
        try:
            data = self.disk.read(blob, worth_seconds)
        except StalledError:
            raise UnreadError from None
        except (DamagedError, OSError) as error:
            self.later(lambda: self.disk.drop_if_damaged(blob))
            found = isinstance(error, DamagedError) and error.file_found
            raise DamagedError(blob, file_found=found) from error
        if hot:
            self.memory.keep(blob, data)
        return data

    def thumbnail(self, manifest: Manifest) -> Bytes | None:
        with contextlib.suppress(DamagedError, *_MALFORMED):
            return self.read(manifest.blobs[manifest.meta["thumbnail"]])
        return None

    def tile(self, key: str) -> tuple[Tile, Bytes] | None:
        tile = self._tile(key)
        with contextlib.suppress(DamagedError):
            return None if tile is None else (tile, self.read(tile.blob, tile.build_seconds))
        return None

    def gather_tiles(self, subject: Subject, keys: Sequence[str]) -> None:
        """Bring from the remote, all at once, those of these tiles that are not here."""
        if self.remote is not None:
            absent = [key for key in keys if self._tile(key) is None]
            self.remote.bring_tiles(subject, absent, self.settings.max_size / 2)

    def put(
        self,
        subject: Subject,
        buffers: Sequence[Bytes],
        meta: Mapping[str, Any],
        build_seconds: float,
    ) -> Future[Write]:
        """Store a result in the background. The buffers must not change afterwards."""
        if reason := self.refusal(sum(buffer.nbytes for buffer in buffers)):
            return declined(reason)
        blobs, receipt = tuple(Blob.of(buffer) for buffer in buffers), Receipt(self.disk)
        manifest = Manifest(blobs, meta, build_seconds)
        self.submit(Save(subject, dict(zip(blobs, buffers, strict=True)), (), manifest), receipt)
        if subject.is_portable:
            self.publish_once_stored(receipt, subject.key.digest, manifest)
        return receipt.future

    def refusal(self, size: float) -> str | None:
        """Why a result of this size is not to be stored, if it is not."""
        if self.settings.read_only:
            return Phrase("store.read_only")
        return Phrase("store.too_large") if size > self.settings.max_size / 2 else None

    def submit(self, save: Save, receipt: Receipt) -> None:
        self._last_request = time.monotonic()
        self._writer.submit(save, receipt)

    def publish_once_stored(
        self, receipt: Receipt, key: str, manifest: Manifest, tiles: Sequence[Tile] = ()
    ) -> None:
        def publish(write: Future[Write]) -> None:
            if self.remote is not None and not (write.result().failure or write.result().declined):
                self.remote.publish(key, manifest, tiles)

        receipt.future.add_done_callback(publish)

    def forget(self, key: str) -> None:
        self.later(lambda: self.disk.remove(key))

    def later(self, change: Callable[[], object]) -> None:
        """Make a change on the store's thread, after the writes so far. It may fail unseen."""

        def attempt() -> None:
            with contextlib.suppress(*FAILURES):
                change()

        self._worker.submit(attempt)

    def count(self, saved_seconds: float = 0, **amounts: float) -> None:
        """Time saved is credited once no request is open, so that it is corrected by then."""
        self.disk.tally.count(**amounts)
        self.disk.tally.hold_saving(saved_seconds)
        if not self._requests:
            self.disk.tally.credit_savings(self.machine.clock())
        self._wake()

    def should_audit(self) -> bool:
        return self.settings.audit > 0 and self.machine.chance() < self.settings.audit

    def start(self) -> None:
        """Begin idle clean-up now. Otherwise it begins with the first request."""
        self._worker.submit(lambda: None)

    def flush(self) -> None:
        """Wait until all that was asked for so far has ended, or the job's patience has."""
        self.disk.patience.wait(self._worker.finishing(self._write_tally), KEPT_FOR_LOOKUPS)

    def close(self) -> None:
        """Writes get twice a job's patience. Those that have not ended by then are dropped."""
        atexit.unregister(self.close)
        patience = self.disk.patience
        patience.renew(2 * self.machine.patience)
        if not patience.wait(self._worker.finishing(), keep=0.1):
            self._writer.give_up()
        if self.remote is not None:
            self.remote.close()
        patience.wait(self._worker.finishing(self._leave), keep=0.05)
        if self.disk.database.is_contended:
            self._hand_over_counts(late_counts.leave)
        self._worker.stop()
        self.disk.watchdog.close()

    def tidy(self, seconds: float = math.inf) -> bool:
        """Clean up for about this long, if the disk answers. True if there is more to do."""
        deadline, more = time.monotonic() + seconds, False
        with contextlib.suppress(*FAILURES):
            while (more := self.ask(self._upkeep.step)) and time.monotonic() < deadline:
                pass
        return more

    def ask(self, question: Callable[[], T]) -> T:
        """Run something that uses the disk, such as a report, within the job's patience.

        Raises one of FAILURES if it fails or takes too long.
        """
        return self.disk.watchdog.call(question)

    def _begin_job(self) -> None:
        """A store that is still hung or locked gets no new patience, so a batch pays only once."""
        if not (self.disk.watchdog.hung_calls or self.disk.database.is_contended):
            self.disk.patience.renew(self.machine.patience)

    def _leave(self) -> None:
        self.disk.tally.credit_savings(self.machine.clock())
        self._write_tally()
        self.disk.database.close()

    def _hand_over_counts(self, move: Callable[[Path, Tally], None]) -> None:
        if not self.settings.read_only:
            with contextlib.suppress(*FAILURES):
                self.ask(lambda: move(self.settings.cache_dir, self.disk.tally))

    def _manifest(self, key: str) -> Manifest | None:
        return self._writer.manifests.get(key) or self.disk.query(index.find_manifest, key)

    def _tile(self, key: str) -> Tile | None:
        return self._writer.tiles.get(key) or self.disk.query(index.find_tile, key)

    def _open_remote(self) -> "RemoteTier":
        from .remote.tier import RemoteTier, failure_note

        known = self.notes.recall(failure_note(self.settings.remote), touch=False) or {}
        return RemoteTier(self.disk, self._writer, known.get("cause"))

    def _bring(self, subject: Subject) -> Manifest | None:
        if self.remote is not None and subject.is_portable:
            with contextlib.suppress(*FAILURES):
                return self.remote.bring(subject, self.settings.max_size / 2)
        return None

    def _wake(self) -> None:
        if not self._tally_due:
            self._tally_due = True
            self.start()

    def _write_tally(self) -> None:
        self._tally_due = False
        with contextlib.suppress(*FAILURES):
            self.disk.write_tally()

    def _between_tasks(self) -> float:
        self._write_tally()
        is_idle = not self._requests and time.monotonic() - self._last_request >= _IDLE_SECONDS
        if is_idle or self.memory.is_short():
            self.memory.trim()
        with contextlib.suppress(*FAILURES):
            if is_idle and self._upkeep.is_due() and self._upkeep.step():
                return 0.05
        return _IDLE_SECONDS
