"""The cache provider, and the observer of the executor. No failure here reaches the user's job."""

import asyncio
import atexit
import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from comfy_api.latest import Caching
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context

from ...cache_backend.store import Store
from ..runtime import Runtime
from .entries import Entries
from .execution import Execution
from .graph import Graph, Kind
from .lineage import Slot
from .prompt import Prompt
from .reads import Read
from .trust import Packs, plain_name, voided_by

P = ParamSpec("P")
T = TypeVar("T")

_EXIT_PATIENCE_SECONDS = 30
_asking = threading.local()


def _guarded(
    method: Callable[Concatenate["Provider", P], T],
) -> Callable[Concatenate["Provider", P], T | None]:
    """After a failure something went unobserved, so no value that the host holds is believed."""

    @functools.wraps(method)
    def guard(self: "Provider", /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        if not self.is_watching:
            return None
        try:
            return method(self, *args, **kwargs)
        except Exception:
            logging.getLogger("encore").exception("Encore: this prompt goes on without the cache")
            self.look_away()
            return None

    return guard


class Provider(Caching.CacheProvider):
    """Beside the host's methods, it has those that `internals.observe` calls."""

    _frontier: dict[str, list[Slot]] | None

    def __init__(self, runtime: Runtime, store: Store, setting: Future[dict[str, str]]) -> None:
        self.is_watching = False
        self._runtime = runtime
        self._store = store
        self._setting = setting
        self._entries = Entries(store)
        self._era = 0
        self._request = contextlib.ExitStack()
        self._kinds: dict[str, Kind] = {}
        self._packs = Packs()
        self._reset()
        atexit.register(self._entries.digests.wait, _EXIT_PATIENCE_SECONDS)

    def look_away(self) -> None:
        self.is_watching = False
        self._era += 1

    def on_prompt_start(self, prompt_id: str) -> None:
        self._reset()
        self._request.enter_context(self._store.request())
        self.is_watching = True
        self._begin(prompt_id)

    def should_cache(self, context: Any, value: Any = None) -> bool:
        """Values are captured as each node returns: `on_store` would come after the prompt."""
        if value is not None:
            self._finish_deferred(context.node_id, value)
        return value is None and self.is_watching

    async def on_store(self, context: Any, value: Any) -> None:
        pass

    async def on_lookup(self, context: Any) -> Any:
        if self._frontier is None:
            # At the start, every node that the host does not hold is looked up at once. One turn
            # of the loop lets them all arrive, which shows where the frontier is.
            self._missing.add(context.node_id)
            await asyncio.sleep(0)
            if self._frontier is None:
                self._frontier = self._restore_frontier() or {}
            slots = self._frontier.pop(context.node_id, None)
        else:
            slots = self._restore(context.node_id)
        return None if slots is None else Caching.CacheValue(slots)

    def on_prompt_end(self, prompt_id: str) -> None:
        self._end()
        self.is_watching = False
        self._reset()
        self._request.close()
        self._runtime.record_of(prompt_id).publish()

    @_guarded
    def node_starts(self, id: str, instance: object, inputs: Mapping[str, Sequence[Any]]) -> None:
        self._frontier = self._frontier or {}
        self._current().start(id, instance, inputs)

    @_guarded
    def node_returns(self, id: str, result: Sequence[Any]) -> None:
        outputs, ui, expands, waits = result
        if expands or waits:
            self._current().defer(id, expands=expands)
        else:
            self._current().finish(id, outputs, has_ui=bool(ui))

    @_guarded
    def file_read(self, kind: str, name: str, folder: str = "") -> None:
        execution = self._execution()
        if execution is None or getattr(_asking, "now", False):
            return
        _asking.now = True  # asking again goes through the same resolvers
        try:
            read = Read.of_embedding(name) if kind == "embedding" else Read(kind, name, folder)
            execution.read(read)
        finally:
            _asking.now = False
        for answer in list(execution.reads.values()):
            for state in answer.files:
                self._entries.digests.get(state)

    @_guarded
    def noise_seeded(self) -> None:
        if execution := self._execution():
            execution.seeded = True

    @_guarded
    def memory_ran_short(self) -> None:
        if execution := self._execution():
            execution.impurity = (
                execution.impurity or "it ran short of memory, and took another way"
            )

    def _reset(self) -> None:
        self._prompt: Prompt | None = None
        self._missing: set[str] = set()
        self._frontier = None

    @_guarded
    def _begin(self, prompt_id: str) -> None:
        self._record = self._runtime.record_of(prompt_id)
        self._thread = threading.current_thread()
        # Later the host writes fingerprints of its own under this name.
        self._claimed = {id for id, node in self._record.graph.items() if "is_changed" in node}
        self._review_trust()
        if not (self._store.settings.persist and self._record.graph):
            self.look_away()

    def _current(self) -> Prompt:
        """Made at first use: the host has no graph yet when it announces a prompt."""
        if self._prompt is None:
            graph = Graph(get_progress_state().dynprompt, self._kind, self._claimed)
            setting = self._setting.result()
            self._prompt = Prompt(self._record, graph, self._entries, setting, self._era)
        return self._prompt

    def _kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = Kind(name, self._packs)
        return self._kinds[name]

    def _review_trust(self) -> None:
        classes = {node.get("class_type") for node in self._record.graph.values()}
        trusted = frozenset(map(plain_name, self._store.settings.trusted_packs))
        packs = Packs(trusted, self._packs.voided | voided_by(classes))
        if packs != self._packs:
            self._era += packs.voided != self._packs.voided
            self._packs, self._kinds = packs, {}

    def _execution(self) -> Execution | None:
        running = {} if self._prompt is None else self._prompt.running
        if (context := get_executing_context()) is not None:
            return running.get(context.node_id)
        # A thread that a node starts has no context. The main thread is the server's.
        is_helper = threading.current_thread() not in (threading.main_thread(), self._thread)
        return next(reversed(list(running.values())), None) if is_helper else None

    @_guarded
    def _restore_frontier(self) -> dict[str, list[Slot]]:
        return self._current().restorer.restore_frontier(self._missing)

    @_guarded
    def _restore(self, id: str) -> list[Slot] | None:
        return self._current().restorer.restore(id)

    @_guarded
    def _finish_deferred(self, id: str, value: Any) -> None:
        if id in self._current().running:
            self._current().finish(id, value.outputs, has_ui=bool(value.ui))

    @_guarded
    def _end(self) -> None:
        self._current().end([id for id in self._record.graph if id not in self._missing])
