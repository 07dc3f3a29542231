"""Shows what Encore, and then the stock node's call, would ask of the host for a model on a GPU."""

import inspect
import sys
from types import SimpleNamespace
from unittest.mock import patch

import torch
from comfy import model_management

from .declare import NODE_CLASS_MAPPINGS, declare

__all__ = ["NODE_CLASS_MAPPINGS"]


class _AskedError(Exception):
    pass


def _first_request(ask):
    signature = inspect.signature(model_management.free_memory)

    def free_memory(*arguments, **named):
        given = signature.bind(*arguments, **named).arguments
        raise _AskedError([int(given["memory_required"]), given["for_dynamic"]])

    with patch.object(model_management, "free_memory", free_memory):
        try:
            ask()
        except _AskedError as asked:
            return asked.args[0]
    return None


@declare("ProbeGpuRequest", {"megabytes": "INT", "dynamic": "BOOLEAN"}, OUTPUT_NODE=True)
def gpu_request(megabytes, dynamic):
    (encore,) = (module for name, module in [*sys.modules.items()] if name.endswith(".host.device"))
    patcher = type("WeightlessPatcher", (), {})()
    patcher.load_device, patcher.is_dynamic = torch.device("cuda"), lambda: dynamic
    patcher.model_patches_models, patcher.is_clone = list, lambda other: False
    loaded = SimpleNamespace(model=patcher, device=patcher.load_device)
    loaded.model_memory, loaded.model_memory_required = int, lambda device: 0
    size = megabytes * 10**6
    with patch.multiple(
        model_management,
        should_use_fp16=lambda where: True,
        get_total_memory=lambda where: 2**33,
        LoadedModel=lambda model: loaded,
        current_loaded_models=[],
    ):
        device = encore.device_for(SimpleNamespace(patcher=patcher))
        ours = _first_request(lambda: device.reserve(size))
        stock = _first_request(lambda: model_management.load_models_gpu([patcher], size))
    return {"ui": {"text": [[ours, stock]]}}
