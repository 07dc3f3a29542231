"""A pack that wraps or replaces what Encore patches, and a node that calls all of it."""

import asyncio
import contextlib
import copy
import os
import random
import time

import av
import comfy.model_management
import comfy.sd1_clip
import comfy.utils
import execution
import folder_paths
import numpy as np
import PIL.ImageFont
import safetensors
import torch
import torchvision
from aiohttp import web
from comfy_execution.graph import ExecutionList
from server import PromptServer

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

RUN_NODE = execution.get_output_data


def hide_signature(owner, name):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: original(*args, **kwargs))


for owner, names in (
    (folder_paths, ("get_filename_list", "get_full_path", "get_annotated_filepath")),
    (execution, ("get_output_data",)),
    (execution.PromptExecutor, ("execute_async",)),
    (ExecutionList, ("stage_node_execution", "cache_update")),
):
    for name in names:
        hide_signature(owner, name)

if os.environ.get("MEDDLE") == "new signature":
    execution.get_output_data = lambda job, node, *rest, **named: RUN_NODE(
        job, node, *rest, **named
    )


@PromptServer.instance.routes.get("/meddle/replace")
async def replace(request):
    execution.get_output_data = RUN_NODE
    return web.json_response({})


@declare("MeddleSecondPrompt", {"value": "*"}, ("*",))
async def second_prompt(value):
    """Runs another prompt on another thread, while this one waits."""
    executor = execution.PromptExecutor(PromptServer.instance, None, {"ram": 0, "ram_inactive": 0})
    prompt = {"1": {"class_type": "ProbeShow", "inputs": {"value": 1}}}
    extra = {"client_id": PromptServer.instance.client_id}
    await asyncio.to_thread(executor.execute, prompt, "second", extra, ["1"])
    return (value,)


@declare("MeddleCallAll", {"value": "*"}, ("*",))
def call_all(value):
    path = folder_paths.get_full_path(folder_name="checkpoints", filename="model.safetensors")
    folder_paths.get_filename_list(folder_name="loras")
    folder_paths.get_annotated_filepath(name="a.png"), folder_paths.exists_annotated_filepath("a")
    comfy.sd1_clip.load_embed("none", [], 768), comfy.utils.load_torch_file(ckpt=path)
    safetensors.safe_open(path, "pt"), os.stat(path), os.lstat(path), os.access(path, os.R_OK)
    os.environ.get("HOME"), os.urandom(1), random.Random(1)
    time.time(), time.time_ns(), time.strftime("%Y"), time.localtime()
    torch.seed(), torch.manual_seed(1), torch.cuda.manual_seed(1), torch.cuda.seed()
    for name in dir(torch.nn.init):
        if name.endswith(("uniform_", "normal_", "orthogonal_")) and name[0] != "_":
            getattr(torch.nn.init, name)(torch.empty(2, 2))
    layer = torch.nn.Linear(1, 1)
    layer.load_state_dict(copy.deepcopy(layer).state_dict())
    torchvision.transforms.GaussianBlur(3, 1)(torch.ones(1, 4, 4))
    torch.initial_seed(), torch.set_rng_state(torch.get_rng_state())
    torch.cuda.manual_seed_all(1)
    np.random.seed(1), np.random.set_state(np.random.get_state())
    random.seed(1), random.setstate(random.getstate())
    comfy.model_management.raise_non_oom(torch.OutOfMemoryError())
    comfy.model_management.load_models_gpu([]), comfy.model_management.unload_all_models()
    for failing in (
        torch.cuda.initial_seed,
        lambda: torch.cuda.set_rng_state(None),
        lambda: av.open(path),
        lambda: PIL.ImageFont.truetype(path),
    ):
        with contextlib.suppress(Exception):
            failing()
    return (value,)
