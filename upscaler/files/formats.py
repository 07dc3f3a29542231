"""The formats that Encore writes, and their limits."""

import math
from dataclasses import astuple, dataclass, field
from pathlib import Path

from ...cache_backend.keys import digest, digest_json
from ...cache_backend.machine import free_space
from ...cache_backend.units import format_size
from ..options import UpscaleError
from ..pixels import Shape
from .metadata.colour import Colour

DEFAULT_QUALITY = 92
# In every file's key. Raise it whenever the same pixels would be stored as other bytes.
_ENCODER_REVISION = 3


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    longest_side: int
    depths: tuple[int, ...]
    lossy: bool = False


FORMATS = {
    "png": Format((".png",), 1_000_000, (8, 16)),
    "png16": Format((".png",), 1_000_000, (16,)),
    "jpeg": Format((".jpg", ".jpeg"), 65_500, (8,), lossy=True),
    "webp": Format((".webp",), 16_383, (8,), lossy=True),
    "tiff": Format((".tif", ".tiff"), 1_000_000, (8, 16)),
}


@dataclass(frozen=True)
class FileOptions:
    """Everything but the pixels that decides the stored bytes of a file."""

    format: str
    quality: int = DEFAULT_QUALITY
    source_depth: int = 8
    colour: Colour = field(default_factory=Colour)

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UpscaleError(f"format must be one of {', '.join(FORMATS)}.")
        if not 1 <= self.quality <= 100:
            raise UpscaleError("quality must be from 1 to 100.")

    @property
    def depth(self) -> int:
        depths = FORMATS[self.format].depths
        return self.source_depth if self.source_depth in depths else depths[0]

    def key_parts(self) -> dict[str, str]:
        tags = astuple(self.colour)
        return {
            "format": self.format,
            "depth": str(self.depth),
            "quality": str(self.quality) if FORMATS[self.format].lossy else "lossless",
            "colour profile": digest_json(list(map(digest, tags))) if any(tags) else "none",
            "encoder": str(_ENCODER_REVISION),
        }

    def raw_size(self, shape: Shape) -> int:
        return math.prod(shape) * self.depth // 8

    def check(self, shape: Shape, folder: Path) -> None:
        """Refuse, before any work, what the format or the disk cannot hold."""
        limits = FORMATS[self.format]
        if max(shape[1:3]) > limits.longest_side:
            raise UpscaleError(
                f"The result is {shape[2]} x {shape[1]} pixels, but {self.format} "
                f"holds at most {limits.longest_side} on a side."
            )
        least = self.raw_size(shape) // (50 if limits.lossy else 4)
        if least > (free := free_space(folder)):
            raise UpscaleError(
                f"The result needs {format_size(least)} or more, "
                f"but {folder} has {format_size(free)} free."
            )
