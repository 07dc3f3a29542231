"""Turning windows of the input into finished tiles, whatever memory or precision allow."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from spandrel import ImageModelDescriptor

from ..options import UpscaleError
from ..pixels import WHITE, Pixels, to_float
from ..tiling.canvas import fill
from ..tiling.plan import USUAL_FIELD, ReceptiveField, plan_for
from ..tiling.stitch import stitch
from .channels import output_channels, run_on_any
from .device import DTYPES, Device
from .network import Margins, Network, weight_count
from .receptive_field import measure_field

# How many full tiles go in one batch, in half precision. spandrel promises batches for no
# architecture, and some do fail on them, so only those known to be safe are listed.
BATCHES: dict[str, dict[str, int]] = {"cpu": {}, "gpu": {"Compact": 4, "SPAN": 4, "ESRGAN": 2}}
_FULL_TILE = 608 * 608
_LARGEST_BATCH = 16
_SMALLEST_PART = 48
# Activations per output pixel: three layers of 64 channels, as in the last stage of an RRDB.
_VALUES_PER_PIXEL = 192


class Runner:
    """`splits` is how often a window is halved before the model sees it. It only ever rises."""

    def __init__(self, model: ImageModelDescriptor, device: Device, precision: str) -> None:
        self.model = model
        self.device = device
        self.precision = precision
        self.splits = 0
        batch = BATCHES["cpu" if device.where.type == "cpu" else "gpu"].get(
            model.architecture.id, 0
        )
        self._batch_pixels = batch * _FULL_TILE * 2 // DTYPES[precision].itemsize
        self._reserved = 0
        self._networks: dict[str, Network] = {}

    def batch_size(self, height: int, width: int) -> int:
        return max(1, min(self._batch_pixels // (height * width), _LARGEST_BATCH))

    @cached_property
    def receptive_field(self) -> ReceptiveField:
        self._reserve(128 * 128)
        with torch.inference_mode():
            whole = partial(self._forward, margins=(0, 0, 0, 0), plainly=True)
            return measure_field(whole, self.model.input_channels, self.model.scale)

    def run(self, windows: Sequence[NDArray[np.generic]], margins: Margins) -> list[Pixels]:
        """Upscale windows of one shape. Short of memory: one at a time, then in smaller parts."""
        while True:
            try:
                if self.splits:
                    return [self._run_in_parts(window, margins) for window in windows]
                size = self.batch_size(*windows[0].shape[:2])
                batches = (windows[at : at + size] for at in range(0, len(windows), size))
                return [tile for batch in batches for tile in self._run_batch(batch, margins)]
            except Exception as error:
                if not self.device.is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback would keep the failed attempt's memory alive.
            if len(windows) > 1 and self._batch_pixels:
                self._batch_pixels = 0
            elif self._part_size(windows[0], self.splits) > _SMALLEST_PART:
                self.splits += 1
            else:
                raise UpscaleError(f"{self.device.where} is out of memory, even for small tiles.")

    def _run_batch(self, windows: Sequence[NDArray[np.generic]], margins: Margins) -> list[Pixels]:
        self._reserve(len(windows) * windows[0].shape[0] * windows[0].shape[1])
        with torch.inference_mode():
            stacked = torch.from_numpy(np.stack([to_float(window) for window in windows]))
            images = stacked.to(self.device.where).permute(0, 3, 1, 2)
            result = run_on_any(self._forward, self.model, images, margins).float()
            for at in result.sum((1, 2, 3)).isnan().nonzero().flatten().tolist():
                result[at] = self._redo_in_fp32(images[at : at + 1], margins)
            # Quantised where it was made, which halves the bytes to copy. Not every device has
            # uint16, so the values travel as the int16 with the same bits.
            levels = result.permute(0, 2, 3, 1).clamp_(0, 1).mul_(WHITE).round_().to(torch.int32)
            bits = levels.to(torch.int16, memory_format=torch.contiguous_format).cpu()
        return list(bits.numpy().view(np.uint16))

    def _forward(
        self, images: torch.Tensor, margins: Margins, *, plainly: bool = False
    ) -> torch.Tensor:
        network = self._network(self.precision)
        try:
            return (network.plainly if plainly else network)(images, margins)
        except RuntimeError as error:
            if self.device.is_out_of_memory(error) or network is self._networks.get("fp32"):
                raise
        # Some architectures claim a half precision that one of their layers does not have.
        self._networks[self.precision] = self._network("fp32")
        return self._forward(images, margins, plainly=plainly)

    def _redo_in_fp32(self, image: torch.Tensor, margins: Margins) -> torch.Tensor:
        result = run_on_any(self._network("fp32"), self.model, image, margins)[0]
        if result.isnan().any():
            raise UpscaleError("The model gives NaN even in fp32; its file is probably damaged.")
        return result

    def _run_in_parts(self, window: NDArray[np.generic], margins: Margins) -> Pixels:
        height, width, channels = window.shape
        scale = self.model.scale
        grid = plan_for(self._part_size(window, self.splits), USUAL_FIELD).grid(
            height, width, scale
        )
        parts = (
            self._run_batch([window[rows.read, columns.read]], rows.margins + columns.margins)[0]
            for rows, columns in grid.cells
        )
        shape = (1, height * scale, width * scale, output_channels(self.model, channels))
        whole = fill(np.empty(shape, np.uint16), stitch(grid, 1, parts))[0]
        top, bottom, left, right = (margin * scale for margin in margins)
        return np.ascontiguousarray(whole[top : shape[1] - bottom, left : shape[2] - right])

    @staticmethod
    def _part_size(window: NDArray[np.generic], splits: int) -> int:
        return max(math.ceil(max(window.shape[:2]) / 2**splits / 16) * 16, _SMALLEST_PART)

    def _network(self, precision: str) -> Network:
        if precision not in self._networks:
            self._networks[precision] = Network(self.model, self.device, DTYPES[precision])
        return self._networks[precision]

    def _reserve(self, pixels: int) -> None:
        if pixels > self._reserved:
            self._reserved = pixels
            values = weight_count(self.model) + pixels * self.model.scale**2 * _VALUES_PER_PIXEL
            self.device.reserve(values * DTYPES[self.precision].itemsize)
