"""Write-back: results go up from the local disk, in the background, blobs first."""

import collections
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool

from ..entries import Blob, DamagedError
from ..local.disk import Disk
from . import records
from .errors import cause_of
from .link import Link

# A worker does not send a blob again within this time. Pruning therefore keeps blobs this much
# longer than entries, or a new entry could lose a blob that was sent for an older one.
FRESH_SECONDS = 3600
_MOST_WAITING = 256
_THREADS = 8


@dataclass(frozen=True)
class Upload:
    blobs: frozenset[Blob] = frozenset()
    records: dict[str, object] = field(default_factory=dict)


class Publisher:
    def __init__(self, link: Link, disk: Disk) -> None:
        self.refused = False
        self.sent: dict[Blob, float] = {}
        self._link = link
        self._disk = disk
        self._waiting: collections.deque[Upload] = collections.deque(maxlen=_MOST_WAITING)
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="encore-publish", daemon=True).start()

    def add(self, upload: Upload) -> None:
        """While the remote is away uploads wait, and the oldest are given up."""
        with self._changed:
            self._waiting.append(upload)
            self._changed.notify_all()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def is_idle(self, seconds: float) -> bool:
        """Whether, within this time, all has been sent or the remote has failed."""
        with self._changed:
            return self._changed.wait_for(
                lambda: not self._waiting or self._link.failure is not None, seconds
            )

    def _run(self) -> None:
        with ThreadPool(_THREADS) as pool:
            while not self._link.closed.is_set():
                with self._changed:
                    if not self._waiting or self._link.failure is not None:
                        self._changed.wait(0.5)
                        continue
                    upload = self._waiting[0]
                if self._send(upload, pool):
                    with self._changed:
                        if self._waiting and self._waiting[0] is upload:
                            self._waiting.popleft()
                        self._changed.notify_all()

    def _send(self, upload: Upload, pool: ThreadPool) -> bool:
        """False if it is worth another try."""
        now = time.time()
        self.sent = {blob: at for blob, at in list(self.sent.items()) if now - at < FRESH_SECONDS}
        try:
            pool.map(self._send_blob, upload.blobs - self.sent.keys(), 1)
            pool.starmap(self._send_record, upload.records.items(), 1)
        except DamagedError:  # evicted here before its turn came
            return True
        except Exception as error:
            self._disk.tally.count(remote_failures=1)
            # A worker that may not write may still be allowed to read, so the link stays up.
            self.refused = cause_of(error) == "refused"
            if not self.refused:
                self._link.fail(error)
            return self.refused
        self.refused = False
        self._disk.tally.count(remote_writes=bool(upload.blobs))
        return True

    def _send_blob(self, blob: Blob) -> None:
        self._link.bucket().put(records.name_of("blobs", blob.digest), self._disk.blobs.read(blob))
        self.sent[blob] = time.time()

    def _send_record(self, name: str, value: object) -> None:
        self._link.bucket().put(name, records.pack(name, value))
