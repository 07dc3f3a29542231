"""`encore stats`, `list` and `explain`."""

import argparse
import time
from typing import Any

from ..cache_backend import reports, runs
from ..cache_backend.units import format_seconds, format_size
from .console import answer, complain
from .home import open_store


def stats(args: argparse.Namespace) -> None:
    with open_store(args) as store:
        report = reports.stats(store)
    answer(args, report, reports.stats_text(report))


def list_entries(args: argparse.Namespace) -> None:
    with open_store(args) as store:
        found = reports.entries(store, search=args.search, order=args.sort, limit=args.limit)
        total = reports.stats(store)["entries"]
    row = "{:<12} {:>10} {:>9} {:>5}  {:<16}  {}".format
    lines = [row("KEY", "SIZE", "COST", "HITS", "LAST USED", "LABEL")] if found else []
    for entry in found:
        size, cost = format_size(entry["size"]), format_seconds(entry["build_seconds"])
        lines.append(
            row(entry["key"][:12], size, cost, entry["hits"], _when(entry["used"]), _title(entry))
        )
    lines.append(f"{len(found)} of {total} entries in {store.settings.cache_dir}")
    answer(args, found, "\n".join(lines))


def explain(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        recent = [] if args.entry else runs.Runs(store).recent()
        entry = None if recent else reports.explain(store, args.entry)
    if recent:
        title = f"The last prompt, on {_when(recent[0]['started'])}:"
        answer(args, {"runs": recent}, "\n".join([title, *runs.run_lines(recent[0])]))
        return 0
    if entry is None:
        complain(f"No entry in {store.settings.cache_dir} matches {args.entry!r}.")
        return 1
    lines = [
        f"{entry['key']}  {_title(entry)}",
        f"{format_size(entry['size'])}, built in {format_seconds(entry['build_seconds'])} "
        f"on {_when(entry['created'])}, {entry['hits']} hits",
        *([f"INVALIDATE: {entry['stale']}"] if entry["stale"] else []),
        "Its key is made of:",
        *(f"  {name}: {part}" for name, part in entry["parts"].items()),
    ]
    if entry["nearest"]:
        lines.append(f"It differs from the nearest earlier entry, {entry['nearest'][:12]}, in:")
        lines += [f"  {name}: {old} → {new}" for name, (old, new) in entry["differs"].items()]
    answer(args, entry, "\n".join(lines))
    return 0


def _title(entry: dict[str, Any]) -> str:
    marks = "".join(f" [{mark}]" for mark in ("stale", "pinned") if entry[mark])
    return f"{entry['label']}{marks}"


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
