"""The last prompts, node by node: what happened to each, and why. Kept across restarts."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from .store import Store

KEPT = 10
STATES = {
    "restored": "HIT → READ",
    "stored": "MISS → WRITE",
    "invalidated": "INVALIDATE",
    "failed": "WRITE_FAILED",
    "ran": "RAN",
    "held": "HELD",
    "skipped": "NOT NEEDED",
}

Run = dict[str, Any]  # docs/routes.md describes the fields


class Runs:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._runs: list[Run] | None = None

    def recent(self) -> list[Run]:
        """Newest first."""
        with self._lock:
            if self._runs is None:
                store, places = self._store, range(KEPT)
                found = (
                    [store.notes.recall(f"run {at}", touch=False) for at in places] if store else []
                )
                self._runs = sorted(filter(None, found), key=lambda run: -run["number"])
            return self._runs

    def save(self, run: Run) -> None:
        """Add a run, or replace the one with its id."""
        known = self.recent()
        others = [other for other in known if other["id"] != run["id"]]
        same = (other["number"] for other in known if other["id"] == run["id"])
        run = {**run, "number": next(same, known[0]["number"] + 1 if known else 0)}
        with self._lock:
            self._runs = sorted([run, *others], key=lambda run: -run["number"])[:KEPT]
        if self._store is not None:
            self._store.notes.remember(f"run {run['number'] % KEPT}", run)

    def forget(self) -> None:
        with self._lock:
            self._runs = []


def node_line(node: Mapping[str, Any]) -> str:
    return f"{STATES[node['state']]}: {node['reason']}"


def run_lines(run: Run) -> Iterator[str]:
    for node in run["nodes"]:
        yield f"#{node['id']} {node['class']}  {node_line(node)}"
