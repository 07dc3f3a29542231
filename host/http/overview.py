"""The store's report, with what only the running host knows."""

import contextlib
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from ...cache_backend import reports
from ...cache_backend.entries import StoreError
from ...cache_backend.local.database import FAILURES
from ...cache_backend.reasons import Reason
from ...cache_backend.store import Store
from ...cache_backend.tally import COUNTERS
from ..device import triton_would_help
from ..runtime import Runtime


def stats(runtime: Runtime) -> dict[str, Any]:
    store = runtime.require_store()
    memory = store.memory
    return {
        **reports.stats(store),
        "persist": runtime.obstacle is None and store.settings.persist,
        "obstacle": runtime.obstacle and str(runtime.obstacle),
        "obstacle_reason": runtime.obstacle and runtime.obstacle.to_json(),
        "free_space": _free_space(store),
        "min_free": store.settings.min_free,
        "triton_would_help": triton_would_help(),
        "host_cache": memory.policy.mode,
        "ram_headroom": memory.policy.headroom,
        "ram_free": psutil.virtual_memory().available,
        "memory_bytes": memory.hot_bytes + memory.pending_bytes,
        "memory_size": memory.capacity,
        "command": subprocess.list2cmdline([sys.executable, str(Path(__file__).parents[2])]),
    }


def unusable(error: BaseException) -> Reason:
    cause = error.reason if isinstance(error, StoreError) else str(error)
    return Reason("refusal.unusable", cause=cause)


def _free_space(store: Store) -> float | None:
    with contextlib.suppress(OSError):
        free = store.machine.free_space(store.settings.cache_dir)
        return free if math.isfinite(free) else None
    return None


def text_and_json(runtime: Runtime) -> tuple[str, str]:
    """For the stats node, which counts the writes that are under way, and never fails the job."""
    try:
        store = runtime.require_store()
        store.flush()
        report = store.ask(lambda: stats(runtime))
    except FAILURES as error:
        return str(unusable(error)), json.dumps({"error": str(error)})
    return reports.stats_text(report), json.dumps(report)


def prometheus_text(runtime: Runtime) -> str:
    report, lines = stats(runtime), []
    gauges = ("entries", "bytes", "memory_bytes", "saved_seconds")
    for name in dict.fromkeys((*gauges, *COUNTERS)):
        metric, kind = (name, "gauge") if name in gauges else (f"{name}_total", "counter")
        lines += [f"# TYPE encore_{metric} {kind}", f"encore_{metric} {report[name]}"]
    return "\n".join(lines) + "\n"
