"""A model's identity: its weights as loaded and its architecture, never its file name."""

import itertools

import spandrel
import torch
import xxhash
from spandrel import ImageModelDescriptor


def model_digest(model: ImageModelDescriptor) -> str:
    """Hashed anew for every job, since any node may have changed the model in place."""
    module = model.model
    described = [
        spandrel.__version__,
        model.architecture.id,
        model.scale,
        model.size_requirements,
        getattr(module, "hyperparameters", None),
    ]
    state = xxhash.xxh3_128(repr(described).encode())
    for name, layer in module.named_modules():
        # extra_repr holds what weights do not show, such as circular padding or a slope.
        state.update(f"{name} {type(layer).__qualname__} {layer.extra_repr()}".encode())
        for role, tensor in itertools.chain(layer._parameters.items(), layer._buffers.items()):
            if tensor is not None:
                state.update(f"{role} {tensor.dtype} {tensor.shape}".encode())
                state.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return state.hexdigest()


def is_patched(model: ImageModelDescriptor) -> bool:
    """Whether other code has hooked into the model, so that no digest tells what it computes."""
    for layer in model.model.modules():
        hooks = (*layer._forward_hooks.values(), *layer._forward_pre_hooks.values())
        if any(not hook.__module__.startswith(("torch.nn.", "spandrel")) for hook in hooks):
            return True
        if "forward" in vars(layer) or "_conv_forward" in vars(layer):
            return True
    return False
