"""Running the stages side by side: one file is read and one is written while the model runs."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from ..upscaler.files.write.destinations import OccupiedError
from ..upscaler.options import NotAnImageError, UpscaleError
from .console import complain, files_bar, say
from .inputs import Input
from .stages import Decoded, Result, SetupError, Stages, TooLargeToReadAhead

_FILE_ERRORS = (UpscaleError, OSError, MemoryError)
_MOST_BEING_WRITTEN = 2


class Batch:
    """The model runs on the calling thread, where Ctrl+C arrives. Files are reported in order."""

    def __init__(self, stages: Stages) -> None:
        self.counts = Counter(done=0, reused=0, skipped=0, failed=0)
        self.reported = 0  # files that were meant to be upscaled, and were not
        self._stages = stages
        self._reader = ThreadPoolExecutor(1, "encore-read")
        self._writer = ThreadPoolExecutor(1, "encore-write")
        self._ahead: Future[Result | Decoded] | None = None
        self._unwritten: Callable[[], None] | None = None
        self._writing: deque[Future[None]] = deque()

    def run(self, inputs: Sequence[Input]) -> None:
        with files_bar(len(inputs)) as advance, self._reader, self._writer:
            try:
                for at in range(len(inputs)):
                    self._step(inputs, at, advance)
                    advance(at + 1)
                    while len(self._writing) > _MOST_BEING_WRITTEN:
                        self._writing.popleft().result()
            finally:
                self._start_writing()  # after Ctrl+C too, since that file's work is done
            for written in self._writing:
                written.result()

    def _step(self, inputs: Sequence[Input], at: int, advance: Callable[[float], None]) -> None:
        item = inputs[at]

        def start_neighbours() -> None:
            # They start as the model does. Any sooner, they would take Python's lock
            # from this thread while it looks the job up, and the model would stand idle.
            self._start_writing()
            if at + 1 < len(inputs) and self._ahead is None:
                self._ahead = self._reader.submit(self._stages.read, inputs[at + 1], ahead=True)

        def on_progress(done: int, total: int) -> None:
            if done:  # if the tiles come from the store, the model never starts
                start_neighbours()
            advance(at + done / total)

        try:
            found = self._read(item)
            if isinstance(found, Decoded):
                write = self._stages.upscale(found, on_progress, start_neighbours)
                last_stage = partial(self._finish, item, write)
            else:
                last_stage = partial(self._finish, item, lambda: found)
        except SetupError:
            raise
        except _FILE_ERRORS as error:
            last_stage = partial(self._report, item, error)
        self._start_writing()
        self._unwritten = last_stage

    def _read(self, item: Input) -> Result | Decoded:
        ahead, self._ahead = self._ahead, None
        if ahead is not None and not isinstance(ahead.exception(), TooLargeToReadAhead):
            return ahead.result()
        self._start_writing()
        if ahead is not None:
            wait(self._writing)  # until then, the last photo's pixels are still in memory
        return self._stages.read(item)

    def _start_writing(self) -> None:
        if self._unwritten is not None:
            self._writing.append(self._writer.submit(self._unwritten))
            self._unwritten = None

    def _finish(self, item: Input, write: Callable[[], Result]) -> None:
        try:
            output, outcome = write()
        except _FILE_ERRORS as error:
            self._report(item, error)
        else:
            self.counts["reused" if outcome.miss is None else "done"] += 1
            remark = output.replaced and f"; it replaced {output.replaced}"
            say(f"{item.path} → {output.path}: {outcome.line()}{remark}")

    def _report(self, item: Input, error: BaseException) -> None:
        is_stray = isinstance(error, NotAnImageError) and not item.is_meant_as_image
        self.counts["skipped" if is_stray or isinstance(error, OccupiedError) else "failed"] += 1
        if not is_stray:
            self.reported += 1
            complain(f"{item.path}: {_describe(error, item.path)}")


def _describe(error: BaseException, source: Path) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for it."
    if isinstance(error, OSError) and error.strerror:
        other = error.filename2 or error.filename
        return f"{error.strerror}{f' ({other})' if other and Path(other) != source else ''}."
    return str(error)
