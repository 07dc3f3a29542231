"""Names and contents of the remote's objects. Whatever is read is checked, or counts as absent."""

import json
import re
from typing import Any

import numpy as np

from ..entries import Blob, Bytes, Manifest, Tile
from ..keys import digest_json
from ..local.index import seal

# A new format gets a new folder, so that old and new workers can share a bucket.
FOLDER = "encore-1"
KINDS = ("entries", "tiles", "notes", "blobs")
LARGEST = 4_000_000
NAME = re.compile(rf"{FOLDER}/({'|'.join(KINDS)})/[0-9a-f]{{2}}/[0-9a-f]{{32}}")


def name_of(kind: str, key: str) -> str:
    key = digest_json(key) if kind == "notes" else key
    return f"{FOLDER}/{kind}/{key[:2]}/{key}"


def pack(name: str, value: object) -> Bytes:
    text = json.dumps(value, separators=(",", ":"))
    return np.frombuffer(f"{seal(name, text)}\n{text}".encode(), np.uint8)


def unpack(name: str, data: Bytes | None) -> Any:
    check, _, text = (
        (b"" if data is None else data.tobytes()).decode(errors="replace").partition("\n")
    )
    try:
        return json.loads(text) if check == seal(name, text) else None
    except (ValueError, RecursionError):
        return None


def as_manifest(value: Any) -> Manifest | None:
    match value:
        case [list(blobs), dict(meta), seconds] if _is_time(seconds) and all(map(_is_blob, blobs)):
            return Manifest(tuple(Blob(*blob) for blob in blobs), meta, seconds)
    return None


def as_tile(key: str, value: Any) -> Tile | None:
    match value:
        case [blob, seconds] if _is_time(seconds) and _is_blob(blob):
            return Tile(key, Blob(*blob), seconds)
    return None


def _is_blob(value: object) -> bool:
    match value:
        case [str(name), int(size)]:
            return bool(re.fullmatch(r"[0-9a-f]{32}", name)) and 0 <= size < 2**40
    return False


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e7
