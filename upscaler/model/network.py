"""A private copy of a model, on the device and in the precision that it runs in."""

import copy
import logging

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor

from ..fast.attention import window_groups
from ..fast.strips import Workspace
from .copies import copy_model
from .device import DTYPES, Device
from .paths import PATHS, Margins, Path, PlainPath, crop
from .receptive_field import pattern

_log = logging.getLogger("encore")

# How close to the plain layers a path must come on first use, as a signal-to-noise ratio in dB.
_LEAST_DECIBELS, _LEAST_DECIBELS_IN_BF16 = 55, 40
# Past one band of ESRGAN's tail and one block of the fused kernel, and a multiple of neither.
_PROBE_SIZE = (140, 76)


class Network:
    """The model itself belongs to the host and to other nodes, and is never touched.

    Each call takes the first of the paths that is ready and has not been switched off.
    """

    def __init__(
        self, model: ImageModelDescriptor, device: Device, precision: str, paths: tuple[str, ...]
    ) -> None:
        self.path = paths[0]  # the one that the last call took
        self.device = device
        self._precision = precision
        self._model = copy.copy(model)
        self._dtype = DTYPES[precision]
        self._space = Workspace()
        self._layout = torch.channels_last
        self._plain = self._copy()
        self._names = list(paths[:-1])
        self._paths: dict[str, Path] = {}
        self._checked: set[str] = set()

    def __call__(self, images: Tensor, margins: Margins) -> Tensor:
        """Upscales (B, C, H, W) in 0..1 and drops the margins. What overflowed comes out as NaN."""
        for name in list(self._names):
            try:
                if (path := self._ready_path(name)) is not None:
                    self.path = name
                    return path(images, margins)
            except Exception as error:  # whatever fails here, the model's own layers may not
                if self.device.is_out_of_memory(error):
                    raise
                self._switch_off(name, f"{type(error).__name__}: {error}".strip().splitlines()[0])
        self.path = "plain"
        return self.plainly(images, margins)

    def plainly(self, images: Tensor, margins: Margins = (0, 0, 0, 0)) -> Tensor:
        """The same by the model's own layers, in which a NaN spreads no farther than they look."""
        try:
            return crop(self._plain.run(images), margins, self._model.scale)
        except RuntimeError as error:
            if self._layout is not torch.channels_last or self.device.is_out_of_memory(error):
                raise
        # Some architectures take views that only the default layout allows.
        self._layout = torch.contiguous_format
        self._plain = self._copy()
        return self.plainly(images, margins)

    def release(self, *, keep_workspace: bool) -> None:
        """Frees the memory that is reused from tile to tile. The weights stay for the next job."""
        if not keep_workspace:
            self._space.clear()
        window_groups.cache_clear()
        for path in self._paths.values():
            path.end_job()

    def _copy(self) -> PlainPath:
        private = copy_model(self._model, self.device.where, self._dtype, self._layout)
        return PlainPath(private, self._dtype, self._layout)

    def _ready_path(self, name: str) -> Path | None:
        if name not in self._paths:
            self._paths[name] = PATHS[name](self._plain, self.device, self._space)
        path = self._paths[name]
        if not path.is_ready():
            return None
        if path.needs_check and name not in self._checked:
            decibels = self._compare(path)
            least = _LEAST_DECIBELS_IN_BF16 if self._precision == "bf16" else _LEAST_DECIBELS
            if not decibels >= least:  # NaN fails too
                self._switch_off(name, f"it is {decibels:.0f} dB from them, not {least}")
                return None
            self._checked.add(name)
        return path

    def _compare(self, path: Path) -> float:
        image = pattern(self._model.input_channels, *_PROBE_SIZE, finest=1)
        images = torch.cat([image, image.flip(3)][: path.probe_frames]).to(self.device.where)
        error = self.plainly(images).float() - path(images, (0, 0, 0, 0)).float()
        return float(error.square().mean().log10() * -10)

    def _switch_off(self, name: str, cause: str) -> None:
        self._names.remove(name)
        if name in self._paths:
            self._paths.pop(name).end_job()
        architecture = self._model.architecture.name
        _log.warning(
            'Encore: the "%s" path is off for this %s model, in favour of its own layers: %s',
            *(name, architecture, cause),
        )
