"""The ways to run a model, and which of them suit a model, a device and a precision.

| Path     | For                                   | What it does                           |
|----------|---------------------------------------|----------------------------------------|
| fused    | Compact and ESRGAN in fp16, on a GPU  | One Triton kernel for each layer       |
| bands    | ESRGAN on a GPU                       | The tail, a band of rows at a time     |
| strips   | Compact, ESRGAN, SPAN, fp32 on a CPU  | Only the pixels that are kept          |
| autocast | Any model in mixed precision          | `layers` or `plain` under fp16 autocast|
| layers   | Transformers and RealPLKSR            | Fused attention, and a quick group norm|
| plain    | Any model                             | Its own layers                         |
"""

import copy
from collections.abc import Callable

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor

from ..fast import compiler
from ..fast.bands import esrgan_in_bands
from ..fast.convnets import in_strips
from ..fast.fused import can_fuse, fuse, variants_of
from ..fast.layers import use_fast_layers
from ..fast.strips import Box, Workspace
from ..fast.structure import Compact, Esrgan, Structure, describe
from .copies import copy_layers, expose_overflow, infinity_to_nan
from .device import Device

Margins = tuple[int, int, int, int]  # top, bottom, left, right, in input pixels

# On fewer, Compact's own layers stay in the cache too, and have less to copy.
_LEAST_COMPACT_PIXELS = 8192


def choose_paths(
    structure: Structure | None, has_fast_layers: bool, device: Device, precision: str
) -> tuple[str, ...]:
    """The paths that may run, best first. The last is always the plain one."""
    suitable = {
        "fused": precision == "fp16" and can_fuse(structure) and can_run_kernel(device.where),
        "bands": isinstance(structure, Esrgan) and not device.is_cpu,
        "strips": structure is not None and device.is_cpu and precision == "fp32",
        "autocast": precision == "mixed",
        "layers": has_fast_layers,
        "plain": True,
    }
    return tuple(name for name, suits in suitable.items() if suits)


def can_run_kernel(where: torch.device) -> bool:
    return compiler.has_tensor_cores(where) and compiler.is_triton_installed()


def crop(images: Tensor, margins: Margins, scale: int) -> Tensor:
    top, bottom, left, right = (margin * scale for margin in margins)
    return images[..., top : images.shape[-2] - bottom, left : images.shape[-1] - right]


class PlainPath:
    def __init__(
        self, model: ImageModelDescriptor, dtype: torch.dtype, layout: torch.memory_format
    ) -> None:
        self.model = model
        self.dtype = dtype
        self._layout = layout

    def run(self, images: Tensor, model: ImageModelDescriptor | None = None) -> Tensor:
        """Runs the model, or a variant of it. spandrel pads the input and clamps the result."""
        # Always a copy, because some architectures scale their input in place.
        images = images.to(dtype=self.dtype, copy=True, memory_format=self._layout)
        result: Tensor = (model or self.model)(images)
        return result


class Path:
    """A faster way than the plain one. It equals that up to rounding."""

    probe_frames = 1  # spandrel promises batches for no architecture

    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        # The test suite compares every path with the plain one, but only on a CPU.
        self.needs_check = not device.is_cpu
        self._plain = plain
        self._model = plain.model

    def is_ready(self) -> bool:
        return True

    def end_job(self) -> None:
        pass

    def __call__(self, images: Tensor, margins: Margins) -> Tensor:
        return crop(self._plain.run(images, self._model), margins, self._model.scale)

    def _replace_forward(self, forward: Callable[[Tensor], Tensor]) -> None:
        self._model = copy.copy(self._model)
        self._model._call_fn = lambda model, images: infinity_to_nan(forward(images))


class _Strips(Path):
    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        super().__init__(plain, device, space)
        structure = _structure_of(plain)
        self._forward = in_strips(structure, space)
        self._least_pixels = _LEAST_COMPACT_PIXELS if isinstance(structure, Compact) else 0

    def __call__(self, images: Tensor, margins: Margins) -> Tensor:
        height, width = images.shape[2:]
        is_small = height * width < self._least_pixels and not any(margins)
        if is_small or not self._model.size_requirements.check(width, height):
            return super().__call__(images, margins)
        keep = Box(margins[0], height - margins[1], margins[2], width - margins[3])
        return self._forward(images, keep).clamp_(0, 1)


class _Bands(Path):
    probe_frames = 2

    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        super().__init__(plain, device, space)
        esrgan = _structure_of(plain)
        assert isinstance(esrgan, Esrgan)
        self._replace_forward(lambda images: esrgan_in_bands(esrgan, images))


class _Fused(Path):
    probe_frames = 2

    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        super().__init__(plain, device, space)
        forward, kernels = fuse(_structure_of(plain)), compiler.compiler_for(device.where)
        self._compiler = kernels
        self._variants = variants_of(forward, plain.model.input_channels)
        self._replace_forward(lambda images: forward(kernels.launch, images))

    def is_ready(self) -> bool:
        return self._compiler.is_ready(self._variants)

    def end_job(self) -> None:
        self._compiler.end_job()


class _Layers(Path):
    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        super().__init__(plain, device, space)
        self._model = copy_layers(plain.model)
        use_fast_layers(self._model.model, space if self._suits_strips(device) else None)

    def _suits_strips(self, device: Device) -> bool:
        return device.is_cpu and self._plain.dtype is torch.float32


class _Autocast(_Layers):
    def __init__(self, plain: PlainPath, device: Device, space: Workspace) -> None:
        super().__init__(plain, device, space)
        self.needs_check = True  # whether half precision will do depends on the weights
        expose_overflow(self._model.model)

    def __call__(self, images: Tensor, margins: Margins) -> Tensor:
        with torch.autocast(images.device.type, torch.float16):
            return super().__call__(images, margins)

    def _suits_strips(self, device: Device) -> bool:
        return False


def _structure_of(plain: PlainPath) -> Structure:
    structure = describe(plain.model.model)
    assert structure is not None
    return structure


PATHS: dict[str, type[Path]] = {
    "fused": _Fused,
    "bands": _Bands,
    "strips": _Strips,
    "autocast": _Autocast,
    "layers": _Layers,
}
