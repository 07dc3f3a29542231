"""`encore upscale`. Torch is imported only once a file turns out to need the model."""

import argparse
import dataclasses
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..cache_backend.keys import digest_file
from ..cache_backend.store import Store
from ..upscaler.cached.names import Names
from ..upscaler.cached.outcome import Outcome
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import Profile
from ..upscaler.model.starter import STARTER_MODEL
from ..upscaler.options import NotAnImageError, Options, UpscaleError
from .console import complain, progress_bar, say
from .home import open_store
from .shortcut import Shortcuts
from .targets import IMAGE_SUFFIXES, Targets

if TYPE_CHECKING:
    from ..upscaler.cached.engine import Engine

_TIDY_SECONDS = 0.03


class _SetupError(UpscaleError):
    """It would fail every other file too."""


def run(args: argparse.Namespace) -> int:
    options = Options(args.scale, args.precision, args.tile, args.overlap, args.edges, args.cache)
    model = Path(args.model) if args.model else STARTER_MODEL
    if not model.is_file():
        raise UpscaleError(f"The model file {model} does not exist.")
    targets = Targets(args.inputs, args.output, args.format, model)
    done = failed = 0
    with open_store(args) as store:
        batch = _Batch(store, model, args.device, options, Profile(targets.format, args.quality))
        for item in targets.inputs:
            try:
                path, outcome = batch.upscale(item.path, targets)
            except _SetupError:
                raise
            except (UpscaleError, OSError, MemoryError) as error:
                meant = item.named or item.path.suffix.lower() in IMAGE_SUFFIXES
                if meant or not isinstance(error, NotAnImageError):
                    complain(f"{item.path}: {_describe(error, item.path)}")
                    failed += 1
            else:
                say(f"{item.path} → {path}: {outcome.line()}")
                done += 1
        if options.cache != "off":
            store.flush()
            store.tidy(_TIDY_SECONDS)  # the command is never idle, so it cleans up as it leaves
    if not done and not failed:
        raise UpscaleError(f"There is no image in {', '.join(args.inputs)}.")
    if done and not args.model:
        say(
            "Made with the built-in starter model. For real quality, "
            "give --model a file such as RealESRGAN_x4plus.pth."
        )
    return 1 if failed else 0


def _describe(error: Exception, source: Path) -> str:
    if isinstance(error, OSError) and error.strerror:
        other = error.filename2 or error.filename
        return f"{error.strerror}{f' ({other})' if other and Path(other) != source else ''}."
    return str(error) or "There is not enough memory for it."


class _Batch:
    def __init__(
        self, store: Store, model: Path, device: str, options: Options, profile: Profile
    ) -> None:
        self._store = store
        self._model = model
        self._device = device
        self._options = options
        self._profile = profile
        self._shortcuts = Shortcuts(store, options, profile, device)
        try:
            self._model_digest = digest_file(model)
        except OSError as error:
            raise UpscaleError(
                f"The model file {model} cannot be read: {error.strerror}."
            ) from None

    def upscale(self, source: Path, targets: Targets) -> tuple[Path, Outcome]:
        if source.suffix.lower() not in IMAGE_SUFFIXES:
            from ..upscaler.files.decode import identify

            identify(source)  # before a video that lies in the folder is read to its end
        digests = digest_file(source), self._model_digest
        names = Names(os.path.abspath(source), os.path.abspath(self._model))
        path = targets.path_for(source)
        outcome = self._shortcuts.deliver(digests, names, path)
        outcome = outcome or self._serve(source, digests, names, path)
        targets.mark_written(source, path)
        return path, outcome

    def _serve(self, source: Path, digests: tuple[str, str], names: Names, path: Path) -> Outcome:
        from ..upscaler.files.decode import read_image

        picture = read_image(source)
        unchanged = digest_file(source) == digests[0]

        from ..upscaler.cached.job import Job
        from ..upscaler.cached.request import Request

        job = Job(self._engine, picture.frames)
        profile = dataclasses.replace(self._profile, source_depth=picture.depth, icc=picture.icc)
        with progress_bar(source.name, " tiles") as progress:
            request = Request(job, FileProduct(job.shape, profile, [path], {}), names, progress)
            outcome = request.serve()
        if outcome.key is not None and unchanged:
            self._shortcuts.record(digests, request.subject().key, job.shape)
        return outcome

    @cached_property
    def _engine(self) -> "Engine":
        from ..upscaler.cached.engine import Engine
        from ..upscaler.model.device import Device
        from ..upscaler.model.loading import load_model

        try:
            model = load_model(self._model)
            if digest_file(self._model) != self._model_digest:
                raise UpscaleError(f"The model file {self._model} changed while it was being read.")
            return Engine(model, Device.named(self._device), self._options, self._store)
        except UpscaleError as error:
            raise _SetupError(str(error)) from None
