"""Private copies of a model. Not deepcopy: the host hangs device handles on a model."""

import copy
from collections import OrderedDict
from collections.abc import Callable

import torch
from spandrel import ImageModelDescriptor
from torch import Tensor, nn


def copy_model(
    model: ImageModelDescriptor,
    where: torch.device,
    dtype: torch.dtype,
    layout: torch.memory_format,
) -> ImageModelDescriptor:
    """A copy with weights of its own."""

    def move(tensor: Tensor) -> Tensor:
        kind = dtype if tensor.is_floating_point() else tensor.dtype
        order = layout if tensor.ndim == 4 else torch.preserve_format
        return tensor.detach().to(where, kind, copy=True, memory_format=order)

    twin = _copy_with(model, move)
    if dtype is not torch.float32:
        expose_overflow(twin.model)
    return twin


def copy_layers(model: ImageModelDescriptor) -> ImageModelDescriptor:
    """A copy that shares the weights, and whose layers can be given other methods."""
    return _copy_with(model, Tensor.detach)


def expose_overflow(module: nn.Module) -> None:
    """spandrel clamps its result, which would pass an infinity off as black or white."""

    def hook(layer: nn.Module, inputs: object, output: object) -> object:
        return infinity_to_nan(output) if isinstance(output, Tensor) else output

    module._forward_hooks = OrderedDict(module._forward_hooks)
    module.register_forward_hook(hook)


def infinity_to_nan(images: Tensor) -> Tensor:
    return images.nan_to_num_(torch.nan, torch.nan, torch.nan)


def _copy_with(
    model: ImageModelDescriptor, convert: Callable[[Tensor], Tensor]
) -> ImageModelDescriptor:
    twin = copy.copy(model)
    twin._model = _copy_layer(model.model, convert, {})
    return twin


def _copy_layer(
    layer: nn.Module, convert: Callable[[Tensor], Tensor], copies: dict[nn.Module, nn.Module]
) -> nn.Module:
    if layer not in copies:
        twin = copies[layer] = object.__new__(type(layer))
        vars(twin).update(
            vars(layer),
            training=False,
            _parameters={
                name: None if tensor is None else nn.Parameter(convert(tensor), False)
                for name, tensor in layer._parameters.items()
            },
            _buffers={
                name: None if tensor is None else convert(tensor)
                for name, tensor in layer._buffers.items()
            },
            _modules={
                name: None if child is None else _copy_layer(child, convert, copies)
                for name, child in layer._modules.items()
            },
        )
    return copies[layer]
