"""Following the host's executor from prompt to prompt. The executor's patches call this."""

import contextlib
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from ...cache_backend.reasons import Reason
from ..patches.patch import Around
from ..patches.schedule import Schedule
from ..report.record import Record
from ..runtime import Runtime
from ..watch.tracer import Tracer
from .lineage import Tagged
from .prompt import Prompt
from .services import Services


class Follower:
    def __init__(self, runtime: Runtime, tracer: Tracer, services: Future[Services]) -> None:
        self.prompt: Prompt | None = None  # None between prompts, and after looking away
        self._runtime, self._tracer, self._services = runtime, tracer, services
        self._one_prompt = threading.Lock()
        self._record: Record | None = None
        self._schedule: Schedule | None = None
        self._queued: Mapping[str, Any] | None = None  # set while the prompt is being followed

    def look_away(self) -> None:
        """Something went unobserved, so no value that the host holds is believed any more."""
        self.prompt = self._queued = self._tracer.current = None
        if self._services.done() and not self._services.exception():
            self._services.result().epoch += 1

    def around_prompt(self, _: object, prompt: Any, prompt_id: str, extra_data: Any) -> Around:
        if not self._one_prompt.acquire(blocking=False):
            self._runtime.stop_persisting(Reason("off.concurrent_prompts"))
            self.look_away()
            return
        with contextlib.ExitStack() as stack:
            stack.callback(self._one_prompt.release)
            stack.callback(self._end_schedule)
            store = self._runtime.require_store()
            self._record = record = self._runtime.record_of(prompt_id)
            stack.callback(record.publish)
            stack.enter_context(store.request())
            if store.settings.persist and record.graph and self._runtime.obstacle is None:
                workflow = (extra_data or {}).get("extra_pnginfo")
                self._queued = {"PROMPT": prompt, "EXTRA_PNGINFO": workflow}
            else:
                self.look_away()
            try:
                yield
            finally:
                followed, self.prompt, self._queued, self._record = self.prompt, None, None, None
                if followed is not None:
                    followed.end()

    def _end_schedule(self) -> None:
        schedule, self._schedule = self._schedule, None
        if schedule is not None:
            schedule.end()

    def stage(self, schedule: Schedule, id: str) -> bool:
        """False if the node is not to run now."""
        self._schedule = self._schedule or schedule
        if self._queued is None or self._record is None:
            return not schedule.wait_for(id, schedule.missing(id))
        if self.prompt is None:
            self.prompt = Prompt(self._services.result(), self._record, schedule, self._queued)
        return self.prompt.stage(id)

    def around_node(
        self, prompt_id: str, id: str, instance: object, inputs: Any, *rest: Any
    ) -> Around:
        if (record := self._record) is None or record.id != prompt_id:
            self.look_away()
            return
        record.row(id).start()
        if (prompt := self.prompt) is None:
            try:
                yield
            except BaseException:
                record.row(id).fail()
                raise
            return
        execution = prompt.start(id, instance, inputs, (rest[-1] or {}).get("hidden_inputs", {}))
        try:
            outputs, ui, expands, waits = yield
        finally:
            execution.watch.stop()
        if self.prompt is not prompt:
            return
        if expands or waits:
            execution.defer("expands" if expands else "async")
        else:
            prompt.finish(id, outputs, has_ui=bool(ui))

    def on_result(self, _: object, id: str, entry: Any) -> None:
        """The host is about to keep a node's result, and to hand it to the nodes that wait."""
        if (prompt := self.prompt) is None:
            return
        if id in prompt.running:
            prompt.finish(id, entry.outputs, has_ui=bool(entry.ui), expanded=True)
        elif prompt.has_missed(id) and not all(isinstance(it, Tagged) for it in entry.outputs):
            self.look_away()  # a later pack has replaced the function through which nodes run
