"""The store's report, with what only the running host knows."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from ...cache_backend import reports
from ...cache_backend.entries import StoreError
from ...cache_backend.local.database import FAILURES
from ...cache_backend.store import Store
from ...cache_backend.tally import COUNTERS
from .. import runtime


def open_store() -> Store:
    if (store := runtime.store()) is None:
        raise StoreError(runtime.obstacle)
    return store


def stats() -> dict[str, Any]:
    store = open_store()
    memory = store.memory
    return {
        **reports.stats(store),
        "persist": runtime.obstacle is None and store.settings.persist,
        "obstacle": runtime.obstacle,
        "host_cache": memory.policy.mode,
        "ram_headroom": memory.policy.headroom,
        "ram_free": psutil.virtual_memory().available,
        "memory_bytes": memory.hot_bytes + memory.pending_bytes,
        "memory_size": memory.capacity,
        "command": subprocess.list2cmdline([sys.executable, str(Path(__file__).parents[2])]),
    }


def text_and_json() -> tuple[str, str]:
    """For the stats node, which counts the writes that are under way, and never fails the job."""
    try:
        open_store().flush()
        report = stats()
    except FAILURES as error:
        return f"The store cannot be used: {error}.", json.dumps({"error": str(error)})
    return reports.stats_text(report), json.dumps(report)


def prometheus_text() -> str:
    report, lines = stats(), []
    gauges = ("entries", "bytes", "memory_bytes", "saved_seconds")  # a slow hit saves less than 0
    for name in dict.fromkeys((*gauges, *COUNTERS)):
        metric, kind = (name, "gauge") if name in gauges else (f"{name}_total", "counter")
        lines += [f"# TYPE encore_{metric} {kind}", f"encore_{metric} {report[name]}"]
    return "\n".join(lines) + "\n"
