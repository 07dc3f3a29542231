"""The record of the prompt that is running, on its way to the list of runs and to the page."""

import threading
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from server import PromptServer

from ...cache_backend.keys import digest_json
from ...cache_backend.runs import Run
from .. import internals
from . import inspector
from .rows import Row, describe

if TYPE_CHECKING:
    from ..runtime import Runtime


class Record:
    def __init__(self, id: str, runtime: "Runtime") -> None:
        self.id = id
        self._runtime = runtime
        self.graph, self.outputs = internals.running_request(id)
        self.writes: list[Future[Any]] = []
        self._client = internals.running_client()
        self._earlier = runtime.runs.recent()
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

    def inspect(self, node: str) -> str:
        """The report for an inspector that is running now."""
        self.publish_if_unfollowed()
        return inspector.reports(self.graph, self.describe(), self._runtime.obstacle).get(node, "")

    def publish_if_unfollowed(self) -> None:
        """Where Encore does not follow the executor, nothing announces the end of the prompt."""
        if self._runtime.obstacle is not None:
            self.publish()

    def publish(self) -> None:
        """Now, and again as each write ends."""
        for write in self.writes:
            if not write.done():
                write.add_done_callback(lambda _: self._publish())
        self._publish()

    def _publish(self) -> None:
        with self._publishing:
            run = self.describe()
            self._runtime.runs.save(run)
            restored = {
                n["id"]: n["saved_seconds"] for n in run["nodes"] if n["state"] == "restored"
            }
            ran = [n["id"] for n in run["nodes"] if n["state"] not in ("held", "restored")]
            news = {
                "restored": restored,
                "others": ran,
                "reports": inspector.reports(self.graph, run, self._runtime.obstacle),
            }
            if self._client is not None:
                PromptServer.instance.send_sync("encore.nodes", news, self._client)
            self._runtime.announce_change()
