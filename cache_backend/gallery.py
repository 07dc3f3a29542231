"""The stored results, gathered by the run that made them."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from . import captions
from .local import index
from .store import Store

ORDERS = {"new": "id DESC", "size": "size DESC", "hits": "hits DESC", "cost": "build_seconds DESC"}
_FIELDS = ("key", "label", "size", "build_seconds", "created", "hits", "pinned", "stale")
_MOST_WORDS = 20
_HAS_THUMBNAIL = "instr(manifest, '\"thumbnail\"')"
# A blob that several entries hold is split between them, so that their sizes add up to the disk's.
_DISK_SIZE = """(SELECT total(1.0 * blobs.size / (SELECT count(*) FROM holds WHERE blob = digest))
    FROM holds JOIN blobs ON digest = blob WHERE holds.entry = id)"""
_UNFINISHED_SIZE = (
    f"SELECT total({_DISK_SIZE}) FROM entries INDEXED BY entries_by_use WHERE seal IS NULL"
)


def page(
    store: Store, *, search: str, order: str, only_pinned: bool, limit: int, offset: int
) -> dict[str, Any]:
    """A run stands where its first entry does in this order. A search must match every word."""
    words = captions.searchable(search).split()[:_MOST_WORDS]
    match = "(instr(ifnull(words, ''), ?) OR instr(lower(label), ?))"
    conditions = ["seal IS NOT NULL", *["pinned"] * only_pinned, *[match] * len(words)]
    arguments = [word for word in words for _ in range(2)]
    with store.disk.database.reading(report=True) as db:
        joined = f"entries LEFT JOIN {captions.table(db)} ON entry = id"
        matching = f"FROM {joined} WHERE {' AND '.join(conditions)}"
        total, size = index.totals(db)
        (unfinished,) = db.execute(_UNFINISHED_SIZE).fetchone()
        if words or only_pinned:
            (total,) = db.execute(f"SELECT count(*) {matching}", arguments).fetchone()
        found: dict[tuple[str, str], None] = {}
        rows = db.execute(f"SELECT run, key {matching} ORDER BY {ORDERS[order]}", arguments)
        for run, key in rows:
            found["run" if run else "key", run or key] = None
            if len(found) > offset + limit:
                break
        rows.close()
        shown = list(found)[offset : offset + limit]
        runs = [_run(id, _entries(db, joined, column, id)) for column, id in shown]
    more = len(found) > offset + limit
    sizes = {"bytes": size - round(unfinished), "unfinished_bytes": round(unfinished)}
    return {"runs": list(filter(None, runs)), "more": more, "total": total, **sizes}


def last_picture(store: Store, keys: Sequence[str]) -> str | None:
    """The last of these keys whose entry has a thumbnail."""
    select = f"SELECT 1 FROM entries WHERE key = ? AND seal IS NOT NULL AND {_HAS_THUMBNAIL}"
    with store.disk.database.reading(report=True) as db:
        return next((key for key in reversed(keys) if db.execute(select, (key,)).fetchone()), None)


def _entries(db: Connection, joined: str, column: str, id: str) -> list[dict[str, Any]]:
    fields = f"{', '.join(_FIELDS)}, facts, parts, {_HAS_THUMBNAIL}, {_DISK_SIZE}"
    select = f"SELECT {fields} FROM {joined} WHERE {column} = ? AND seal NOTNULL ORDER BY id DESC"
    entries = []
    for *values, facts, parts, thumbnail, disk_size in db.execute(select, (id,)).fetchall():
        entry = dict(zip(_FIELDS, values, strict=True)) | json.loads(facts or "{}")
        entry |= {"thumbnail": bool(thumbnail), "disk_size": round(disk_size)}
        entry |= {"pinned": bool(entry["pinned"]), "stale": bool(entry["stale"])}
        # The command's upscales have no caption, but their key says how large they are.
        sides = json.loads(parts).get("size", "").split("x")
        if not entry.get("pixels") and all(map(str.isdigit, sides)):
            entry["pixels"] = list(map(int, sides))
        entries.append(entry)
    return entries


def _run(id: str, entries: list[dict[str, Any]]) -> dict[str, Any] | None:
    """None if another process has just removed it."""
    if not entries:
        return None
    cover = next((entry for entry in entries if entry["thumbnail"]), entries[0])
    return {
        "id": id,
        "entries": entries,
        "picture": cover["key"] if cover["thumbnail"] else None,
        **{name: cover.get(name) for name in ("workflow", "created", "pixels", "seed")},
        "disk_size": sum(entry["disk_size"] for entry in entries),
        "pinned": any(entry["pinned"] for entry in entries),
    }
