"""The index's format, as the steps that build it. docs/store-format.md describes the result.

Step N turns format N-1 into format N. A released step is never edited: append another.
"""

import sqlite3

_FORMAT_1 = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        label TEXT NOT NULL,
        parts TEXT NOT NULL,
        size INTEGER NOT NULL DEFAULT 0,
        build_seconds REAL NOT NULL DEFAULT 0,
        created REAL NOT NULL,
        used REAL NOT NULL,
        hits INTEGER NOT NULL DEFAULT 0,
        pinned INTEGER NOT NULL DEFAULT 0,
        stale TEXT,
        seal TEXT,
        manifest TEXT,
        rank INTEGER AS (CASE
            WHEN pinned THEN 3
            WHEN stale IS NOT NULL THEN 0
            WHEN hits = 0 AND size >= 1000000 THEN 1
            ELSE 2 END))""",
    "CREATE INDEX entries_by_rank ON entries (rank, used)",
    # This index covers every column that a list searches or sorts by, so no entry has to be read.
    "CREATE INDEX entries_by_use ON entries (used, size, hits, build_seconds, label, seal)",
    "CREATE TABLE blobs (digest TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE holds (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        blob TEXT NOT NULL REFERENCES blobs ON DELETE CASCADE,
        PRIMARY KEY (entry, blob)) WITHOUT ROWID""",
    "CREATE INDEX holds_by_blob ON holds (blob)",
    """CREATE TABLE tiles (
        key TEXT PRIMARY KEY,
        blob TEXT NOT NULL REFERENCES blobs ON DELETE CASCADE,
        build_seconds REAL NOT NULL,
        seal TEXT NOT NULL) WITHOUT ROWID""",
    "CREATE INDEX tiles_by_blob ON tiles (blob)",
    """CREATE TABLE sources (
        role TEXT NOT NULL,
        name TEXT NOT NULL,
        digest TEXT NOT NULL,
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        PRIMARY KEY (role, name, digest, entry)) WITHOUT ROWID""",
    "CREATE INDEX sources_by_entry ON sources (entry)",
    """CREATE TABLE notes (
        key TEXT PRIMARY KEY, value TEXT NOT NULL, seal TEXT NOT NULL, used REAL NOT NULL)""",
    "CREATE INDEX notes_by_use ON notes (used)",
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID",
    # Running totals, so that neither a report nor a write has to scan a table.
    "CREATE TABLE totals (entries INTEGER NOT NULL, bytes INTEGER NOT NULL)",
    "INSERT INTO totals VALUES (0, 0)",
    """CREATE TRIGGER blob_added AFTER INSERT ON blobs
        BEGIN UPDATE totals SET bytes = bytes + new.size; END""",
    """CREATE TRIGGER blob_removed AFTER DELETE ON blobs
        BEGIN UPDATE totals SET bytes = bytes - old.size; END""",
    """CREATE TRIGGER entry_changed AFTER UPDATE OF seal ON entries BEGIN UPDATE totals
        SET entries = entries + (new.seal IS NOT NULL) - (old.seal IS NOT NULL); END""",
    """CREATE TRIGGER entry_removed AFTER DELETE ON entries WHEN old.seal IS NOT NULL
        BEGIN UPDATE totals SET entries = entries - 1; END""",
)

STEPS: tuple[tuple[str, ...], ...] = (_FORMAT_1,)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Bring the index up to date. The caller's transaction makes it all or nothing."""
    for version in range(version_of(db), len(STEPS)):
        for statement in STEPS[version]:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {version + 1}")
