"""Running the stages side by side: one file is read and one is written while the model runs."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ..upscaler.files.write.destinations import OccupiedError
from ..upscaler.options import NotAnImageError, UpscaleError
from .console import complain, files_bar, say
from .inputs import Input
from .stages import Decoded, Result, SetupError, Stages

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
        self._ahead: Future[Result | Decoded | None] | None = None

    def run(self, inputs: Sequence[Input]) -> None:
        writing: deque[Future[None]] = deque()
        with files_bar(len(inputs)) as advance, self._reader, self._writer:
            for at, item in enumerate(inputs):
                try:
                    write = self._begin(inputs, at, advance)
                except SetupError:
                    raise
                except _FILE_ERRORS as error:
                    writing.append(self._writer.submit(self._report, item, error))
                else:
                    writing.append(self._writer.submit(self._finish, item, write))
                    del write  # it holds the photo's pixels
                advance(at + 1)
                while writing and (len(writing) > _MOST_BEING_WRITTEN or writing[0].done()):
                    writing.popleft().result()
            for written in writing:
                written.result()

    def _begin(
        self, inputs: Sequence[Input], at: int, advance: Callable[[float], None]
    ) -> Callable[[], Result]:
        ahead, self._ahead = self._ahead, None
        found = (ahead and ahead.result()) or self._stages.read(inputs[at])
        assert found is not None
        if isinstance(found, Result):
            return lambda: found
        if at + 1 < len(inputs):
            self._ahead = self._reader.submit(self._stages.read, inputs[at + 1], ahead=True)
        return self._stages.upscale(found, lambda done, total: advance(at + done / total))

    def _finish(self, item: Input, write: Callable[[], Result]) -> None:
        try:
            path, outcome = write()
        except _FILE_ERRORS as error:
            self._report(item, error)
        else:
            self.counts["reused" if outcome.miss is None else "done"] += 1
            say(f"{item.path} → {path}: {outcome.line()}")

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
