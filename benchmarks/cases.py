"""The models and images that upscaling is measured on, written MODEL:WIDTHxHEIGHT[xFRAMES]."""

from dataclasses import dataclass
from functools import cached_property, partial

import common
import numpy as np
import torch
from spandrel import ImageModelDescriptor
from spandrel.architectures import ATD, DAT, DRCT, HAT, PLKSR, RGT, SPAN, Swin2SR, SwinIR
from support import material
from torch.utils.flop_counter import FlopCounterMode

_WIDE = {"upscale": 4, "embed_dim": 180, "num_heads": [6] * 6}
_SWIN = {**_WIDE, "depths": [6] * 6, "mlp_ratio": 2, "upsampler": "pixelshuffle"}
_LIGHT = {"upscale": 4, "embed_dim": 60, "upsampler": "pixelshuffledirect"}
_RECTANGLES = {"depth": [6] * 6, "split_size": [8, 32]}
# The sizes of their papers, with random weights, which are good for timing only.
RANDOM_MODELS = {
    "swinir-light": partial(
        SwinIR.SwinIR, **_LIGHT, depths=[6] * 4, num_heads=[6] * 4, mlp_ratio=2, window_size=8
    ),
    "dat-light": partial(
        DAT.DAT,
        **_LIGHT,
        depth=[18],
        num_heads=[6],
        expansion_factor=2,
        split_size=[8, 32],
        resi_connection="3conv",
    ),
    "swinir": partial(SwinIR.SwinIR, **_SWIN, window_size=8),
    "swin2sr": partial(Swin2SR.Swin2SR, **_SWIN, window_size=8),
    "hat": partial(HAT.HAT, **_SWIN, window_size=16),
    "drct": partial(DRCT.DRCT, **_SWIN, window_size=16),
    "atd": partial(ATD.ATD, **{**_SWIN, "embed_dim": 210}, window_size=16, num_tokens=128),
    "dat2": partial(DAT.DAT, **_WIDE, **_RECTANGLES, expansion_factor=2),
    "rgt": partial(RGT.RGT, **_WIDE, **_RECTANGLES, mlp_ratio=2),
    "realplksr": partial(PLKSR.RealPLKSR, upscaling_factor=4),
    "span": partial(SPAN.SPAN, num_in_ch=3, num_out_ch=3, upscale=4),
}


@dataclass(frozen=True)
class Case:
    name: str
    width: int
    height: int
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Case":
        name, size = text.split(":")
        return cls(name, *map(int, size.split("x")))

    def __str__(self) -> str:
        frames = f"{self.count} of " if self.count > 1 else ""
        return f"{self.name}, {frames}{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height * self.count

    @cached_property
    def model(self) -> ImageModelDescriptor:
        if self.name in RANDOM_MODELS:
            return material.random_model(RANDOM_MODELS[self.name])
        return material.real_model(self.name)

    def frames(self, take: int = 0, *, retouched: bool = False) -> np.ndarray:
        """A pan across real photos. The retouch is 20 px wide, on a corner where tiles meet.

        Each case and take is a hair darker than the others, so that none reuses another's tiles.
        """
        white = np.float32(255 + (self.pixels % 997 + 1000 * take) / 1e4)
        wide = material.photo(self.width + 3 * self.count, self.height) / white
        frames = np.stack([wide[:, 3 * at : 3 * at + self.width] for at in range(self.count)])
        if retouched:
            y, x = (min(502, side // 2) for side in (self.height, self.width))
            frames[0, y : y + 20, x : x + 20] = 0.5
        return frames

    def limit(self, rate: float) -> float:
        """Seconds for the untiled model's arithmetic at this many operations a second."""
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            self.model.model(torch.zeros(1, 3, 64, 64))
        return counter.get_total_flops() / 64**2 * self.pixels / rate


def peak_rate(device: str = "cpu", dtype: torch.dtype = torch.float32) -> float:
    """The best of a matrix product and a convolution: BLAS is not at its peak on every CPU."""
    side = 2048 if device == "cpu" else 8192
    matrix = torch.rand(side, side, device=device, dtype=dtype)
    images, kernels = (
        torch.rand(count, 256, size, size, device=device, dtype=dtype).to(
            memory_format=torch.channels_last
        )
        for count, size in ((1, 130), (256, 3))
    )
    product = common.median_time(lambda: (matrix @ matrix)[0, 0].item())
    convolution = common.median_time(lambda: torch.conv2d(images, kernels)[0, 0, 0, 0].item())
    return max(2 * side**3 / product, 2 * kernels.numel() * 128**2 / convolution)
