"""The jobs that an earlier process left: listing, resuming and discarding them."""

import asyncio
import contextlib
import dataclasses
import logging
import threading
from collections.abc import Collection, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import execution
from server import PromptServer

from ....cache_backend.journal import Journal
from ....cache_backend.reasons import Reason
from ...runtime import log
from .inputs import Inputs
from .job import (
    Graph,
    Item,
    Job,
    as_submitted,
    may_cost_money,
    needed_nodes,
    needs_account,
    outline,
)
from .recorder import Recorder

T = TypeVar("T")

TOKEN_NAMES: tuple[str, ...] = getattr(execution, "SENSITIVE_EXTRA_DATA_KEYS", ())
_MOST_CRASHES = 2
# What reading raises at a file that a power cut has torn, or that Clear has just removed.
_UNREADABLE = (OSError, ValueError, TypeError, LookupError)


@dataclass
class Left:
    job: Job
    was_running: bool
    problem: Reason | None = None  # why the last attempt did not resume it
    held: Reason | None = None  # why it was not resumed unasked


class Unfinished:
    def __init__(self, journal: Journal, recorder: Recorder) -> None:
        self._journal = journal
        self._recorder = recorder
        self._left: dict[str, Left] = {}
        self._resuming = threading.Lock()

    def load(self) -> None:
        """Open the journal. This comes before any job of this process is written to it."""
        found = []
        for name in self._journal.open():
            try:
                job, state = Job(**self._journal.summary(name)), self._journal.state(name)
            except OSError as error:  # the file stays, for the next start
                log(f"an unfinished job cannot be read now: {error}.", logging.WARNING)
                continue
            except (ValueError, TypeError):
                log("a job in the journal was damaged, and has been dropped.", logging.WARNING)
                self._journal.remove(name)
                continue
            crashes = job.crashes + (state == "running")
            found.append(Left(dataclasses.replace(job, crashes=crashes), state != "waiting"))
        # A job that was put at the front has a lower number than the one that was running.
        found.sort(key=lambda left: (left.job.order[0], not left.was_running, left.job.order[1]))
        self._left = {left.job.name: left for left in found}

    def select(self, user: str | None = None, ids: Collection[str] | None = None) -> list[Left]:
        """In the order of the queue. The command, or another host, may have cleared the journal."""
        present = self._journal.names() if self._left else set()
        return [
            left
            for name, left in list(self._left.items())
            if name in present
            and user in (None, left.job.user)
            and (ids is None or left.job.id in ids)
        ]

    def content(self, left: Left) -> Any:
        """None if it cannot be read."""
        with contextlib.suppress(*_UNREADABLE):
            return self._journal.content(left.job.name)
        return None

    def discard(self, chosen: list[Left]) -> None:
        for left in chosen:
            if self._left.pop(left.job.name, None) is not None:
                self._journal.remove(left.job.name)

    def resume(
        self, chosen: list[Left], request: Mapping[str, str], *, is_asked: bool
    ) -> dict[str, Graph]:
        """Queue those that can run as they were meant to. Call it outside the server's loop.

        Returns, for each id that was queued, the classes and titles of its nodes.
        `request` may have the `client_id` that is to see the progress, and the account's tokens.
        """
        inputs, resumed = Inputs(), {}
        tokens = {name: request[name] for name in TOKEN_NAMES if name in request}
        with self._resuming:
            for left in (left for left in chosen if left.job.name in self._left):
                job, content = left.job, self.content(left)
                left.problem = inputs.problem(job.files)
                left.problem = left.problem or _on_loop(_problem(job, content, bool(tokens)))
                left.held = None if is_asked or left.problem else _caution(job, content)
                if left.problem or left.held:
                    continue
                if self._left.pop(job.name, None) is not None:  # else it was just discarded
                    if "client_id" in request:
                        content["extra_data"]["client_id"] = request["client_id"]
                    resumed[job.id] = outline(content["prompt"])
                    _on_loop(self._queue(job, content, tokens))
        return resumed

    async def _queue(self, job: Job, content: dict[str, Any], tokens: dict[str, str]) -> None:
        """Not through POST /prompt, where other packs' handlers might roll a new seed."""
        server = PromptServer.instance
        item = Item(server.number, job.id, **content)
        server.number += 1
        self._recorder.expect((item.number, item.id), job)
        server.prompt_queue.put((*item, tokens))


def _on_loop(work: Coroutine[Any, Any, T]) -> T:
    """The host validates and numbers prompts on the server's loop, and takes no lock for it."""
    return asyncio.run_coroutine_threadsafe(work, PromptServer.instance.loop).result()


async def _problem(job: Job, content: Any, has_tokens: bool) -> Reason | None:
    if content is None:
        return Reason("resume.unreadable")
    prompt, outputs, server = content["prompt"], content["outputs"], PromptServer.instance
    try:
        server.node_replace_manager.apply_replacements(prompt)
        _, error, good, errors = await execution.validate_prompt(
            job.id, as_submitted(prompt), outputs
        )
    except Exception as failure:
        return Reason("resume.invalid", problem=str(failure))
    if error is not None and error["type"] == "missing_node_type":
        return Reason("resume.node_missing", node=error["extra_info"]["class_type"])
    # The host would drop an output that is no longer valid, and run the others.
    if set(good) != set(outputs):
        for node in errors.values():
            first = node["errors"][0]
            name = first.get("extra_info", {}).get("input_name") or first["details"]
            return Reason("resume.input_invalid", node=node["class_type"], input=name)
        return Reason("resume.output_missing")
    if not has_tokens and any(map(needs_account, needed_nodes(prompt, outputs))):
        return Reason("resume.needs_account")
    return None


def _caution(job: Job, content: dict[str, Any]) -> Reason | None:
    if job.crashes >= _MOST_CRASHES:
        return Reason("resume.crashed", count=job.crashes)
    for node in needed_nodes(content["prompt"], content["outputs"]):
        if may_cost_money(node):
            return Reason("resume.may_cost", node=node["class_type"])
    return None
