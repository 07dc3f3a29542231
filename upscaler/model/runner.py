"""Turning windows of the input into finished tiles, whatever memory or precision allow."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor

from ..levels import copy_home, quantise
from ..options import UpscaleError
from ..pixels import Frames, to_floats
from ..tiling.plan import USUAL_FIELD, ReceptiveField, plan_for
from ..tiling.stitch import stitch
from .channels import output_channels, run_on_any
from .device import Device
from .memory import MemoryNeeds
from .network import Network
from .paths import Margins
from .prepared import prepare
from .receptive_field import measure_field

_SMALLEST_PART = 48
SEVERAL_PATHS = "several"


class Tiles(NamedTuple):
    levels: list[Tensor]  # of each window
    path: str


def path_name(paths: set[str]) -> str:
    """A job changes its path midway if the fused kernel becomes ready, or a path fails."""
    return next(iter(paths)) if len(paths) == 1 else SEVERAL_PATHS


class Runner:
    """`splits` is how often a window is halved before the model sees it. It only ever rises."""

    def __init__(self, model: ImageModelDescriptor, device: Device, precision: str) -> None:
        self.model = model
        self.prepared = prepare(model)
        self.device = device
        self.precision = precision
        self.needs = MemoryNeeds(model, self.prepared, device, precision)
        self.splits = 0
        self.keeps_workspace = False  # between jobs, where no other work wants the memory
        self._may_batch = True
        self._reserved = 0
        self._networks: dict[str, Network] = {}
        self._paths_taken: set[str] = set()

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """What the path of a tile or a job can be called, with the likeliest first."""
        paths = self.prepared.paths(self.device, self.precision)
        return (*paths, SEVERAL_PATHS) if len(paths) > 1 else paths

    @cached_property
    def receptive_field(self) -> ReceptiveField:
        self._reserve(1, 160, 160)
        # Winograd's method spreads a NaN farther than the model looks.
        plainly = self.prepared.structure is not None

        def forward(image: Tensor) -> Tensor:
            return self._forward(image.to(self.device.where), (0, 0, 0, 0), plainly=plainly)

        with torch.inference_mode():
            return measure_field(forward, self.model.input_channels, self.model.scale)

    def batch_size(self, height: int, width: int) -> int:
        return self.needs.batch_size(height, width) if self._may_batch else 1

    def run(self, windows: Sequence[Frames], margins: Margins) -> Tiles:
        """Upscales windows of one shape. Short of memory: one at a time, then in smaller parts."""
        while True:
            self._paths_taken.clear()
            try:
                return Tiles(self._attempt(windows, margins), path_name(self._paths_taken))
            except Exception as error:
                if not self.device.is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback would keep the failed attempt's memory alive.
            if len(windows) > 1 and self._may_batch:
                self._may_batch = False
            elif self._part_size(windows[0], self.splits) > _SMALLEST_PART:
                self.splits += 1
            else:
                raise UpscaleError(f"{self.device.where} is out of memory, even for small tiles.")

    def release(self) -> None:
        """Ends a job, after which other work may take the memory that was reserved for it."""
        self._reserved = 0
        for network in self._networks.values():
            network.release(keep_workspace=self.keeps_workspace)

    @torch.inference_mode()
    def _attempt(self, windows: Sequence[Frames], margins: Margins) -> list[Tensor]:
        if self.splits:
            return [self._run_in_parts(window, margins) for window in windows]
        size = self.batch_size(*windows[0].shape[:2])
        batches = (windows[at : at + size] for at in range(0, len(windows), size))
        return [tile for batch in batches for tile in self._run_batch(batch, margins)]

    def _run_batch(self, windows: Sequence[Frames], margins: Margins) -> list[Tensor]:
        self._reserve(len(windows), *windows[0].shape[:2])
        images = torch.from_numpy(to_floats(windows)).to(self.device.where).permute(0, 3, 1, 2)
        results = list(run_on_any(self._forward, self.model, images, margins))
        # This is the one point at which a batch waits for the GPU.
        sums = torch.stack([result.sum(dtype=torch.float32) for result in results]).tolist()
        for at in (at for at, total in enumerate(sums) if math.isnan(total)):
            results[at] = self._redo_in_fp32(images[at : at + 1], margins)
        return [quantise(result.permute(1, 2, 0)) for result in results]

    def _forward(self, images: Tensor, margins: Margins, *, plainly: bool = False) -> Tensor:
        network = self._network(self.precision)
        try:
            result = (network.plainly if plainly else network)(images, margins)
            self._paths_taken.add(network.path)
            return result
        except RuntimeError as error:
            if self.device.is_out_of_memory(error) or network is self._networks.get("fp32"):
                raise
        # Some architectures claim a half precision that one of their layers does not have.
        self._networks[self.precision] = self._network("fp32")
        return self._forward(images, margins, plainly=plainly)

    def _redo_in_fp32(self, image: Tensor, margins: Margins) -> Tensor:
        result = run_on_any(self._network("fp32"), self.model, image, margins)[0]
        if result.isnan().any():
            raise UpscaleError("The model gives NaN even in fp32; its file is probably damaged.")
        return result

    def _run_in_parts(self, window: Frames, margins: Margins) -> Tensor:
        """The parts are put together in main memory, since the device is short of its own."""
        height, width, channels = window.shape
        scale = self.model.scale
        plan = plan_for(self._part_size(window, self.splits), USUAL_FIELD)
        grid = plan.grid(height, width, scale)
        parts = (
            self._run_batch([window[rows.read, columns.read]], rows.margins + columns.margins)[0]
            for rows, columns in grid.cells
        )
        height, width = height * scale, width * scale
        whole = torch.empty(height, width, output_channels(self.model, channels), dtype=torch.int16)
        for _, y, x, levels in stitch(grid, 1, parts):
            copy_home(levels, whole[y : y + levels.shape[0], x : x + levels.shape[1]])
        top, bottom, left, right = (margin * scale for margin in margins)
        return whole[top : height - bottom, left : width - right].contiguous()

    @staticmethod
    def _part_size(window: Frames, splits: int) -> int:
        return max(math.ceil(max(window.shape[:2]) / 2**splits / 16) * 16, _SMALLEST_PART)

    def _network(self, precision: str) -> Network:
        if precision not in self._networks:
            keep = precision == self.precision
            network = self.prepared.network(self.model, self.device, precision, keep=keep)
            self._networks[precision] = network
        return self._networks[precision]

    def _reserve(self, frames: int, height: int, width: int) -> None:
        if (size := self.needs.bytes_for(frames, height, width)) > self._reserved:
            self._reserved = size
            self.device.reserve(size)
