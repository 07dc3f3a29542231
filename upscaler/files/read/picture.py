"""What each reader makes of a file, and the ways in which it refuses one."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...options import UpscaleError
from ...pixels import WHITE, Frames
from ..metadata.bundle import Metadata, Size
from ..metadata.colour import Colour

Samples = NDArray[Any]  # (height, width, channels), of uint8 or uint16, with straight alpha

_MOST_SCRATCH_IN_MEMORY = 128_000_000
# For each EXIF orientation: whether to swap the axes, and then the steps down and across.
_TO_UPRIGHT = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class DamagedFileError(UpscaleError):
    def __init__(self, detail: object) -> None:
        super().__init__(f"It is truncated or damaged ({detail}).")


class UnsupportedError(UpscaleError):
    """The file is sound, but of a kind that Encore does not read."""

    def __init__(self, kind: str, advice: str = "save it as a PNG or a plain TIFF first") -> None:
        super().__init__(f"It is {kind}, which is not supported; {advice}.")


def animation_error() -> UpscaleError:
    return UpscaleError("It is an animation; save its frames as single images first.")


@dataclass(frozen=True)
class Picture:
    """A file whose header has been read. It can be decoded while the file is open."""

    size: Size  # of what `decode` returns
    decode: Callable[[], Samples]
    metadata: Metadata = field(default_factory=Metadata)
    colour: Colour = field(default_factory=Colour)
    is_upright: bool = False  # whether the decoder has already applied the orientation

    @property
    def _orientation(self) -> int:
        return 1 if self.is_upright else self.metadata.orientation

    @property
    def upright_size(self) -> Size:
        return self.size[::-1] if self._orientation > 4 else self.size

    def frames(self) -> Frames:
        """The one frame, upright."""
        swap, down, across = _TO_UPRIGHT[self._orientation]
        samples = self.decode()
        upright = (samples.swapaxes(0, 1) if swap else samples)[::down, ::across]
        # A side of one pixel counts as contiguous with any step, but torch refuses a negative one.
        return (upright.copy() if -1 in (down, across) else np.ascontiguousarray(upright))[None]


def scratch_file(size: int) -> IO[bytes]:
    """For about this many bytes. A large one is on disk, and has no name there."""
    return tempfile.TemporaryFile() if size > _MOST_SCRATCH_IN_MEMORY else io.BytesIO()


def widen(samples: Samples, bits: int) -> Samples:
    """From 10 or 12 bits to 16, so that white stays white."""
    top = 2**bits - 1
    table: Samples = np.rint(np.arange(top + 1) * (WHITE / top)).astype(np.uint16)
    return table.take(samples, mode="clip")


def unpremultiply(samples: Samples) -> None:
    """In place. A colour that is brighter than its alpha allows is clipped to white."""
    white = np.iinfo(samples.dtype).max
    for row in samples:
        gain = np.float32(white) / np.maximum(row[:, -1:], 1)
        row[:, :-1] = np.rint(np.minimum(row[:, :-1] * gain, white))
