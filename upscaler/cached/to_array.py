"""Upscaling into one array."""

from collections.abc import Mapping

from numpy.typing import DTypeLike

from ...cache_backend.entries import DamagedError, Manifest
from ...cache_backend.store import Read
from ..levels import DevicePieces
from ..tiling.canvas import allocate, fill
from .job import Job
from .product import Meta
from .stored_tiles import read_tiles


class ArrayProduct:
    """Unlike a `Product`, it takes pieces straight from the device, which saves a copy of each."""

    kind = "upscale"
    key_parts: Mapping[str, str] = {}
    needs_tiles = True

    def __init__(self, job: Job, dtype: DTypeLike) -> None:
        self._job = job
        on_gpu = not job.engine.runner.device.is_cpu
        self.frames = allocate(job.shape, dtype, job.engine.spill_folder, huge_pages=on_gpu)

    def fill(self, pieces: DevicePieces) -> Meta:
        fill(self.frames, pieces)
        return {"shape": self._job.shape}

    def restore(self, manifest: Manifest, read: Read) -> None:
        if tuple(manifest.meta["shape"]) != self._job.shape:
            raise DamagedError
        job = self._job
        tiles = read_tiles(manifest, read, job.tile_shapes, job.tiles_before_last_pass)
        fill(self.frames, job.assemble(tiles))
