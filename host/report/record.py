"""The record of the prompt that is running, on its way to the list of runs and to the page."""

import threading
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from comfy_execution.progress import get_progress_state
from server import PromptServer

from ...cache_backend import captions
from ...cache_backend.keys import digest_json
from ...cache_backend.runs import Run
from . import description, inspector
from .changes import Node
from .rows import Row
from .workflow import Prompt, unmark_reruns

if TYPE_CHECKING:
    from ..runtime import Runtime

_WITH_A_BADGE = ("restored", "spared", "failed")


class Record:
    def __init__(self, id: str, runtime: "Runtime") -> None:
        self.id = id
        self._runtime = runtime
        self._prompt = prompt = _running_prompt(id)
        self.graph, self.outputs = prompt.graph, prompt.outputs
        self.is_from_page = prompt.is_from_page
        self.rerun = prompt.reruns()
        self.writes: list[Future[Any]] = []
        self._client = prompt.extra_data.get("client_id")
        self._heading = {"id": id, "started": time.time(), "workflow": prompt.workflow()}
        self._earlier = runtime.runs.of_workflow(prompt.workflow())
        self._rows: dict[str, Row] = {}
        self._was_persisting = runtime.store is not None and runtime.store.settings.persist
        self._is_marked = bool(self.rerun)
        self._is_published = False
        self._publishing = threading.RLock()
        self._tell_page([])  # what the last run left on the nodes is no longer true

    def row(self, id: str) -> Row:
        if id not in self._rows:
            name = self._prompt.class_of(id)
            row = Row(id, name, self._node_starts, self.show_progress, self._write_ended)
            self._rows.setdefault(id, row)
        return self._rows[id]

    def title(self, id: str) -> str:
        """How a reason names a node."""
        return f"{self._prompt.title(id)} #{id}".lstrip()

    def describe(self) -> Run:
        rows = {id: self.row(id) for id in list(self.graph)}
        nodes = description.describe(self._prompt, rows, self._earlier)
        if not self._is_followed:
            nodes = [{**node, "unseen": node["outcome"] == "skipped"} for node in nodes]
        return {**self._heading, "client": digest_json(self._client), "nodes": nodes}

    def inspect(self, id: str) -> str:
        """The report for an inspector that is running now."""
        self.publish_if_unfollowed()
        source, obstacle = inspector.source(self._prompt, id), self._runtime.obstacle
        if source is not None and obstacle is None:
            self.row(source).hold()  # its value is here, so if it has not run it was held
        node = next((node for node in self.describe()["nodes"] if node["id"] == source), None)
        return inspector.report(node, obstacle)

    def show_progress(self) -> None:
        """Bring the nodes on the page up to date, while the prompt is still running."""
        if self.is_from_page:
            with self._publishing:
                self._tell_page(self.describe()["nodes"])

    def publish_if_unfollowed(self) -> None:
        """Where Encore does not follow the executor, nothing announces the end of the prompt."""
        if self._runtime.obstacle is not None:
            self.publish()

    def publish(self) -> None:
        """Call this when the prompt has ended. It happens again when the last write has."""
        with self._publishing:
            self._is_published = True
            for row in list(self._rows.values()):
                if row.outcome == "running" and row.progress is None:  # an upscale tells its end
                    row.outcome = "ran"
            for id in self.outputs if self._is_followed else ():
                self.row(id).hold()  # an output is always needed, so it ran unless it was held
            run = self.describe()
            self._runtime.runs.save(run)
            self._tell_page(run["nodes"])
            self._add_captions(run)
            self._runtime.announce_change()

    @property
    def _is_followed(self) -> bool:
        """If not, nothing says why a node did not run."""
        return self._was_persisting and self._runtime.obstacle is None

    def _node_starts(self) -> None:
        """The host has made its keys by now, and what it saves must not ask for a rerun again."""
        if self._is_marked:
            self._is_marked = False
            unmark_reruns(self.graph)  # the copy that goes into the history
            unmark_reruns(get_progress_state().dynprompt.get_original_prompt())  # and into images

    def _write_ended(self, row: Row) -> None:
        store = self._runtime.store
        is_stored = row.outcome in ("stored", "invalidated")
        if is_stored and store and row.key and (manifest := store.peek(row.key)):
            # A later hit shows the store's figures, so this run shows the same ones.
            row.size, row.build_seconds = manifest.size, manifest.build_seconds
        with self._publishing:
            is_last = all(other.outcome != "storing" for other in list(self._rows.values()))
            if self._is_published and is_last:
                self.publish()

    def _add_captions(self, run: Run) -> None:
        store, found = self._runtime.store, list(description.captions(run))
        if store is None or store.settings.read_only or not found:
            return

        def add() -> None:
            captions.add(store, found)
            self._runtime.announce_change()

        store.later(add)

    def _tell_page(self, nodes: list[Node]) -> None:
        if self._client is None:
            return
        inspected = inspector.sources(self._prompt)
        shown = [node for node in nodes if _shows(node) or node["id"] in inspected.values()]
        news = {
            **self._heading,
            "nodes": [{name: node[name] for name in node if name != "inputs"} for node in shown],
            "inspected": inspected,
            "over": self._is_published,
            "unknown": inspector.unknown(self._runtime.obstacle).to_json(),
        }
        PromptServer.instance.send_sync("encore.nodes", news, self._client)


def _running_prompt(id: str) -> Prompt:
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    return next((Prompt(*item[2:5]) for item in running if item[1] == id), Prompt())


def _shows(node: Node) -> bool:
    """Whether the page has anything to put on this node."""
    is_sampler = any(clause["code"].startswith("sampler.") for clause in node["details"])
    return node["outcome"] in _WITH_A_BADGE or node["class"].startswith("Encore") or is_sampler
