"""The engine's work on a GPU, run on a stand-in that counts what crosses to it and back."""

import gc
import math

import numpy as np
import pytest
import torch
from encore_cache.cache_backend import reports
from encore_cache.upscaler import levels
from encore_cache.upscaler.cached import stored_tiles
from encore_cache.upscaler.cached.engine import Engine
from encore_cache.upscaler.cached.job import Job
from encore_cache.upscaler.fast import attention, bands, swin
from encore_cache.upscaler.model import memory, network
from encore_cache.upscaler.model.identity import model_digest
from encore_cache.upscaler.model.runner import Runner
from encore_cache.upscaler.options import Options
from encore_cache.upscaler.tiling.plan import ReceptiveField
from spandrel.architectures.ESRGAN import ESRGAN
from support.fake_gpu import CUDA, fake_gpu
from support.jobs import LEVEL, noise, upscale
from support.material import photo, psnr, random_model, small_model, untiled

FRAMES = noise(100, 130)
FEATHERED = {"tile": 32, "overlap": 3}  # under the radius of 4, so that tiles are blended
GB = 2**30


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(stored_tiles, "_DISK_BYTES_PER_SECOND", math.inf)
    monkeypatch.setattr(network, "_PROBE_SIZE", (24, 20))
    with fake_gpu() as gpu:
        yield gpu


def path_of(store):
    (entry,) = reports.entries(store)
    return entry["parts"]["path"]


def warmed(gpu, model, frames=FRAMES, **options):
    """A device on which the model has run, with the counts back at zero."""
    device = gpu.device(likes_half=False)
    upscale(model, frames, device=device, **options)
    gpu.reset()
    return device


def test_the_stand_in_refuses_and_counts_as_it_claims(gpu):
    there = torch.ones(4).to(CUDA)
    with pytest.raises(AssertionError, match="two devices"):
        there + torch.ones(4)
    assert (there * 2).sum().item() == 8 and (there * 2).cpu().is_cpu
    assert (gpu.uploads, gpu.unpinned_downloads, gpu.waits, gpu.allocated) == ([16], [16], 1, 16)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("options", [{}, FEATHERED, {"scale": 3, "edges": "wrap", "tile": 96}])
def test_stored_unstored_and_restored_have_the_same_bits(gpu, store, options, channels):
    model, frames, device = random_model(), noise(40, 70, channels), gpu.device(likes_half=False)
    unstored, _ = upscale(model, frames, None, device, **options)
    stored, miss = upscale(model, frames, store, device, **options)
    restored, hit = upscale(model, frames, store, device, **options)
    assert miss.miss is not None and hit.miss is None
    assert np.array_equal(unstored, stored) and np.array_equal(stored, restored)
    assert psnr(stored, upscale(model, frames, **options)[0]) > 90


@pytest.mark.parametrize("scale", [2, 1.5])
def test_pixels_come_home_once_in_16_bits_through_the_pinned_buffer(gpu, monkeypatch, scale):
    monkeypatch.setattr(levels, "_BAND", 200_000)
    model, frames = random_model(), noise(60, 4000)
    device = warmed(gpu, model, frames, scale=scale, tile=2048, overlap=3)
    monkeypatch.setattr(Engine, "receptive_field", ReceptiveField(4, exact=True))
    result, outcome = upscale(model, frames, None, device, scale=scale, tile=2048, overlap=3)
    assert outcome.tiles == gpu.waits == 2
    assert 1 < sum(gpu.downloads) / (2 * result.size) < 1.02  # the rest is the thumbnail
    assert max(gpu.downloads) <= 400_000 and gpu.unpinned_downloads == []


def test_a_stored_tile_comes_home_once_and_a_hit_leaves_the_gpu_alone(gpu, store):
    model = random_model()
    device = warmed(gpu, model)
    result, _ = upscale(model, FRAMES, store, device)
    assert (gpu.uploads, gpu.downloads, gpu.waits) == ([FRAMES.nbytes], [2 * result.size], 1)
    gpu.reset()
    assert upscale(model, FRAMES, store, device)[1].miss is None
    assert (gpu.uploads, gpu.downloads, gpu.waits) == ([], [], 0)


def test_frames_go_in_one_batch_with_one_wait(gpu):
    model, frames = random_model(), noise(40, 50, frames=12)
    upscale(model, frames, None, warmed(gpu, model))
    assert (gpu.uploads, gpu.waits) == ([frames.nbytes], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.body[2].bias.data.add_(0.1),
        lambda model: setattr(model.body[2], "bias", torch.nn.Parameter(model.body[2].bias + 0.1)),
        lambda model: setattr(model.body[2], "padding_mode", "circular"),
        lambda model: model.body.__setitem__(1, torch.nn.ReLU()),
        lambda model: model.register_forward_hook(lambda layer, given, result: result / 2),
    ],
    ids=["in place", "new weight", "attribute", "new layer", "hook"],
)
@torch.inference_mode()
def test_the_copy_of_a_model_is_kept_only_until_the_model_changes(gpu, change):
    model = random_model()
    device = warmed(gpu, model)
    before, _ = upscale(model, FRAMES, device=device)
    assert gpu.uploads == [FRAMES.nbytes]
    change(model.model)
    after, _ = upscale(model, FRAMES, device=device)
    assert np.abs(after - untiled(model, FRAMES)).max() <= LEVEL < np.abs(after - before).max()


