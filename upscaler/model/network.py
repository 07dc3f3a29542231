"""A private copy of a model, on the device and in the precision and layout that it runs in."""

import copy
import itertools
from collections import OrderedDict

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor, nn

from ..fast.convnets import in_strips
from ..fast.strips import Box
from ..fast.swin import fuse_attention
from .device import Device
from .identity import is_patched

Margins = tuple[int, int, int, int]  # top, bottom, left, right, in input pixels


class Network:
    """The model itself belongs to the host and to other nodes, and is never touched."""

    def __init__(self, model: ImageModelDescriptor, device: Device, dtype: torch.dtype) -> None:
        self.scale = model.scale
        self._original = model
        self._device = device
        self._dtype = dtype
        self._arrange(torch.channels_last)
        self._in_strips = None
        if device.where.type == "cpu" and dtype is torch.float32 and not is_patched(model):
            self._in_strips = in_strips(self._model.model)
            fuse_attention(self._model.model)

    def __call__(self, images: Tensor, margins: Margins) -> Tensor:
        """Upscale (B, C, H, W) in 0..1 and drop the margins. What overflowed comes out as NaN."""
        height, width = images.shape[2:]
        if self._in_strips is not None and self._original.size_requirements.check(width, height):
            keep = Box(margins[0], height - margins[1], margins[2], width - margins[3])
            return self._in_strips(images, keep).clamp_(0, 1)
        return self.plainly(images, margins)

    def plainly(self, images: Tensor, margins: Margins) -> Tensor:
        """The same by the model's own layers, in which a NaN spreads no farther than they look."""
        try:
            result = self._run(images)
        except RuntimeError as error:
            if self._layout is not torch.channels_last or self._device.is_out_of_memory(error):
                raise
            # Some architectures take views that only the default layout allows.
            self._arrange(torch.contiguous_format)
            result = self._run(images)
        return crop(result, margins, self.scale)

    def _run(self, images: Tensor) -> Tensor:
        # Always a copy: some architectures scale their input in place.
        where = self._device.where
        images = images.to(where, self._dtype, copy=True, memory_format=self._layout)
        result: Tensor = self._model(images)
        return result

    def _arrange(self, layout: torch.memory_format) -> None:
        self._layout = layout
        module = self._copy(self._original.model, {})
        if self._dtype is not torch.float32:
            module._forward_hooks = OrderedDict(module._forward_hooks)
            module.register_forward_hook(_expose_overflow)
        self._model = copy.copy(self._original)
        self._model._model = module

    def _copy(self, layer: nn.Module, copies: dict[nn.Module, nn.Module]) -> nn.Module:
        """Not deepcopy: the host hangs device handles on a model, and those cannot be copied."""
        if layer not in copies:
            twin = copies[layer] = object.__new__(type(layer))
            vars(twin).update(
                vars(layer),
                training=False,
                _parameters={
                    name: None if tensor is None else nn.Parameter(self._move(tensor), False)
                    for name, tensor in layer._parameters.items()
                },
                _buffers={
                    name: None if tensor is None else self._move(tensor)
                    for name, tensor in layer._buffers.items()
                },
                _modules={
                    name: None if child is None else self._copy(child, copies)
                    for name, child in layer._modules.items()
                },
            )
        return copies[layer]

    def _move(self, tensor: Tensor) -> Tensor:
        dtype = self._dtype if tensor.is_floating_point() else tensor.dtype
        layout = self._layout if tensor.ndim == 4 else torch.preserve_format
        return tensor.detach().to(self._device.where, dtype, copy=True, memory_format=layout)


def crop(images: Tensor, margins: Margins, scale: int) -> Tensor:
    top, bottom, left, right = (margin * scale for margin in margins)
    return images[..., top : images.shape[-2] - bottom, left : images.shape[-1] - right]


def weight_count(model: ImageModelDescriptor) -> int:
    tensors = itertools.chain(model.model.parameters(), model.model.buffers())
    return sum(tensor.numel() for tensor in tensors)


def _expose_overflow(layer: nn.Module, inputs: object, output: object) -> object:
    """spandrel clamps its result, which would pass an infinity off as black or white."""
    nan = torch.nan
    return output.nan_to_num(nan, nan, nan) if isinstance(output, Tensor) else output
