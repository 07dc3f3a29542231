"""The store's report, with what only the running host knows."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from ...cache_backend import reports
from ...cache_backend.local.database import FAILURES
from ...cache_backend.tally import COUNTERS
from ..runtime import Runtime


def stats(runtime: Runtime) -> dict[str, Any]:
    store = runtime.require_store()
    memory = store.memory
    return {
        **reports.stats(store),
        "persist": runtime.obstacle is None and store.settings.persist,
        "obstacle": runtime.obstacle and str(runtime.obstacle),
        "host_cache": memory.policy.mode,
        "ram_headroom": memory.policy.headroom,
        "ram_free": psutil.virtual_memory().available,
        "memory_bytes": memory.hot_bytes + memory.pending_bytes,
        "memory_size": memory.capacity,
        "command": subprocess.list2cmdline([sys.executable, str(Path(__file__).parents[2])]),
    }


def text_and_json(runtime: Runtime) -> tuple[str, str]:
    """For the stats node, which counts the writes that are under way, and never fails the job."""
    try:
        runtime.require_store().flush()
        report = stats(runtime)
    except FAILURES as error:
        return f"The store cannot be used: {error}.", json.dumps({"error": str(error)})
    return reports.stats_text(report), json.dumps(report)


def prometheus_text(runtime: Runtime) -> str:
    report, lines = stats(runtime), []
    gauges = ("entries", "bytes", "memory_bytes", "saved_seconds")  # a slow hit saves less than 0
    for name in dict.fromkeys((*gauges, *COUNTERS)):
        metric, kind = (name, "gauge") if name in gauges else (f"{name}_total", "counter")
        lines += [f"# TYPE encore_{metric} {kind}", f"encore_{metric} {report[name]}"]
    return "\n".join(lines) + "\n"
