"""What is in the store, as plain data and as text."""

import json
import math
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from . import index
from .journal import COUNTERS
from .keys import differing_parts
from .store import Store
from .units import format_seconds, format_size

ORDERS = {
    "used": "used DESC",
    "created": "id DESC",
    "size": "size DESC",
    "hits": "hits DESC",
    "cost": "build_seconds DESC",
}
_FIELDS = (
    *("key", "kind", "label", "size", "build_seconds", "created", "used", "hits", "pinned"),
    *("stale", "parts"),
)
_NEIGHBOURS = 200


def stats(store: Store) -> dict[str, Any]:
    with store.disk.database.reading(report=True) as db:
        entries, size = index.totals(db)
        saved = dict(db.execute("SELECT name, value FROM counters"))
    unsaved, limit = store.disk.journal.counts(), store.settings.max_size
    return {
        "folder": str(store.settings.cache_dir),
        "entries": entries,
        "bytes": size,
        "max_size": None if limit == math.inf else limit,
        **{name: saved.get(name, 0) + unsaved.get(name, 0) for name in COUNTERS},
    }


def stats_text(report: Mapping[str, Any]) -> str:
    rate = f" ({report['validated_hits'] / report['lookups']:.0%})" if report["lookups"] else ""
    limit = format_size(report["max_size"] or math.inf)
    rows = {
        "Folder": "{folder}",
        "Time saved": format_seconds(report["saved_seconds"]),
        "Stored": f"{{entries}} entries, {format_size(report['bytes'])} of {limit}",
        "Lookups": f"{{lookups}}: {{validated_hits}} validated hits{rate}, {{misses}} misses",
        "Found": "{index_hits} in the index, {file_hits} on disk, {validated_hits} validated",
        "Tiles": "{tiles_computed} computed, {tiles_reused} reused",
        "Writes": "{writes} stored, {write_failures} failed, {evicted} evicted",
        "Rebuilt": "{stale_rebuilds} stale, {corrupted} corrupted",
        "Audit": "{wrong_results} wrong results in {audited} audited",
    }
    return "\n".join(f"{title:<11} {text.format_map(report)}" for title, text in rows.items())


def entries(
    store: Store, *, search: str = "", order: str = "used", limit: int = 50, offset: int = 0
) -> list[dict[str, Any]]:
    with store.disk.database.reading(report=True) as db:
        return _select(
            db,
            f"instr(lower(label), lower(?)) ORDER BY {ORDERS[order]} LIMIT ? OFFSET ?",
            (search, limit, offset),
        )


def explain(store: Store, subject: str) -> dict[str, Any] | None:
    """The newest entry with this key prefix or label, and how the nearest earlier one differs."""
    with store.disk.database.reading(report=True) as db:
        found = _select(db, "key BETWEEN ? AND ? || 'g' LIMIT 1", [subject.lower()] * 2)
        found = found or _select(db, "instr(label, ?) ORDER BY used DESC LIMIT 1", (subject,))
        if not found:
            return None
        entry = found[0]
        earlier = _select(
            db,
            "id < (SELECT id FROM entries WHERE key = ?) AND kind = ? ORDER BY id DESC LIMIT ?",
            (entry["key"], entry["kind"], _NEIGHBOURS),
        )
    distances = [(differing_parts(other["parts"], entry["parts"]), other) for other in earlier]
    names, nearest = min(distances, key=lambda pair: len(pair[0]), default=([], {}))
    differs = {name: [nearest["parts"].get(name), entry["parts"].get(name)] for name in names}
    return {**entry, "nearest": nearest.get("key"), "differs": differs}


def _select(db: Connection, clause: str, arguments: Sequence[object]) -> list[dict[str, Any]]:
    rows = db.execute(
        f"SELECT {', '.join(_FIELDS)} FROM entries WHERE seal IS NOT NULL AND {clause}", arguments
    )
    found = [dict(zip(_FIELDS, row, strict=True)) for row in rows]
    return [{**e, "parts": json.loads(e["parts"]), "pinned": bool(e["pinned"])} for e in found]
