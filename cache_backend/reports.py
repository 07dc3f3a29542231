"""What is in the store, as plain data and as text."""

import datetime
import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from .keys import differing_parts
from .local import index
from .store import Store
from .tally import COUNTERS, DAY_COUNTER
from .units import format_seconds, format_size

ORDERS = {
    "used": "used DESC",
    "size": "size DESC, id DESC",
    "hits": "hits DESC, id DESC",
    "cost": "build_seconds DESC, id DESC",
}
_FIELDS = (
    *("key", "kind", "label", "size", "build_seconds", "created", "used", "hits", "pinned"),
    *("stale", "parts"),
)
_NEIGHBOURS = 200
_MOST_WORDS = 20
_DAYS = 14


def stats(store: Store) -> dict[str, Any]:
    with store.disk.database.reading(report=True) as db:
        entries, size = index.totals(db)
        counts = store.disk.tally.totals(db)
    limit = store.settings.max_size
    today = datetime.date.fromtimestamp(store.machine.clock())
    days = [(today - datetime.timedelta(ago)).timetuple() for ago in reversed(range(_DAYS))]
    return {
        "folder": str(store.settings.cache_dir),
        "entries": entries,
        "bytes": size,
        "max_size": None if limit == math.inf else limit,
        **{name: counts.get(name, 0) for name in COUNTERS},
        "remote": None if store.remote is None else store.remote.report(),
        "saved_by_day": {
            time.strftime("%Y-%m-%d", day): counts.get(time.strftime(DAY_COUNTER, day), 0)
            for day in days
        },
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
    if report["remote"] is not None:
        failure = report["remote"]["failure"]
        rows["Remote"] = "{remote_hits} hits, {remote_writes} published, {remote_failures} failures"
        rows["Remote"] += f"; {failure}" if failure else ""
    return "\n".join(f"{title:<11} {text.format_map(report)}" for title, text in rows.items())


def entries(
    store: Store, *, search: str = "", order: str = "used", limit: int = 50, offset: int = 0
) -> list[dict[str, Any]]:
    """Those whose label has every word of the search."""
    words = ["%" + re.sub("[%_!]", r"!\g<0>", word) + "%" for word in search.split()[:_MOST_WORDS]]
    matches = " AND label LIKE ? ESCAPE '!'" * len(words)
    with store.disk.database.reading(report=True) as db:
        return _select(
            db,
            "id IN (SELECT id FROM entries INDEXED BY entries_by_use WHERE seal IS NOT NULL"
            f"{matches} ORDER BY {ORDERS[order]} LIMIT ? OFFSET ?) ORDER BY {ORDERS[order]}",
            (*words, limit, offset),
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
    fields = f"{', '.join(_FIELDS)}, instr(manifest, '\"thumbnail\"')"
    found = []
    for *values, thumbnail in db.execute(
        f"SELECT {fields} FROM entries WHERE seal IS NOT NULL AND {clause}", arguments
    ):
        entry = dict(zip(_FIELDS, values, strict=True))
        entry.update(parts=json.loads(entry["parts"]), pinned=bool(entry["pinned"]))
        found.append({**entry, "thumbnail": bool(thumbnail)})
    return found
