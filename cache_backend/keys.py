"""Digests, and the keys made of them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

_ROWS_PER_STEP = 64
_FILE_STEP = 2**22


def digest(data: bytes | memoryview | NDArray[Any]) -> str:
    """The xxh3-128 of contiguous bytes, as 32 hex digits."""
    return xxhash.xxh3_128_hexdigest(data)  # type: ignore[arg-type]


def digest_json(value: object) -> str:
    """The digest of a JSON value, whatever the order of its dictionaries."""
    return digest(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def digest_file(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        size = min(os.fstat(file.fileno()).st_size + 1, _FILE_STEP)
        state, buffer = xxhash.xxh3_128(), memoryview(bytearray(size))
        while count := file.readinto(buffer):
            state.update(buffer[:count])
    return state.hexdigest()


def digest_pixels(frames: NDArray[Any]) -> str:
    """The digest of a (frames, height, width, channels) array, whatever its layout in memory."""
    state = xxhash.xxh3_128(f"{frames.dtype.str}{frames.shape}".encode())
    for frame in frames:
        for top in range(0, len(frame), _ROWS_PER_STEP):
            state.update(np.ascontiguousarray(frame[top : top + _ROWS_PER_STEP]).data)
    return state.hexdigest()


@dataclass(frozen=True)
class Key:
    """Everything a result depends on.

    The parts are kept in the index so that two keys can be compared. Free text must therefore be
    passed as its digest.
    """

    kind: str
    parts: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return digest_json([self.kind, dict(self.parts)])


def differing_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
