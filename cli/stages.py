"""The three stages of one file's upscale: reading it, running the model, and writing the result.

Torch is imported only once a file turns out to need the model.
"""

import contextlib
import dataclasses
import gc
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..cache_backend.keys import digest_file
from ..cache_backend.store import Store
from ..upscaler.cached.names import Names
from ..upscaler.cached.outcome import Outcome
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import FileOptions
from ..upscaler.files.read.opening import open_image
from ..upscaler.files.write.destinations import NamedFile
from ..upscaler.options import Options, UpscaleError
from ..upscaler.pixels import Frames, Shape
from .inputs import Input
from .shortcut import Digests, Shortcuts
from .targets import Targets

if TYPE_CHECKING:
    from ..upscaler.cached.engine import Engine

_MOST_PIXELS_AHEAD = 64_000_000


class SetupError(UpscaleError):
    """It would fail every other file too."""


class TooLargeToReadAhead(Exception):
    """The image waits for its turn, so that memory does not hold two such."""


@dataclass(frozen=True)
class Task:
    """What the user asked to be done with every file."""

    model: Path
    device: str
    options: Options
    file_options: FileOptions
    strip: bool
    keep_location: bool


class Result(NamedTuple):
    output: NamedFile
    outcome: Outcome


@dataclass(frozen=True)
class Decoded:
    frames: Frames
    output: NamedFile
    names: Names
    digests: Digests | None  # None if the file changed while it was read
    product_for: Callable[[Shape], FileProduct]


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """For importing torch, whose objects last until the command ends.

    The garbage collector would spend about a second walking them, most of it as Python exits.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Stages:
    """Each stage may be on a thread of its own, at work on another file."""

    def __init__(self, store: Store, task: Task, targets: Targets) -> None:
        self._store = store
        self._task = task
        self._targets = targets
        self._shortcuts = Shortcuts(store, task.options, task.file_options, task.device)
        try:
            self._model_digest = digest_file(task.model)
        except OSError as error:
            raise UpscaleError(
                f"The model file {task.model} cannot be read: {error.strerror}."
            ) from None

    def read(self, item: Input, *, ahead: bool = False) -> Result | Decoded:
        """A result if the store has it, else the pixels."""
        task, file_options = self._task, self._task.file_options
        if not item.is_meant_as_image:
            with open_image(item.path):  # before a video that lies in the folder is read to its end
                pass
        digests = digest_file(item.path), self._model_digest
        names = Names(os.path.abspath(item.path), os.path.abspath(task.model))
        with open_image(item.path) as picture:
            destination = self._targets.claim(item)
            metadata, size = picture.metadata, picture.upright_size

            def product_for(shape: Shape, file_options: FileOptions = file_options) -> FileProduct:
                if task.strip:
                    return FileProduct(shape, file_options, destination)
                kept = metadata.for_result(size, shape[2:0:-1], keep_location=task.keep_location)
                return FileProduct(shape, file_options, destination, kept)

            if outcome := self._shortcuts.deliver(digests, names, product_for):
                return Result(destination, outcome)
            if ahead and size[0] * size[1] > _MOST_PIXELS_AHEAD:
                raise TooLargeToReadAhead
            frames = picture.frames()
        own = dataclasses.replace(
            file_options, source_depth=8 * frames.itemsize, colour=picture.colour
        )
        unchanged = digest_file(item.path) == digests[0]
        return Decoded(
            frames,
            destination,
            names,
            digests if unchanged else None,
            lambda shape: product_for(shape, own),
        )

    def upscale(
        self,
        decoded: Decoded,
        on_progress: Callable[[int, int], None],
        before_model: Callable[[], None],
    ) -> Callable[[], Result]:
        """Runs the model. The function that it returns is the last stage."""
        engine = self._engine  # first, since this is what imports torch
        from ..upscaler.cached.job import Job
        from ..upscaler.cached.request import Request

        job = Job(engine, decoded.frames)
        product = decoded.product_for(job.shape)
        request = Request(job, product, decoded.names, on_progress, before_model)
        finish = request.begin()

        def write() -> Result:
            outcome = finish()
            if outcome.key is not None and decoded.digests is not None:
                self._shortcuts.record(decoded.digests, request.subject().key, job.shape)
            return Result(decoded.output, outcome)

        return write

    @cached_property
    @_uncollected()
    def _engine(self) -> "Engine":
        from ..upscaler.cached.engine import Engine
        from ..upscaler.model.device import Device
        from ..upscaler.model.loading import load_model

        task = self._task
        try:
            model = load_model(task.model)
            if digest_file(task.model) != self._model_digest:
                raise UpscaleError(f"The model file {task.model} changed while it was being read.")
            engine = Engine(model, Device.named(task.device), task.options, self._store)
        except UpscaleError as error:
            raise SetupError(str(error)) from None
        engine.runner.keeps_workspace = True
        return engine
