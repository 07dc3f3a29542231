"""The last prompts, node by node: what happened to each, and why. Kept across restarts."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from .keys import digest_json
from .reasons import Reason
from .store import Store

KEPT = 10
# Each outcome of a node, and the coarser `state` that it counts as.
STATES = {
    "restored": "restored",
    "storing": "stored",
    "stored": "stored",
    "invalidated": "invalidated",
    "failed": "failed",
    "running": "ran",
    "ran": "ran",
    "stopped": "ran",
    "held": "held",
    "shared": "held",
    "spared": "skipped",
    "unreached": "skipped",
    "skipped": "skipped",
}

Run = dict[str, Any]  # docs/routes.md describes the fields


class Runs:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._runs: list[Run] | None = None

    def recent(self) -> list[Run]:
        """Newest first."""
        with self._lock:
            if self._runs is None:
                found = filter(None, (self._recall(f"run {at}") for at in range(KEPT)))
                self._runs = sorted(found, key=lambda run: -run["number"])
            return self._runs

    def of_workflow(self, workflow: Mapping[str, str | None]) -> list[Run]:
        """Its recent runs. If other workflows have pushed them all out, its last one.

        A workflow that has just been saved or renamed has neither, but it has kept its id.
        """
        identity, id = workflow["identity"], workflow["id"]
        recent = [run for run in self.recent() if _identity(run) == identity]
        if recent or identity is None:
            return recent
        if last := self._recall(_last_run_note(identity)):
            return [last]
        return [run for run in self.recent() if id and run.get("workflow", {}).get("id") == id]

    def save(self, run: Run) -> None:
        """Add a run, or replace the one with its id."""
        with self._lock:
            known = self.recent()
            others = [other for other in known if other["id"] != run["id"]]
            same = (other["number"] for other in known if other["id"] == run["id"])
            run = {**run, "number": next(same, known[0]["number"] + 1 if known else 0)}
            runs = sorted([run, *others], key=lambda run: -run["number"])
            self._runs = kept = runs[:KEPT]
        if self._store is None:
            return
        self._store.notes.remember(f"run {run['number'] % KEPT}", run)
        for old in runs[KEPT:]:
            if (identity := _identity(old)) and identity not in map(_identity, kept):
                self._store.notes.remember(_last_run_note(identity), old)

    def forget(self) -> None:
        with self._lock:
            self._runs = []

    def _recall(self, note: str) -> Run | None:
        return None if self._store is None else self._store.notes.recall(note, touch=False)


def label(node: Mapping[str, Any]) -> Reason:
    """The short, technical name of what happened. A run stored without outcomes has states."""
    return Reason(f"label.{node.get('outcome', node['state'])}")


def node_line(node: Mapping[str, Any]) -> str:
    return f"{label(node)}: {node['reason']}"


def run_lines(run: Run) -> Iterator[str]:
    for node in run["nodes"]:
        yield f"#{node['id']} {node['class']}  {node_line(node)}"


def _identity(run: Run) -> str | None:
    identity: str | None = run.get("workflow", {}).get("identity")
    return identity


def _last_run_note(identity: str) -> str:
    return f"last run of {digest_json(identity)}"
