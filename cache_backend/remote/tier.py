"""Read-through and write-back. What is fetched goes into the local store first."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..entries import Blob, Bytes, DamagedError, Manifest, Save, Subject, Tile
from ..keys import digest, digest_json
from ..local import index
from ..local.database import FAILURES
from ..local.disk import Disk
from ..writer import Receipt, Writer
from . import records
from .bucket import Bucket
from .errors import RemoteError
from .link import Link
from .publisher import Publisher, Upload

_FIRST_GUESS_BYTES_PER_SECOND = 100e6
_MEASURABLE_BYTES = 8e6
_MOST_IN_FLIGHT_BYTES = 256e6


def failure_note(url: str) -> str:
    return digest_json(["remote", url])


class RemoteTier:
    def __init__(self, disk: Disk, writer: Writer, failure: str | None) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._disk = disk
        self._writer = writer
        self._rate = _FIRST_GUESS_BYTES_PER_SECOND
        self._link = Link(disk.settings.remote, failure, self._note_change)
        self._publisher = Publisher(self._link, disk)

    def report(self) -> dict[str, Any]:
        cause = self._link.failure or ("refuses_writes" if self._publisher.refused else None)
        return {
            "failure": cause and str(RemoteError(cause)),
            "failure_code": cause,
            "read_only": self._disk.settings.remote_read_only,
            "waiting": self._publisher.waiting,
        }

    def notes(self, keys: Sequence[str]) -> dict[str, Any]:
        return self._records("notes", keys)

    def bring(self, subject: Subject, room: float) -> Manifest | None:
        """Make an entry local, if it is there, whole, and quicker to fetch than to compute."""
        key = subject.key.digest
        manifest = records.as_manifest(self._records("entries", [key]).get(key))
        if manifest is None or manifest.size > room:
            return None
        receipt, blobs = Receipt(self._disk), set(manifest.blobs)
        needed = [blob for blob in blobs if not self._is_local(blob)]
        arrived = self._download(needed, manifest.build_seconds)
        if self._keep(subject, arrived, (), receipt) < len(needed):
            return None
        self._writer.submit(Save(subject, manifest=manifest), receipt)
        self._disk.tally.count(remote_hits=1)
        return manifest

    def bring_tiles(self, subject: Subject, keys: Sequence[str], room: float) -> None:
        """Make these tiles local, as part of the subject's unfinished entry."""
        found = (records.as_tile(key, value) for key, value in self._records("tiles", keys).items())
        tiles = [tile for tile in found if tile is not None]
        blobs = list({tile.blob for tile in tiles})
        if sum(blob.size for blob in blobs) <= room:
            arrived = self._download(blobs, sum(tile.build_seconds for tile in tiles))
            self._keep(subject, arrived, tiles, Receipt(self._disk))

    def publish(self, key: str, manifest: Manifest, tiles: Iterable[Tile] = ()) -> None:
        blobs = set(manifest.blobs)
        entry = [manifest.blobs, dict(manifest.meta), manifest.build_seconds]
        named: dict[str, object] = {records.name_of("entries", key): entry}
        for tile in tiles:
            blobs.add(tile.blob)
            named[records.name_of("tiles", tile.key)] = [tile.blob, tile.build_seconds]
        self._add(Upload(frozenset(blobs), named))

    def publish_note(self, key: str, value: object) -> None:
        self._add(Upload(records={records.name_of("notes", key): value}))

    def close(self) -> None:
        """Send what is waiting, for as long as the store's patience lasts. The rest is counted."""
        self._disk.patience.wait(self._publisher.is_idle, keep=0.1)
        self._disk.tally.count(remote_failures=self._publisher.waiting)
        self._link.close()

    def _add(self, upload: Upload) -> None:
        if not self._disk.settings.remote_read_only:
            self._publisher.add(upload)

    def _note_change(self, failure: str | None) -> None:
        self._disk.tally.note(failure_note(self._disk.settings.remote), {"cause": failure})
        self._disk.tally.count(remote_failures=failure is not None)
        self.on_change()

    def _records(self, kind: str, keys: Sequence[str]) -> dict[str, Any]:
        def get(bucket: Bucket, key: str) -> Any:
            name = records.name_of(kind, key)
            return records.unpack(name, bucket.get(name, records.LARGEST))

        with contextlib.suppress(RemoteError):
            found = zip(keys, self._link.map(get, keys, self._link.patience), strict=True)
            return {key: value for key, value in found if value is not None}
        return {}

    def _is_local(self, blob: Blob) -> bool:
        with contextlib.suppress(DamagedError, *FAILURES):
            if self._disk.query(index.has_blob, blob.digest):
                self._disk.read(blob)
                return True
        return False

    def _download(self, blobs: list[Blob], worth_seconds: float) -> Iterator[tuple[Blob, Bytes]]:
        """Those that arrive intact. It stops when going on would take longer than computing."""

        def get(bucket: Bucket, blob: Blob) -> Bytes | None:
            data = bucket.get(records.name_of("blobs", blob.digest), blob.size)
            intact = data is not None and (digest(data), data.nbytes) == blob
            return data if intact else None

        if sum(blob.size for blob in blobs) / self._rate > worth_seconds:
            self._rate *= 1.1  # a link that was slow once gets another chance in time
            return
        deadline = time.monotonic() + self._link.patience + worth_seconds
        for group in _groups(blobs):
            size, started = sum(blob.size for blob in group), time.monotonic()
            patience = min(self._link.patience + 4 * size / self._rate, deadline - started)
            try:
                for blob, data in zip(group, self._link.map(get, group, patience), strict=True):
                    if data is None:
                        self._publisher.sent.pop(blob, None)
                    else:
                        yield blob, data
                    if time.monotonic() > deadline:
                        return
            except RemoteError:
                self._rate = min(self._rate, size / max(time.monotonic() - started, 0.001))
                return
            if size > _MEASURABLE_BYTES:
                self._rate = size / (time.monotonic() - started)

    def _keep(
        self,
        subject: Subject,
        arrived: Iterable[tuple[Blob, Bytes]],
        tiles: Sequence[Tile],
        receipt: Receipt,
    ) -> int:
        count = 0
        for blob, data in arrived:
            own = tuple(tile for tile in tiles if tile.blob == blob)
            self._writer.submit(Save(subject, {blob: data}, own), receipt)
            count += 1
        return count


def _groups(blobs: list[Blob]) -> Iterator[list[Blob]]:
    group: list[Blob] = []
    size = 0
    for blob in blobs:
        if group and size + blob.size > _MOST_IN_FLIGHT_BYTES:
            yield group
            group, size = [], 0
        group.append(blob)
        size += blob.size
    if group:
        yield group
