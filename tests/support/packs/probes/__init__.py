"""A custom-node pack that lets tests and benchmarks look inside the host."""

import copy
import os
import time

import comfy.model_management
import comfy.utils
import folder_paths
import numpy as np
import torch
import xxhash
from aiohttp import web
from comfy_execution.caching import BasicCache, CacheKeySetInputSignature
from server import PromptServer

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare


def describe(value):
    """Everything about a value that a wrong restore could change."""
    if isinstance(value, torch.Tensor):
        flat = value.contiguous().as_strided((value.numel(),), (1,))
        bits = xxhash.xxh3_64(flat.view(torch.uint8).numpy()).hexdigest()
        return f"{value.dtype}{list(value.shape)}:{bits}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({', '.join(map(describe, value))})"
    if hasattr(value, "__dict__"):
        return type(value).__name__ + describe(vars(value))
    return repr(value)


@declare("ProbeShow", {"value": "*"}, OUTPUT_NODE=True)
def show(value):
    return {"ui": {"text": [describe(value)]}}


@declare("ProbeTimeClone", {"image": "IMAGE"}, OUTPUT_NODE=True)
def time_clone(image):
    started = time.perf_counter()
    twin = image.clone()
    seconds = time.perf_counter() - started
    del twin
    return {"ui": {"text": [seconds]}}


@declare("ProbeShape", {"image": "IMAGE"}, OUTPUT_NODE=True)
def shape(image):
    return {"ui": {"text": [list(image.shape)], "mean": [float(image[-1].mean())]}}


@declare("ProbeLoadArray", {"name": "STRING"}, ("IMAGE",))
def load_array(name):
    return (torch.from_numpy(np.load(os.path.join(folder_paths.get_input_directory(), name))),)


@declare("ProbeHalfBatched", {"upscale_model": "UPSCALE_MODEL", "image": "IMAGE"}, ("IMAGE",))
def half_batched(upscale_model, image):
    """What the popular batched packs do. A CPU has no quick fp16, so half is bf16 here."""
    model, images = copy.deepcopy(upscale_model.model).bfloat16(), image.movedim(-1, 1)

    def run(part):
        return model(part.bfloat16()).float().clamp(0, 1)

    if max(images.shape[2:]) <= 512:
        return (torch.cat([run(batch) for batch in images.split(16)]).movedim(1, -1),)
    return (comfy.utils.tiled_scale(images, run, 512, 512, 32, upscale_model.scale).movedim(1, -1),)


@declare("ProbeCompare", {"image": "IMAGE", "reference": "STRING"}, OUTPUT_NODE=True)
def compare(image, reference):
    error = (image - torch.from_numpy(np.load(reference))).abs()
    decibels = -10 * np.log10(max(float(error.square().mean(dtype=torch.float64)), 1e-20))
    return {"ui": {"text": [[decibels, float(error.max())]]}}


@declare("ProbeModelAfter", {"model": "UPSCALE_MODEL", "after": "*"}, ("UPSCALE_MODEL",))
def model_after(model, after):
    return (model,)


@declare("ProbeCancelAt", {"image": "IMAGE", "step": "INT"}, ("IMAGE",))
def cancel_at(image, step):
    """Do what the Cancel button does, once the next progress bar has reached this step."""
    update = comfy.utils.ProgressBar.update_absolute

    def update_and_cancel(bar, value, *rest):
        update(bar, value, *rest)
        if value == step:
            comfy.utils.ProgressBar.update_absolute = update
            comfy.model_management.interrupt_current_processing()

    comfy.utils.ProgressBar.update_absolute = update_and_cancel
    return (image,)


def trace():
    """Describe every value that is computed or restored, where no cache provider has a say."""
    seen = {"computed": {}, "restored": {}}
    store, restore = BasicCache._set_immediate, BasicCache._check_providers_lookup

    def summary(entry):
        is_data = (
            type(v).__name__ in ("Tensor", "dict", "list", "int", "str")
            for s in entry.outputs
            for v in s
        )
        return describe([list(slot) for slot in entry.outputs]) if all(is_data) else "live"

    async def storing(self, node, entry):
        if self.key_class is CacheKeySetInputSignature:  # the other cache holds node objects
            keys = self.cache_key_set.keys  # equal nodes share one result
            seen["computed"] |= {id: summary(entry) for id in keys if keys[id] == keys[node]}
        await store(self, node, entry)

    async def restoring(self, node, key):
        if (entry := await restore(self, node, key)) is not None:
            seen["restored"][node] = summary(entry)
        return entry

    @PromptServer.instance.routes.get("/probe/trace")
    async def take(request):
        answer = web.json_response(seen)
        for values in seen.values():
            values.clear()
        return answer

    BasicCache._set_immediate, BasicCache._check_providers_lookup = storing, restoring


if os.environ.get("PROBE_TRACE"):
    trace()
