"""Keeping the journal equal to the host's queue."""

import dataclasses
import itertools
import json
import time
import uuid
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from ....cache_backend.journal import Journal, State
from . import inputs
from .job import Item, Job, content_of, needed_nodes, title_of, workflow_of
from .writer import JournalWriter

_START_SECONDS = 0.1
_EXIT_SECONDS = 0.2

# Who made the request that is being served. The host's queue does not know.
current_user = ContextVar("encore_user", default="default")

Key = tuple[float, str]  # an item's number and prompt id


class Recorder:
    def __init__(self, journal: Journal, writer: JournalWriter, is_on: Callable[[], bool]) -> None:
        self._journal = journal
        self._writer = writer
        self._is_on = is_on
        self._inputs = inputs.Inputs()
        self._started = time.time()
        self._numbers = itertools.count(uuid.uuid4().int >> 1)  # no other process has these
        self._names: dict[Key, str] = {}
        self._unwritten: dict[Key, Any] = {}
        self._running: set[Key] = set()
        self._resumed: dict[Key, Job] = {}

    def expect(self, key: Key, earlier: Job) -> None:
        """This item is about to be queued for an unfinished job, and takes over its file."""
        self._resumed[key] = earlier

    def queue_changed(self, server: Any) -> None:
        """The host calls this after each change, and holds the queue's mutex."""
        queue = server.prompt_queue
        running, waiting = queue.get_current_queue_volatile() if self._is_on() else ([], [])
        if not server.loop.is_running():
            self._drop_only_successes(queue.history)
            return
        now_running = {item[:2] for item in running}
        if now_running == self._running and self._add_if_only_change(waiting):
            return
        items = {item[:2]: item for item in (*running, *waiting)}
        for key in self._names.keys() - items.keys():
            self._unwritten.pop(key, None)
            self._writer.remove(self._names.pop(key))
        for key in items.keys() - self._names.keys():
            self._add(items[key])
        started, self._running = now_running - self._running, now_running
        for key in started:
            if key in self._unwritten:  # running changes the item, but not the host's copy of it
                self._unwritten[key] = items[key]
            self._set_state(key, "running")

    def job_starts(self) -> None:
        """A job may crash the process at once, so the journal should know of it first."""
        if self._running:
            self._writer.wait_unless_behind(_START_SECONDS)

    def process_exits(self) -> None:
        """An orderly exit is not a crash, and is not held against the running job."""
        for key in self._running:
            self._set_state(key, "stopped")
        self._writer.wait(_EXIT_SECONDS)

    def _add_if_only_change(self, waiting: Sequence[Any]) -> bool:
        """A push leaves the new item between the heap's end and its root. That spares a search."""
        if len(waiting) + len(self._running) == len(self._names) + 1:
            place = len(waiting)
            while place:
                if waiting[place - 1][:2] not in self._names:
                    self._add(waiting[place - 1])
                    return True
                place //= 2
        return False

    def _drop_only_successes(self, history: dict[str, Any]) -> None:
        """After Ctrl+C the host's worker goes on for a moment, and jobs fail for that alone."""
        for key in self._running & self._names.keys():
            if (history.get(key[1], {}).get("status") or {}).get("completed"):
                self._writer.remove(self._names.pop(key))

    def _set_state(self, key: Key, state: State) -> None:
        if (name := self._names.get(key)) is not None:
            self._writer.add(lambda: self._journal.set_state(name, state))

    def _add(self, queued: Any) -> None:
        key = queued[:2]
        earlier = self._resumed.pop(key, None)
        name = self._names[key] = earlier.name if earlier else f"{next(self._numbers):032x}"
        self._unwritten[key] = queued
        self._writer.add(partial(self._write, key, name, earlier, current_user.get(), time.time()))

    def _write(self, key: Key, name: str, earlier: Job | None, user: str, queued: float) -> None:
        """This runs on the writer's thread. A job that has ended by then is never written."""
        if (found := self._unwritten.pop(key, None)) is None:
            return
        item = Item(*found[:5])
        content = json.dumps(content_of(item), separators=(",", ":"), check_circular=False)
        order = self._started, item.number
        if earlier is not None:
            job = dataclasses.replace(earlier, order=order)
        else:
            files = self._inputs.describe(inputs.names_in(needed_nodes(item.prompt, item.outputs)))
            job = Job(name, item.id, user, order, queued, *_identify(item), files=files)
        self._journal.write(name, json.dumps(vars(job)), content, replace=earlier is not None)
        if earlier is not None:
            self._journal.set_state(name, "waiting")


def _identify(item: Item) -> tuple[str | None, str | None]:
    workflow_id = workflow_of(item.extra_data).get("id")
    return workflow_id if isinstance(workflow_id, str) else None, title_of(item)
