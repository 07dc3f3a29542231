"""Whether recording a sampler is worth what it costs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

LEAST_SECONDS = 5.0  # nothing is written for a sampler that is quicker
MOST_SHARE = 0.015  # of the sampler's time, for what the job waits for
MOST_BYTES_PER_SECOND = 10e6  # far below a disk's rate, so that the writes never queue up


@dataclass
class Pace:
    steps: int = 0
    done: int = 0
    first: float = 0  # the first call's seconds, which may include loading and compiling
    later: float = 0  # those of the other calls, replayed ones at what they once took
    spent: float = 0  # on recording

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.spent += time.perf_counter() - started

    @property
    def expected(self) -> float:
        """The network's time in the whole run. At first this is low if a step has several calls."""
        return (self.first + self.later) * max(self.steps / (self.done + 1), 1)

    @property
    def is_worth_recording(self) -> bool:
        expected = self.expected
        # The estimate wavers within a step, so only the first call can show a sampler to be quick.
        is_quick = not self.later and expected < LEAST_SECONDS
        return not is_quick and self.spent <= MOST_SHARE * expected

    def can_afford(self, size: int) -> bool:
        """`size` counts all that was recorded, the first call included."""
        return size <= MOST_BYTES_PER_SECOND * (self.first + self.later)

    @property
    def is_worth_writing(self) -> bool:
        return self.later >= LEAST_SECONDS
