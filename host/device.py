"""The host's device, and asking the host for its memory."""

from typing import Any

import torch
from comfy import model_management

from ..upscaler.fast.compiler import has_tensor_cores, is_triton_installed
from ..upscaler.model.device import Device
from . import internals


def device_for(model: Any) -> Device:
    patcher = getattr(model, "patcher", None)
    where = model_management.get_torch_device() if patcher is None else patcher.load_device
    if where.type == "cpu":
        return Device(where, is_out_of_memory=internals.is_device_full)
    return Device(
        where,
        likes_half=model_management.should_use_fp16(where),
        memory=model_management.get_total_memory(where),
        reserve=lambda size: _reserve(size, where, patcher),
        is_out_of_memory=internals.is_device_full,
    )


def triton_would_help() -> bool:
    """Whether installing Triton would give ESRGAN and Compact models the fused kernel here."""
    return not is_triton_installed() and has_tensor_cores(model_management.get_torch_device())


def _reserve(size: int, where: torch.device, patcher: Any) -> None:
    """Asks as the host does when it loads a model for the stock node.

    The margin is the one that `--reserve-vram` sets. Under dynamic VRAM other models give their
    memory up as it is needed, and `for_dynamic` keeps the host from unloading them beforehand.
    """
    margin = model_management.extra_reserved_memory()
    wanted = max(size + margin, model_management.minimum_inference_memory())
    is_dynamic = patcher is not None and patcher.is_dynamic()
    model_management.free_memory(wanted, where, for_dynamic=is_dynamic)
