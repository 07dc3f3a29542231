"""The memory tier: blobs waiting to be written, and small blobs that were hit."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from .entries import Blob, Bytes
from .policies import Policy, Usage

# The host keeps what Encore returns, so a hot copy of anything larger would only double it.
LARGEST_HOT_VALUE = 1_000_000
_MOST_HOT_BLOBS = 4096


class MemoryTier:
    def __init__(self, capacity: float, policy: Policy, free_memory: Callable[[], int]) -> None:
        self.capacity = capacity
        self.policy = policy
        self.pending_bytes = 0
        self.hot_bytes = 0
        self._free_memory = free_memory
        self._changed = threading.Condition()
        self._pending: dict[Blob, Bytes] = {}
        self._writers: Counter[Blob] = Counter()
        self._hot: dict[str, Bytes] = {}
        self._last_used: dict[str, int] = {}
        self._generation = 0
        self._prompt = ""

    def get(self, blob: Blob) -> Bytes | None:
        with self._changed:
            if blob.digest in self._hot:
                self._last_used[blob.digest] = self._generation
                return self._hot[blob.digest]
            return self._pending.get(blob)

    def hold(self, data: Mapping[Blob, Bytes], seconds: float) -> bool:
        """Keep blobs until they are written. False if memory stays full for this long."""
        size = sum(blob.size for blob in data)

        def has_room() -> bool:
            return not (size and self._pending) or (
                self.pending_bytes + size <= self.capacity and not self.is_short()
            )

        with self._changed:
            if not self._changed.wait_for(has_room, seconds):
                return False
            for blob, content in data.items():
                if blob not in self._pending:
                    self._pending[blob] = content
                    self.pending_bytes += blob.size
                self._writers[blob] += 1
            if self.hot_bytes and self.hot_bytes + self.pending_bytes > self.capacity:
                self.trim()
        return True

    def release(self, blobs: Iterable[Blob]) -> None:
        with self._changed:
            for blob in blobs:
                self._writers[blob] -= 1
                if not self._writers[blob]:
                    del self._writers[blob], self._pending[blob]
                    self.pending_bytes -= blob.size
            self._changed.notify_all()

    def keep(self, blob: Blob, data: Bytes) -> None:
        """Offer a blob that was just read. If it is kept, the array becomes read-only."""
        if self.policy.mode == "none" or self.is_short():
            return
        with self._changed:
            if blob.digest in self._hot or len(self._hot) >= _MOST_HOT_BLOBS:
                return
            data.flags.writeable = False
            self._hot[blob.digest] = data
            self._last_used[blob.digest] = self._generation
            self.hot_bytes += blob.size
            if self.hot_bytes + self.pending_bytes > self.capacity:
                self.trim()

    def enter_prompt(self, prompt: str) -> None:
        with self._changed:
            if prompt != self._prompt:
                self.trim()
                self._prompt = prompt
                self._generation += 1

    def trim(self) -> None:
        """Apply the policy."""
        with self._changed:
            if not self._hot:
                return
            usage = {
                name: Usage(self._generation - self._last_used[name], data.nbytes)
                for name, data in self._hot.items()
            }
            room = self.capacity - self.pending_bytes
            if len(usage) >= _MOST_HOT_BLOBS:
                room = min(room, self.hot_bytes / 2)
            for name in self.policy.victims(usage, self._free_memory(), room):
                self.hot_bytes -= self._hot.pop(name).nbytes
                del self._last_used[name]

    def is_short(self) -> bool:
        return self._free_memory() < self.policy.headroom
