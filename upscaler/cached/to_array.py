"""Upscaling into one array."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import DTypeLike

from ...cache_backend.entries import Bytes, DamagedError, Manifest
from ...cache_backend.store import Read
from ..pixels import Pieces
from ..tiling.canvas import allocate, fill
from .job import Job
from .request import tiles_of


class ArrayProduct:
    kind = "upscale"
    key_parts: Mapping[str, str] = {}
    needs_tiles = True

    def __init__(self, job: Job, dtype: DTypeLike) -> None:
        self._job = job
        self.frames = allocate(job.shape, dtype, job.engine.spill_folder)

    def make(self, pieces: Pieces, keep: Callable[[Bytes], int]) -> Mapping[str, Any]:
        fill(self.frames, pieces)
        return {"shape": self._job.shape}

    def restore(self, manifest: Manifest, read: Read) -> None:
        if tuple(manifest.meta["shape"]) != self._job.shape:
            raise DamagedError
        fill(self.frames, self._job.restore(tiles_of(manifest), read))
