"""One run of a sampler: each call of its network is replayed, checked or recorded.

The first call always runs, and may change anything, as patches and networks prepare themselves in
it. It shows, before anything was replayed, that this process computes the recorded bits. The last
recorded call runs too, and shows that leaving out those between has changed nothing.
"""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from ....cache_backend.keys import digest, digest_json
from ....cache_backend.reasons import Reason
from ...patches.sampler import StartOver
from ...persist import codec
from ...persist.execution import Execution
from ...report.rows import Row
from ...watch.generators import States, pack_state, unpack_state
from .pace import Pace
from .reach import UnwatchableError
from .record import Chain, Page
from .surroundings import Call, Surroundings

_NOT_REPEATED = Reason("sampler.not_repeated")


class Run:
    """It `owes_a_reason` if an earlier run left a record. `fail` logs the current exception."""

    def __init__(
        self,
        execution: Execution,
        guider: Any,
        chain: Chain,
        row: Row,
        fail: Callable[[], None],
        *,
        owes_a_reason: bool,
    ) -> None:
        self.pace = Pace()
        self._execution, self._guider, self._chain, self._row = execution, guider, chain, row
        self._services, self._fail = execution.request.context.services, fail
        self._is_on = True
        self._is_in_a_call = self._has_left = False
        self._owes_a_reason = owes_a_reason
        self._page: Page | None = None  # the recorded page that the running call has to agree with
        self._calls = self._replayed = self._size = 0
        self._saved_seconds = 0.0
        self._given = ""
        self._generators: States = {}

    def call(self, call: Call) -> Any:
        if threading.current_thread() is not self._execution.watch.seen.thread:
            self._is_on = False  # as with several GPUs: such calls come in no fixed order
            return call.run()
        if self._is_in_a_call:
            return call.run()
        if self._is_on and (replayed := self._safely(self._begin, call)) is not None:
            return replayed
        started, self._is_in_a_call = time.perf_counter(), True
        try:
            output = call.run()
        except BaseException:
            self._is_on = False  # a pack may go on, and the call may have left anything behind
            raise
        finally:
            self._is_in_a_call = False
        self._safely(self._end, call, output, started)
        return output

    def finish(self) -> None:
        """The sampler has ended, perhaps before the record did."""
        self._leave_record(Reason("sampler.too_short"))

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self._execution, self._guider)

    def _safely(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with self._services.tracer.deaf():
                try:
                    return step(*arguments)
                except (UnwatchableError, codec.LiveValueError):
                    self._stop(Reason("sampler.unwatchable"))
        except Exception:
            self._is_on = False
            self._fail()
        return None

    def _begin(self, call: Call) -> torch.Tensor | None:
        """The recorded output, if the call need not run."""
        self._page = None
        if not self._calls:
            return None
        _wait_for(call.given[1])
        with self.pace.spending():
            self._given = self._surroundings.before(call)
            self._generators = self._services.generators.read()
        self._page = page = self._take_page()
        if page is None or self._chain.ahead is None or "end" in self._chain.ahead.facts:
            return None
        output: torch.Tensor = codec.decode([it.copy() for it in page.buffers]).clone()
        draws = page.facts["draws"].items()
        self._services.generators.write({name: unpack_state(after) for name, (_, after) in draws})
        for name, left in page.facts["control"].items():
            del call.control[name][left:]
        self._replayed += 1
        self._saved_seconds += page.facts["seconds"]
        self._count(page.facts["seconds"])
        self.pace.spent = 0  # the replay has saved far more
        return output

    def _end(self, call: Call, output: Any, started: float) -> None:
        if self._is_on and isinstance(output, torch.Tensor):
            _wait_for(output)
        seconds, is_first = time.perf_counter() - started, not self._calls
        self._count(seconds)
        is_resuming = self._chain.ahead is not None or self._page is not None
        if self._is_on and not (is_resuming or self.pace.is_worth_recording):
            self._stop(Reason("sampler.not_worth_it"))
        if self._is_on:
            with self.pace.spending():
                if is_first:
                    self._end_first(call, output, seconds)
                else:
                    self._end_later(call, output, seconds)
        if self.pace.is_worth_writing or self._chain.record.exists:
            self._chain.write()

    def _end_first(self, call: Call, output: Any, seconds: float) -> None:
        self._given = self._surroundings.before(call)
        self._page = self._take_page()
        self._settle(self._page_of(call, output, seconds, {}))

    def _end_later(self, call: Call, output: Any, seconds: float) -> None:
        if self._surroundings.have_changed(call):
            if self._page is not None:
                self._reject_page()
            self._stop(Reason("sampler.keeps_state"))
            return
        before, now = self._generators, self._services.generators.read()
        moved = (name for name in now if now[name] != before[name])
        draws = {name: [digest(before[name]), pack_state(now[name])] for name in moved}
        self._settle(self._page_of(call, output, seconds, draws))

    def _take_page(self) -> Page | None:
        """The page ahead, if it is the one for this call."""
        if (page := self._chain.ahead) is None:
            self._leave_record(Reason("sampler.too_short"))
        elif "end" in page.facts:
            self._leave_record(Reason.from_json(page.facts["end"]))
        elif page.facts["given"] != self._given or any(
            digest(self._generators[name]) != before
            for name, (before, _) in page.facts["draws"].items()
        ):
            self._leave_record(Reason("sampler.other_inputs"))
        else:
            self._chain.accept()
            return page
        return None

    def _page_of(self, call: Call, output: Any, seconds: float, draws: object) -> Page:
        buffers = codec.Flattened(output).snapshot()
        result = digest_json([draws, *map(digest, buffers)])
        facts = {"given": self._given, "result": result, "draws": draws, "seconds": seconds}
        facts["control"] = {name: len(left) for name, left in call.control.items()}
        return self._chain.page(facts, buffers if self._calls > 1 else ())  # the first always runs

    def _settle(self, page: Page) -> None:
        """Compare the page of a call that has run with the recorded one, or else record it."""
        if self._page is not None:
            if self._page.facts["result"] == page.facts["result"]:
                return
            self._reject_page()
        self._size += page.blob.size
        if self._execution.watch.seen.hazards:
            hazard = next(iter(self._execution.watch.seen.hazards))
            self._stop(Reason(f"node.{hazard}", node=self._execution.request.title))
        elif not self.pace.can_afford(self._size):
            self._stop(Reason("sampler.not_worth_it"))
        elif self._chain.has_room_for(page):
            self._chain.append(page)
        else:
            self._is_on = False

    def _reject_page(self) -> None:
        if self._replayed:
            self._is_on = False
            raise StartOver(_NOT_REPEATED)
        self._leave_record(_NOT_REPEATED)
        self._chain.take_back()

    def _count(self, seconds: float) -> None:
        if self._calls:
            self.pace.later += seconds
        else:
            self.pace.first = seconds
        self._calls += 1

    def _stop(self, reason: Reason) -> None:
        """Nothing more is recorded, and the last page tells the next run why."""
        self._is_on = False
        self._leave_record(reason)
        if self._chain.has_room_for(page := self._chain.page({"end": reason.to_json()})):
            self._chain.append(page)

    def _leave_record(self, reason: Reason) -> None:
        """From here on the calls run. The reason matters only if none was replayed."""
        self._chain.ahead = None
        if self._has_left:
            return
        self._has_left = True
        if self._replayed:
            self._row.resumed(min(self.pace.done, self.pace.steps), self.pace.steps)
            self._services.store.count(saved_seconds=self._saved_seconds)
        elif self._owes_a_reason:
            self._row.started_over(reason)


def _wait_for(tensor: torch.Tensor) -> None:
    """A GPU works behind the CPU's back, and its time is not to be taken for the recording's."""
    tensor[(slice(1),) * tensor.ndim].cpu()
