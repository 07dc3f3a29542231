"""Statements on the index. Those that write run inside `Database.writing`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from ..entries import Blob, Change, DamagedError, Manifest, Save, Source, Tile
from ..keys import digest


def seal(key: str, content: object) -> str:
    """The checksum of a row's key and content. SQLite has none of its own."""
    return digest(f"{key}{content}".encode())


def find_manifest(db: Connection, key: str) -> Manifest | None:
    row = db.execute("SELECT manifest, seal FROM entries WHERE key = ?", (key,)).fetchone()
    if row is None or row[1] is None:
        return None
    if row[1] != seal(key, row[0]):
        raise DamagedError(file_found=False)
    return Manifest.from_json(row[0])


def find_tile(db: Connection, key: str) -> Tile | None:
    row = db.execute(
        "SELECT digest, size, build_seconds, seal FROM tiles JOIN blobs ON digest = blob"
        " WHERE key = ?",
        (key,),
    ).fetchone()
    if row is None or row[3] != seal(key, row[0]):
        return None
    return Tile(key, Blob(row[0], row[1]), row[2])


def find_note(db: Connection, key: str) -> Any:
    row = db.execute("SELECT value, seal FROM notes WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row is not None and row[1] == seal(key, row[0]) else None


def find_changes(db: Connection, sources: Iterable[Source]) -> list[Change]:
    changes = []
    for source in sources:
        # Two ranges, because `!=` would walk every entry that was made from the current content.
        for side in "<>":
            rows = db.execute(
                f"SELECT digest FROM sources WHERE role = ? AND name = ? AND digest {side} ?"
                " LIMIT 1",
                (source.role, source.name, source.digest),
            )
            changes += [Change(source, old) for (old,) in rows]
    return changes


def has_blob(db: Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM blobs WHERE digest = ?", (name,)).fetchone() is not None


def entry_id(db: Connection, key: str) -> int | None:
    row = db.execute("SELECT id FROM entries WHERE key = ?", (key,)).fetchone()
    return None if row is None else int(row[0])


def totals(db: Connection) -> tuple[int, int]:
    """The number of whole entries, and the bytes of all blobs."""
    entries, size = db.execute("SELECT entries, bytes FROM totals").fetchone()
    return entries, size


def add(db: Connection, save: Save, now: float) -> int:
    """Record a save's entry, blobs and tiles, and return the entry's id."""
    key = save.subject.key
    entry = entry_id(db, key.digest)
    if entry is None:
        cursor = db.execute(
            "INSERT INTO entries (key, kind, label, parts, created, used) VALUES (?,?,?,?,?,?)",
            (key.digest, key.kind, save.subject.label, json.dumps(dict(key.parts)), now, now),
        )
        entry = cursor.lastrowid
        assert entry is not None
    blobs = list(save.data if save.manifest is None else set(save.manifest.blobs))
    db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)
    db.executemany(
        "INSERT OR IGNORE INTO holds VALUES (?, ?)", [(entry, blob.digest) for blob in blobs]
    )
    for tile in save.tiles:
        db.execute(
            "INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?)",
            (tile.key, tile.blob.digest, tile.build_seconds, seal(tile.key, tile.blob.digest)),
        )
    if save.manifest is None:
        db.execute("UPDATE entries SET used = ? WHERE id = ?", (now, entry))
    else:
        text = save.manifest.to_json()
        db.execute(
            "UPDATE entries SET manifest = ?, seal = ?, size = ?, build_seconds = ?, used = ?,"
            " stale = NULL WHERE id = ?",
            (
                text,
                seal(key.digest, text),
                save.manifest.size,
                save.manifest.build_seconds,
                now,
                entry,
            ),
        )
    link_sources(db, entry, save.subject.sources)
    return entry


def link_sources(db: Connection, entry: int, sources: Sequence[Source]) -> None:
    """Tie an entry to its sources, and mark as stale what their earlier content left behind."""
    for change in find_changes(db, sources):
        old = (change.source.role, change.source.name, change.old_digest)
        match = "role = ? AND name = ? AND digest = ?"
        db.execute(
            f"UPDATE entries SET stale = ? WHERE id IN (SELECT entry FROM sources WHERE {match})",
            (str(change), *old),
        )
        db.execute(f"DELETE FROM sources WHERE {match}", old)
    for source in sources:
        db.execute(
            "INSERT OR IGNORE INTO sources VALUES (?, ?, ?, ?)",
            (source.role, source.name, source.digest, entry),
        )


def record_hits(
    db: Connection, key: str, hits: int, when: float, sources: Sequence[Source]
) -> None:
    if (entry := entry_id(db, key)) is not None:
        db.execute(
            "UPDATE entries SET hits = hits + ?, used = ?, stale = NULL WHERE id = ?",
            (hits, when, entry),
        )
        link_sources(db, entry, sources)


def write_note(db: Connection, key: str, value: object, now: float) -> None:
    text = json.dumps(value)
    db.execute(
        "INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", (key, text, seal(key, text), now)
    )


def add_counts(db: Connection, counts: Mapping[str, float]) -> None:
    db.executemany(
        "INSERT INTO counters VALUES (?, ?)"
        " ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
        counts.items(),
    )


def release(db: Connection, entry: int, keep: Iterable[Blob] = ()) -> list[str]:
    """Let go of an entry's blobs. Returns those that no entry holds now: delete their files."""
    held = {name for (name,) in db.execute("SELECT blob FROM holds WHERE entry = ?", (entry,))}
    freed = []
    for name in held - {blob.digest for blob in keep}:
        db.execute("DELETE FROM holds WHERE entry = ? AND blob = ?", (entry, name))
        unheld = db.execute(
            "DELETE FROM blobs WHERE digest = :name"
            " AND NOT EXISTS (SELECT 1 FROM holds WHERE blob = :name)",
            {"name": name},
        )
        if unheld.rowcount:
            freed.append(name)
    return freed


def remove(db: Connection, entry: int) -> list[str]:
    """Delete an entry. Returns the blobs that went with it: delete their files."""
    freed = release(db, entry)
    db.execute("DELETE FROM entries WHERE id = ?", (entry,))
    return freed


def remove_blob(db: Connection, name: str) -> int:
    """Forget a damaged blob, and return how many results that broke.

    A broken result that has tiles left becomes unfinished, so that its rebuild reuses them.
    """
    holders = db.execute("SELECT entry FROM holds WHERE blob = ?", (name,)).fetchall()
    db.execute("DELETE FROM blobs WHERE digest = ?", (name,))
    broken = db.executemany(
        "UPDATE entries SET manifest = NULL, seal = NULL WHERE id = ? AND seal IS NOT NULL", holders
    ).rowcount
    db.executemany(
        "DELETE FROM entries WHERE id = ? AND NOT EXISTS (SELECT 1 FROM holds WHERE entry = id)",
        holders,
    )
    return max(broken, 0)
