"""Whether a node's results go into the store, and if not, why."""

import dataclasses
from collections.abc import Container

from ...cache_backend.keys import digest_json
from ...cache_backend.reasons import Reason
from ..report.record import Record
from ..report.rows import Row
from .codec import Flattened, LiveValueError
from .entries import Entries, is_worth_keeping
from .execution import Execution
from .graph import Node
from .lineage import Origin, Slot


@dataclasses.dataclass(frozen=True)
class Keeper:
    _record: Record
    _entries: Entries
    _audited: Container[str]

    def settle(self, execution: Execution, origin: Origin, outputs: list[Slot]) -> None:
        node, row = execution.node, self._record.row(execution.node.id)
        row.sources = {name: source for name, (source, _) in node.links.items()}
        files = {f"file {r.title(a)}": digest_json(a) for r, a in execution.reads.items()}
        if node.name.startswith("EncoreUpscale"):  # they store their pixels themselves
            _mark_saved(outputs)
            return
        row.parts = {**(node.own_parts if execution.key is None else execution.key.parts), **files}
        row.build_seconds = execution.seconds
        if execution.impurity is not None or execution.key is None:
            row.leave_out(Reason("text", text=str(execution.impurity)), execution.foreign)
        elif origin.flaw is not None:
            row.leave_out(Reason("text", text=origin.flaw.reason), origin.flaw.pack)
        elif node.trust.only_passes_on or not is_worth_keeping(origin, 0):
            row.leave_out(Reason("text", text="it is cheap"))
        else:
            self._keep(execution, origin, outputs, row)

    def _keep(self, execution: Execution, origin: Origin, outputs: list[Slot], row: Row) -> None:
        assert execution.key is not None
        try:
            flat = Flattened([list(slot) for slot in outputs])
        except LiveValueError as live:
            row.leave_out(Reason("text", text=f"it is a live object ({live})"))
            return
        row.size = flat.size
        if not is_worth_keeping(origin, flat.size):
            row.leave_out(Reason("text", text="it is cheap"))
            return
        row.start_storing()
        picture, audit = _picture(execution.node, outputs), execution.node.id in self._audited
        write = self._entries.save(execution.key, origin, flat, picture, audit=audit)
        write.add_done_callback(lambda _: row.take(write.result()))
        self._record.writes.append(write)
        if row.state != "ran":
            _mark_saved(outputs)


def _mark_saved(outputs: list[Slot]) -> None:
    for slot in outputs:
        slot.origin = dataclasses.replace(slot.origin, unsaved=frozenset())


def _picture(node: Node, outputs: list[Slot]) -> object:
    images = (slot for place, slot in enumerate(outputs) if node.kind.output(place) == "IMAGE")
    return next((slot[0] for slot in images if slot), None)
