"""The record of one node's samplers: an unfinished entry, whose tiles form chains of pages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....cache_backend.draft import Draft
from ....cache_backend.entries import Blob, Bytes, Subject, Tile
from ....cache_backend.keys import Key, digest_json
from ....cache_backend.store import Store
from ...watch.reads import Answers

_LENGTH = np.dtype("<u4")


def file_stamps(answers: Answers) -> dict[str, str]:
    """By title. Files go by size and times, as a large one may be killed before it is hashed."""
    stamps: dict[str, str] = {}
    for read, answer in sorted(answers.items()):
        title, files = read.title(answer), answer.files
        states = [(it.path, it.size, it.modified, it.changed) for it in files]
        stamps[title] = digest_json([stamps.get(title), read, answer.facts, states])
    return stamps


@dataclass(frozen=True)
class Page:
    """One blob: the length of a JSON text, that text, and then the buffers that it counts."""

    facts: Mapping[str, Any]
    buffers: Sequence[Bytes]
    data: Bytes
    blob: Blob

    @classmethod
    def of(cls, facts: Mapping[str, Any], buffers: Sequence[Bytes]) -> "Page":
        text = json.dumps([facts, [len(buffer) for buffer in buffers]]).encode()
        start = np.frombuffer(np.array(len(text), _LENGTH).tobytes() + text, np.uint8)
        data = np.concatenate([start, *buffers])
        return cls.read(Blob.of(data), data)

    @classmethod
    def read(cls, blob: Blob, data: Bytes) -> "Page":
        end = _LENGTH.itemsize + int(data[: _LENGTH.itemsize].view(_LENGTH)[0])
        facts, sizes = json.loads(data[_LENGTH.itemsize : end].tobytes())
        return cls(facts, np.split(data, np.cumsum([end, *sizes]))[1:-1], data, blob)


class Record:
    def __init__(self, store: Store, key: Key) -> None:
        self.store, self.key = store, key
        self.exists = False  # whether any of it was found or written
        self.size = 0
        self._draft = Draft(store, Subject(key, key.parts["class"], is_portable=False))
        self._chains = 0

    def next_chain(self) -> "Chain":
        """A node may sample several times, once for each tile or face."""
        self._chains += 1
        return Chain(self, digest_json([self.key.digest, self._chains]))

    def read(self, key: str) -> Page | None:
        """None for a page that was never written, or is damaged."""
        if (found := self.store.tile(key)) is None:
            return None
        self.exists = True
        return Page.read(found[0].blob, found[1])

    def write(self, key: str, page: Page) -> None:
        self.exists = True
        self._draft.add(page.blob, page.data, Tile(key, page.blob, page.facts.get("seconds", 0)))

    def drop(self) -> None:
        if self.exists and not self.store.settings.read_only:
            self.store.forget(self.key.digest)
        self.exists = False


class Chain:
    """The pages of one sampler's run.

    Each page's key follows from the pages before it. So a page that is replaced, lost or damaged
    cuts off the rest, and pages of different runs never mix.
    """

    def __init__(self, record: Record, key: str) -> None:
        self.record = record
        self.ahead = record.read(key)
        self._name = self._key = self._last_key = key
        self._unwritten: list[tuple[str, Page]] = []

    def accept(self) -> None:
        """Step over the page ahead."""
        assert self.ahead is not None
        self._pass(self.ahead)
        self.ahead = self.record.read(self._key)

    def take_back(self) -> None:
        """The page that was just accepted is wrong, and the next one appended replaces it."""
        self._key, self.ahead = self._last_key, None

    def page(self, facts: Mapping[str, Any], buffers: Sequence[Bytes] = ()) -> Page:
        """No two chains share a blob, since a tile key lasts for as long as its blob does."""
        return Page.of({**facts, "chain": self._name}, buffers)

    def has_room_for(self, page: Page) -> bool:
        return self.record.store.refusal(self.record.size + page.blob.size) is None

    def append(self, page: Page) -> None:
        """It stays in memory until `write`."""
        self._unwritten.append((self._key, page))
        self._pass(page)
        self.ahead = None

    def write(self) -> None:
        while self._unwritten:
            self.record.write(*self._unwritten.pop(0))

    def _pass(self, page: Page) -> None:
        self.record.size += page.blob.size
        self._last_key, self._key = self._key, digest_json([self._key, page.blob.digest])
