"""A custom-node pack that lets tests and benchmarks look inside the host."""

import copy
import os
import time

import comfy.utils
import folder_paths
import numpy as np
import torch
import xxhash

NODE_CLASS_MAPPINGS = {}


def probe(inputs, returns=(), **attributes):
    """Make a node of a function."""

    def register(function):
        required = {
            name: kind if isinstance(kind, tuple) else (kind,) for name, kind in inputs.items()
        }
        members = {
            "INPUT_TYPES": classmethod(lambda cls: {"required": required}),
            "RETURN_TYPES": returns,
            "FUNCTION": "run",
            "CATEGORY": "probes",
            "run": staticmethod(function),
            **attributes,
        }
        name = "Probe" + function.__name__.title().replace("_", "")
        NODE_CLASS_MAPPINGS[name] = type(name, (), members)

    return register


def describe(value):
    """Everything about a value that a wrong restore could change."""
    if isinstance(value, torch.Tensor):
        bits = xxhash.xxh3_64(value.contiguous().reshape(-1).view(torch.uint8).numpy()).hexdigest()
        return f"{value.dtype}{list(value.shape)}:{bits}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({', '.join(map(describe, value))})"
    if hasattr(value, "__dict__"):
        return type(value).__name__ + describe(vars(value))
    return repr(value)


@probe({"value": "*"}, OUTPUT_NODE=True)
def show(value):
    return {"ui": {"text": [describe(value)]}}


@probe({"image": "IMAGE"}, OUTPUT_NODE=True)
def time_clone(image):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        twin = image.clone()
        seconds.append(time.perf_counter() - started)
        del twin
    return {"ui": {"text": [sorted(seconds)[1]]}}


@probe({"image": "IMAGE"}, OUTPUT_NODE=True)
def shape(image):
    return {"ui": {"text": [list(image.shape)], "mean": [float(image[-1].mean())]}}


@probe({"name": "STRING"}, ("IMAGE",))
def load_array(name):
    return (torch.from_numpy(np.load(os.path.join(folder_paths.get_input_directory(), name))),)


@probe({"upscale_model": "UPSCALE_MODEL", "image": "IMAGE"}, ("IMAGE",))
def half_batched(upscale_model, image):
    """What the popular batched packs do. A CPU has no quick fp16, so half is bf16 here."""
    model, images = copy.deepcopy(upscale_model.model).bfloat16(), image.movedim(-1, 1)

    def run(part):
        return model(part.bfloat16()).float().clamp(0, 1)

    if max(images.shape[2:]) <= 512:
        return (torch.cat([run(batch) for batch in images.split(16)]).movedim(1, -1),)
    return (comfy.utils.tiled_scale(images, run, 512, 512, 32, upscale_model.scale).movedim(1, -1),)


@probe({"image": "IMAGE", "reference": "STRING"}, OUTPUT_NODE=True)
def compare(image, reference):
    error = (image - torch.from_numpy(np.load(reference))).abs()
    decibels = -10 * np.log10(max(float(error.square().mean(dtype=torch.float64)), 1e-20))
    return {"ui": {"text": [[decibels, float(error.max())]]}}


@probe({"model": "UPSCALE_MODEL", "after": "*"}, ("UPSCALE_MODEL",))
def model_after(model, after):
    return (model,)
