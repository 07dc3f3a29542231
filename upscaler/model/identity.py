"""A model's identity: its weights as loaded and its architecture, never its file name."""

from collections.abc import Iterable

import spandrel
import torch
import xxhash
from spandrel import ImageModelDescriptor
from torch import Tensor, nn


class Layers:
    """A model's layers as they were when this was made, which is quick to compare with later."""

    def __init__(self, model: ImageModelDescriptor) -> None:
        named = list(model.model.named_modules())
        self._layers = [layer for _, layer in named]
        self._attributes = [dict(vars(it)) for it in (model, *self._layers)]
        self._children = [dict(layer._modules) for layer in self._layers]
        self._shapes = [(tensor.dtype, tensor.shape) for tensor in self.tensors()]
        described = [
            spandrel.__version__,
            model.architecture.id,
            model.scale,
            model.size_requirements,
            getattr(model.model, "hyperparameters", None),
            # extra_repr holds what weights do not show, such as circular padding or a slope.
            [(name, type(layer).__qualname__, layer.extra_repr()) for name, layer in named],
            [[*layer._parameters, *layer._buffers] for layer in self._layers],
            self._shapes,
        ]
        self._description = xxhash.xxh3_128_digest(repr(described).encode())

    def are_unchanged(self, model: ImageModelDescriptor) -> bool:
        """Whether everything is as it was, apart from the weights' values."""
        try:
            return (
                self._attributes == [vars(it) for it in (model, *self._layers)]
                and self._children == [layer._modules for layer in self._layers]
                and self._shapes == [(tensor.dtype, tensor.shape) for tensor in self.tensors()]
            )
        except (RuntimeError, ValueError):  # an attribute is now another tensor or array
            return False

    def are_patched(self) -> bool:
        """Whether other code has hooked into the model, so that no digest describes it."""
        return any(map(_is_patched, self._layers))

    def tensors(self) -> list[Tensor]:
        return [
            tensor
            for layer in self._layers
            for group in (layer._parameters, layer._buffers)
            for tensor in group.values()
            if tensor is not None
        ]

    def digest(self) -> str:
        """Reads every weight each time.

        A node can change a weight in place without leaving any other trace: the host loads models
        in inference mode, where tensors have no version counter.
        """
        state = xxhash.xxh3_128(self._description)
        for tensor in _in_main_memory(self.tensors()):
            plain = tensor.detach().contiguous()
            state.update(
                (plain.view(torch.int16) if plain.dtype is torch.bfloat16 else plain).numpy().data
            )
        return state.hexdigest()


def model_digest(model: ImageModelDescriptor) -> str:
    return Layers(model).digest()


def _in_main_memory(tensors: list[Tensor]) -> Iterable[Tensor]:
    """The stock node leaves a model on the GPU. Its bytes then come back in one copy."""
    if all(tensor.is_cpu for tensor in tensors) or len({it.device for it in tensors}) > 1:
        return (tensor.cpu() for tensor in tensors)
    return [torch.cat([it.detach().reshape(-1).view(torch.uint8) for it in tensors]).cpu()]


def _is_patched(layer: nn.Module) -> bool:
    if layer._forward_hooks or layer._forward_pre_hooks:
        hooks = (*layer._forward_hooks.values(), *layer._forward_pre_hooks.values())
        if any(not hook.__module__.startswith(("torch.nn.", "spandrel")) for hook in hooks):
            return True
    return "forward" in vars(layer) or "_conv_forward" in vars(layer)
