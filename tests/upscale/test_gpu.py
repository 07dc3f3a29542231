"""On a machine with a GPU: python scripts/dev.py test tests/upscale/test_gpu.py"""

import math

import numpy as np
import pytest
from encore_cache.cache_backend import reports
from encore_cache.upscaler.cached import stored_tiles
from encore_cache.upscaler.fast.compiler import compiler_for
from encore_cache.upscaler.model.device import Device
from encore_cache.upscaler.model.identity import model_digest
from encore_cache.upscaler.model.paths import can_run_kernel
from support.jobs import upscale
from support.material import SMALL_MODELS, photo, psnr, real_model, small_model

GPU = Device.named("auto")

pytestmark = pytest.mark.skipif(GPU.where.type == "cpu", reason="NO GPU, SO NONE WAS TESTED")


@pytest.mark.parametrize("name", ["compact", "rrdb6", "rrdb23"])
def test_half_precision_is_close_to_fp32_and_a_hit_has_its_bits(store, name, monkeypatch):
    # A quick card makes tiles faster than a disk reads them, and then none would be stored.
    monkeypatch.setattr(stored_tiles, "_DISK_BYTES_PER_SECOND", math.inf)
    model, frames = real_model(name), photo(2100, 600)[None]
    before = model_digest(model)
    half, _ = upscale(model, frames, store, GPU)
    again, outcome = upscale(model, frames, store, GPU)
    assert outcome.miss is None and np.array_equal(half, again)
    assert psnr(half, upscale(model, frames, None, GPU, precision="fp32")[0]) >= 55
    assert model_digest(model) == before and model.device.type == "cpu"


def test_fp32_on_the_gpu_agrees_with_the_cpu():
    model, frames = real_model("compact"), photo(700, 300)[None]
    assert (
        psnr(upscale(model, frames, None, GPU, precision="fp32")[0], upscale(model, frames)[0]) > 55
    )


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_each_fast_path_passes_its_own_check_and_agrees_with_the_cpu(store, name, caplog):
    model, frames = small_model(name), photo(150, 139)[None]
    upscale(model, frames, None, GPU)
    compiler_for(GPU.where).wait()
    result, _ = upscale(model, frames, store, GPU, scale=3)
    (entry,) = reports.entries(store)
    assert [line for line in caplog.messages if '"autocast"' not in line] == []
    if name in ("compact", "esrgan") and can_run_kernel(GPU.where):
        assert entry["parts"]["path"] == "fused"
    assert psnr(result, upscale(model, frames, scale=3)[0]) > 50
