"""The values that pass in and out of the store."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .keys import Key, digest
from .reasons import Reason

Bytes = NDArray[np.uint8]


class Phrase(str):
    """A reason in English that still has its code, so that the page can say it in any language."""

    reason: Reason

    def __new__(cls, code: str, /, **parameters: Any) -> "Phrase":
        reason = Reason(code, **parameters)
        phrase = super().__new__(cls, reason)
        phrase.reason = reason
        return phrase


def reason_of(text: object) -> Reason:
    return (
        text.reason if isinstance(text, Phrase) else Reason("store.disk_error", problem=str(text))
    )


class StoreError(Exception):
    """The store cannot do this now. The message says why, in words for the user."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason_of(message)


class StalledError(StoreError):
    def __init__(self) -> None:
        super().__init__(Phrase("store.stalled"))


class LockedError(StoreError):
    def __init__(self) -> None:
        super().__init__(Phrase("store.locked"))


class Blob(NamedTuple):
    """An immutable file, named by its content."""

    digest: str
    size: int

    @classmethod
    def of(cls, data: Bytes) -> "Blob":
        return cls(digest(data), data.nbytes)


class DamagedError(Exception):
    """What was read is not what was written."""

    def __init__(self, blob: Blob | None = None, *, file_found: bool = True) -> None:
        super().__init__("checksum or shape mismatch" if file_found else "file missing or cut")
        self.blob = blob
        self.file_found = file_found


class UnreadError(DamagedError):
    """The disk did not answer in time. The reader goes on as after damage, but nothing is lost."""


@dataclass(frozen=True)
class Manifest:
    """A whole result: its blobs in order, what is needed to decode them, and what it cost.

    If `meta` has "thumbnail", that is the position of a blob that holds a small WebP image.
    """

    blobs: tuple[Blob, ...]
    meta: Mapping[str, Any]
    build_seconds: float

    @property
    def size(self) -> int:
        return sum(blob.size for blob in set(self.blobs))

    def to_json(self) -> str:
        return json.dumps([self.blobs, dict(self.meta), self.build_seconds], separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Manifest":
        blobs, meta, build_seconds = json.loads(text)
        return cls(tuple(Blob(*blob) for blob in blobs), meta, build_seconds)


@dataclass(frozen=True)
class Tile:
    """A second name for one blob of a result, by which other results can share it."""

    key: str
    blob: Blob
    build_seconds: float


@dataclass(frozen=True)
class Source:
    """A named thing that a result was made from, and the digest it had then."""

    role: str
    name: str
    digest: str


@dataclass(frozen=True)
class Change:
    """A source whose content differs from the last time it was seen under its name."""

    source: Source
    old_digest: str

    def __str__(self) -> str:
        return f"{self.source.name} changed, {self.old_digest[:8]} → {self.source.digest[:8]}"


@dataclass(frozen=True)
class Subject:
    """What a request is about. Only the key decides what is returned."""

    key: Key
    label: str = ""
    sources: tuple[Source, ...] = ()
    is_portable: bool = True  # false if the key means something only on this machine


@dataclass(frozen=True)
class Save:
    """One atomic write. Without a manifest it adds to an entry that is still unfinished."""

    subject: Subject
    data: Mapping[Blob, Bytes] = field(default_factory=dict)
    tiles: tuple[Tile, ...] = ()
    manifest: Manifest | None = None
    replaces: str | None = None  # the key under which the earlier saves of this result were made