@pytest.mark.parametrize("name", ["compact", "esrgan", "swinir"])
def test_only_weights_stay_on_the_card_and_they_go_with_the_model(gpu, name):
    model = small_model(name)
    weights = sum(it.nbytes for it in (*model.model.parameters(), *model.model.buffers()))
    gc.disable()
    try:
        warmed(gpu, model, noise(24, 24))
        assert 0 < gpu.allocated <= weights + 100
        del model
        assert gpu.allocated == 0
    finally:
        gc.enable()


def test_a_model_that_the_host_moved_to_the_card_has_the_same_digest(gpu):
    model = small_model("swinir")
    at_home = model_digest(model)
    for layer in model.model.modules():
        for group in (layer._parameters, layer._buffers):
            group.update({name: it.to(CUDA) for name, it in group.items() if it is not None})
    assert model_digest(model) == at_home and len(gpu.downloads) == 1


@pytest.mark.parametrize(
    ("name", "gigabytes", "size", "tiles"),
    [
        ("compact", 4, (1024, 1024), 1),
        ("esrgan", 6, (1024, 1024), 1),
        ("esrgan", 6, (1080, 1920), 2),
        ("esrgan", 4, (1024, 1024), 4),
        ("swinir", 80, (1024, 1024), 4),
    ],
)
def test_tiles_follow_the_cards_total_memory(gpu, name, gigabytes, size, tiles):
    engine = Engine(small_model(name), gpu.device(memory=gigabytes * GB), Options(), None)
    engine.receptive_field = ReceptiveField(64 if name == "esrgan" else 32, exact=False)
    assert len(Job(engine, np.broadcast_to(np.uint8(0), (1, *size, 3))).tile_shapes) == tiles


@pytest.mark.parametrize(
    "name", ["compact", "esrgan", "span", "swinir-real", "hat", "dat", "atd", "drct", "realplksr"]
)
def test_the_memory_asked_for_is_near_what_is_used(gpu, name, monkeypatch):
    monkeypatch.setattr(memory, "_SPARE_BYTES", 0)
    monkeypatch.setattr(attention, "_GPU_TOKENS", 512)
    for module in (bands, memory):
        monkeypatch.setattr(module, "BAND_ROWS", 12)
    asked, model = [], small_model(name)
    runner = Runner(model, gpu.device(reserve=asked.append), "fp32")
    runner.run([noise(96, 96)[0]], (0, 0, 0, 0))
    assert gpu.peak <= asked[-1] <= 2.5 * gpu.peak


@pytest.mark.parametrize("options", [{}, {"scale": 1}, {"in_nc": 12, "shuffle_factor": 2}])
def test_esrgan_in_bands_equals_the_plain_model(gpu, store, monkeypatch, options):
    monkeypatch.setattr(bands, "BAND_ROWS", 8)
    model, frames = random_model(ESRGAN, num_filters=8, num_blocks=1, **options), noise(43, 21)
    result, _ = upscale(model, frames, store, gpu.device(likes_half=False))
    assert np.abs(result - untiled(model, frames)).max() <= LEVEL and path_of(store) == "bands"


def test_auto_uses_autocast_where_the_probe_allows_and_fp32_never_gets_it(gpu, store):
    model, frames = small_model("swinir"), photo(40, 32)[None] / np.float32(255)
    mixed, _ = upscale(model, frames, store, gpu.device())
    assert path_of(store) == "autocast" and 55 < psnr(mixed, untiled(model, frames)) < 95
    full, outcome = upscale(model, frames, store, gpu.device(), precision="fp32")
    assert outcome.miss is not None and psnr(full, untiled(model, frames)) > 100


def test_a_model_that_half_precision_spoils_stays_in_fp32(gpu, store, caplog):
    model, frames = small_model("swinir"), noise(32, 40)
    model.model.conv_first.bias.data += 300  # which leaves fp16 few bits for the image
    model.model.conv_after_body.bias.data -= 300
    for _ in range(2):
        result, _ = upscale(model, frames, store, gpu.device(), cache="refresh")
    assert psnr(result, untiled(model, frames)) > 80 and path_of(store) == "layers"
    (line,) = caplog.messages
    assert '"autocast" path is off' in line
    assert upscale(small_model("swinir"), frames, store, gpu.device())[1].miss is not None
    assert upscale(model, frames, store, gpu.device())[1].miss is None


def test_a_tile_that_overflows_under_autocast_is_redone_in_fp32(gpu):
    model, frames = small_model("swinir"), noise(32, 40)
    upscale(model, frames, device=gpu.device())
    frames[0, 5, 5] = 1e6
    result, _ = upscale(model, frames, device=gpu.device())
    assert psnr(result, untiled(model, frames)) > 80


@pytest.mark.parametrize(
    "fault", [lambda *given: 1 / 0, lambda attention, qkv, bias: 0.5 * qkv.chunk(3, 2)[0]]
)
def test_a_path_that_fails_or_differs_gives_way_to_the_plain_one(
    gpu, store, monkeypatch, caplog, fault
):
    monkeypatch.setattr(swin, "_self_attention", fault)
    model, frames = small_model("swinir"), noise(32, 40)
    result, _ = upscale(model, frames, store, gpu.device(likes_half=False))
    assert np.abs(result - untiled(model, frames)).max() <= LEVEL
    assert path_of(store) == "plain" and len(caplog.messages) == 1
