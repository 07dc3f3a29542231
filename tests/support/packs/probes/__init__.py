"""A custom-node pack that lets tests and benchmarks look inside the host."""

import collections
import copy
import os
import sys
import time
import traceback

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
    """Describe every value that is computed or restored, as it enters the host's cache."""
    seen = {"computed": {}, "restored": {}}
    store, restore = BasicCache._set_immediate, BasicCache.set_local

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

    def restoring(self, node, entry):
        """The host itself only writes back what it has computed or been given before."""
        if "get_cache" not in [frame.name for frame in traceback.extract_stack(limit=4)]:
            seen["restored"][node] = summary(entry)
        restore(self, node, entry)

    @PromptServer.instance.routes.get("/probe/trace")
    async def take(request):
        answer = web.json_response(seen)
        for values in seen.values():
            values.clear()
        return answer

    BasicCache._set_immediate, BasicCache.set_local = storing, restoring


def encore_module(name):
    return next(it for known, it in list(sys.modules.items()) if known.endswith(f".{name}"))


@PromptServer.instance.routes.get("/probe/fill-the-device")
async def fill_the_device(request):
    """The next restored tensor finds no room on its device."""
    codec = encore_module("host.persist.codec")
    make = codec._tensor

    class Unmovable:
        def to(self, device):
            codec._tensor = make
            raise torch.OutOfMemoryError("CUDA out of memory")

    codec._tensor = lambda *_: Unmovable()
    return web.json_response({})


@PromptServer.instance.routes.post("/probe/patches")
async def break_a_patch(request):
    """Makes one patch's hook fail, from its `call`-th call on. Answers with every patch's calls."""
    wanted, patches = await request.json(), encore_module("nodes.base").EncoreNode.runtime.patches

    def breaking(patch, hook):
        def broken(*given):
            CALLS[patch.target] += 1
            if patch.target == wanted.get("target") and CALLS[patch.target] >= wanted["call"]:
                raise RuntimeError("an injected fault")
            return hook(*given)

        return broken

    answer = web.json_response({it.target: CALLS[it.target] for it in patches if it.wrapper})
    CALLS.clear()
    for patch in patches:
        patch.hook = breaking(patch, HOOKS.setdefault(patch.target, patch.hook))
    return answer


CALLS, HOOKS = collections.Counter(), {}

if os.environ.get("PROBE_TRACE"):
    trace()
