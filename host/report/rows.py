"""What happened to one node of a prompt. The executor's hooks and the upscale nodes fill it in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...cache_backend.entries import Change
from ...cache_backend.reasons import Reason
from ...cache_backend.runs import STATES
from ...cache_backend.writer import Write
from .workflow import RERUN

__all__ = ["RERUN", "Row", "Saved"]

COMPUTED = ("storing", "stored", "invalidated", "failed", "ran")
_LEAST_SAVING_SECONDS = 0.0005  # less would be shown as 0 ms


@dataclass(frozen=True)
class Saved:
    key: str | None
    write: Write
    changes: tuple[Change, ...] = ()
    audit: bool | None = None  # whether the stored result was right, if it was compared


@dataclass
class Row:
    id: str
    name: str
    on_start: Callable[[], None] = lambda: None
    on_progress: Callable[[], None] = lambda: None  # there is something to show on the node
    on_written: Callable[["Row"], None] = lambda _: None
    outcome: str = "skipped"  # one of `runs.STATES`
    key: str | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    build_seconds: float = 0
    saved_seconds: float = 0
    size: int = 0
    pixels: tuple[int, int] | None = None  # the width and height, if the result is an image
    pack: str | None = None  # the pack that kept it from being stored
    obstacle: Reason | None = None  # why a stored result could not be used
    fate: Reason | None = None  # what became of the result that it computed
    progress: Reason | None = None  # what it says of itself while it runs
    resumption: Reason | None = None
    remarks: list[Reason] = field(default_factory=list)
    twin: str | None = None  # the equal node that gave its value

    @property
    def state(self) -> str:
        return STATES[self.outcome]

    def start(self) -> None:
        self.outcome = "running"
        self.on_start()

    def begin_upscale(self, pixels: tuple[int, int], tiles: int) -> None:
        self.pixels = pixels
        self.progress = Reason("summary.upscaling", width=pixels[0], height=pixels[1], count=tiles)
        self.on_progress()

    def resumed(self, step: int, steps: int) -> None:
        self.resumption = Reason("sampler.resumed", step=step, steps=steps)
        self.on_progress()

    def started_over(self, reason: Reason) -> None:
        self.resumption = Reason("sampler.started_over", reason=reason)
        self.on_progress()

    def hold(self) -> None:
        self._did_not_run("held")

    def spare(self) -> None:
        self._did_not_run("spared")

    def never_reached(self) -> None:
        self._did_not_run("unreached")

    def same_as(self, other_id: str) -> None:
        self.twin = other_id
        self._did_not_run("shared")

    def restore(self, saved_seconds: float) -> None:
        self.outcome, self.saved_seconds = "restored", saved_seconds

    def fail(self) -> None:
        self.outcome = "stopped"

    def start_storing(self) -> None:
        self.outcome, self.fate = "storing", Reason("fate.storing")

    def leave_out(self, reason: Reason, pack: str | None = None) -> None:
        self.outcome, self.fate = "ran", Reason("fate.left_out", reason=reason)
        self.pack = pack or self.pack

    def take(self, saved: Saved) -> None:
        self.key, write = saved.key, saved.write
        if saved.audit is not None:
            self.obstacle = Reason("audit.right" if saved.audit else "audit.wrong")
        if write.failure is not None:
            self.outcome, self.fate = "failed", Reason("fate.failed", reason=write.reason)
        elif write.reason is not None:
            self.leave_out(write.reason)
        else:
            self.remarks += map(_replaced, saved.changes)
            self.fate = Reason("fate.stored")
            self.outcome = "invalidated" if saved.changes else "stored"
        self.on_written(self)

    def summary(self, cause: Reason, twin: str) -> Reason:
        """One short sentence, for someone who makes pictures."""
        if self.outcome in COMPUTED:
            return Reason("summary.ran", cause=cause)
        if self.outcome == "restored" and self.saved_seconds >= _LEAST_SAVING_SECONDS:
            return Reason("summary.saved", saved=self.saved_seconds)
        if self.outcome == "running" and self.progress is not None:
            return self.progress
        if self.outcome == "shared":
            return Reason("summary.shared", node=twin)
        return Reason(f"summary.{self.outcome}")

    @property
    def why_every_time(self) -> Reason | None:
        """Why it runs even when nothing has changed, if it is such a node."""
        why = self.fate.parameters.get("reason") if self.fate and self.outcome == "ran" else None
        return why if why and why.code.startswith(("always.", "node.")) else None

    def details(self, cause: Reason) -> list[Reason]:
        is_news = self.outcome in COMPUTED and cause != self.why_every_time
        fate = self.fate if is_news else None
        return [clause for clause in (self.resumption, fate, *self.remarks) if clause]

    def reason(self, cause: Reason, twin: str) -> Reason:
        """The whole story, for the command and for scripts."""
        code = "reason.ran" if self.outcome in COMPUTED else f"reason.{self.outcome}"
        first = Reason(code, cause=cause, node=twin, saved=max(self.saved_seconds, 0))
        return Reason("reason.clauses", clauses=[first, *self.details(cause)])

    def _did_not_run(self, outcome: str) -> None:
        """The first explanation stands, and none replaces the news that the node did run."""
        if self.outcome == "skipped":
            self.outcome = outcome


def _replaced(change: Change) -> Reason:
    old, new = change.old_digest[:8], change.source.digest[:8]
    return Reason("fate.replaces", name=change.source.name, old=old, new=new)
