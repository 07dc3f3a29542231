"""What a person would know a stored result by: its run, workflow, node, seed and size in pixels.

The table is made at its first use, and nothing else depends on it. So the store's format is the
same with and without it. A caption is deleted with its entry, and never holds a prompt's text.
"""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from .local.database import FAILURES
from .store import Store

_TABLE = (
    """CREATE TABLE IF NOT EXISTS captions (
        entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
        run TEXT NOT NULL,
        words TEXT NOT NULL,
        facts TEXT NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS captions_by_run ON captions (run)",
)
_NO_CAPTIONS = "(SELECT 0 AS entry, '' AS run, '' AS words, '' AS facts WHERE 0)"


@dataclass(frozen=True)
class Caption:
    key: str
    run: str
    words: Sequence[str]  # what a search finds it by
    facts: Mapping[str, Any]


def add(store: Store, captions: Sequence[Caption]) -> None:
    """An entry keeps the caption of the run that made it. Call this on the store's own thread."""
    rows = [
        (c.run, searchable("\n".join(c.words)), json.dumps(dict(c.facts)), c.key) for c in captions
    ]
    with contextlib.suppress(*FAILURES), store.disk.changing() as (db, _):
        for statement in _TABLE:
            db.execute(statement)
        db.executemany(
            "INSERT OR IGNORE INTO captions SELECT id, ?, ?, ? FROM entries WHERE key = ?", rows
        )


def table(db: Connection) -> str:
    """What to select captions from."""
    exists = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'captions'").fetchone()
    return "captions" if exists else _NO_CAPTIONS


def searchable(text: str) -> str:
    """SQLite ignores the case of ASCII letters only, and refuses half of a surrogate pair."""
    return text.casefold().encode(errors="replace").decode()
