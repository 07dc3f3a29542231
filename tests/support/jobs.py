"""Running the engine without a host."""

import numpy as np
import torch
from encore_cache.upscaler.cached.engine import Engine
from encore_cache.upscaler.cached.job import Job
from encore_cache.upscaler.cached.request import Request
from encore_cache.upscaler.cached.to_array import ArrayProduct
from encore_cache.upscaler.model.device import Device
from encore_cache.upscaler.options import Options

CPU = Device(torch.device("cpu"))
LEVEL = 1 / 65535


def noise(height, width, channels=3, frames=1, seed=0):
    return np.random.default_rng(seed).random((frames, height, width, channels), np.float32)


def upscale(model, frames, store=None, device=CPU, names=None, progress=None, **options):
    job = Job(Engine(model, device, Options(**options), store), frames)
    product = ArrayProduct(job, np.float32)
    outcome = Request(job, product, names, progress or (lambda done, total: None)).run()
    if store is not None:
        store.flush()
    return product.frames, outcome
