"""The record of the prompt that is running, on its way to the list of runs and to the page."""

import threading
import time
from concurrent.futures import Future
from typing import Any

from comfy_execution.utils import get_executing_context
from server import PromptServer

from ...cache_backend.keys import digest_json
from ...cache_backend.runs import Run
from .. import internals, runtime
from . import inspector
from .rows import Row, describe

_current: "Record | None" = None


def record_of(prompt_id: str) -> "Record":
    global _current
    if _current is None or _current.id != prompt_id:
        _current = Record(prompt_id)
        if (store := runtime.store()) is not None:
            store.memory.enter_prompt(prompt_id)
    return _current


def inspect(node: str) -> str:
    """The report for an inspector that is running now."""
    record = record_of(get_executing_context().prompt_id)
    if runtime.provider is None:
        record.publish()
    return inspector.reports(record.graph, record.describe()).get(node, "")


class Record:
    def __init__(self, id: str) -> None:
        self.id = id
        self.graph, self.outputs = internals.running_request(id)
        self.writes: list[Future[Any]] = []
        self._client = internals.running_client()
        self._earlier = runtime.runs().recent()
        self._started = time.time()
        self._rows: dict[str, Row] = {}
        self._publishing = threading.Lock()

    def row(self, id: str) -> Row:
        if id not in self._rows:
            self._rows[id] = Row(id, self.graph[id]["class_type"] if id in self.graph else "")
        return self._rows[id]

    def describe(self) -> Run:
        rows = [row for row in list(self._rows.values()) if row.name]
        client, nodes = digest_json(self._client), describe(rows, self._earlier)
        for node in nodes:  # only a real pack can be trusted: API nodes, for one, cannot
            if node["pack"] and not internals.is_pack(node["pack"]):
                node["pack"] = None
        return {"id": self.id, "started": self._started, "client": client, "nodes": nodes}

    def publish(self) -> None:
        """Now, and again as each write ends."""
        for write in self.writes:
            if not write.done():
                write.add_done_callback(lambda _: self._publish())
        self._publish()

    def _publish(self) -> None:
        with self._publishing:
            run = self.describe()
            runtime.runs().save(run)
            restored = {
                n["id"]: n["saved_seconds"] for n in run["nodes"] if n["state"] == "restored"
            }
            ran = [n["id"] for n in run["nodes"] if n["state"] not in ("held", "restored")]
            news = {
                "restored": restored,
                "others": ran,
                "reports": inspector.reports(self.graph, run),
            }
            if self._client is not None:
                PromptServer.instance.send_sync("encore.nodes", news, self._client)
            runtime.announce_change()
