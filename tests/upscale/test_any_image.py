import mmap

import numpy as np
import pytest
import torch
from encore_cache.cache_backend import machine
from encore_cache.upscaler.model import network
from encore_cache.upscaler.model.loading import load_model
from encore_cache.upscaler.model.starter import STARTER_MODEL
from encore_cache.upscaler.options import UpscaleError
from encore_cache.upscaler.tiling import canvas
from PIL import Image
from spandrel.architectures.Compact import Compact
from support.jobs import LEVEL, noise, upscale
from support.material import photo, psnr, random_model, untiled
from torch.nn.functional import interpolate


@pytest.fixture(scope="module")
def starter():
    return load_model(STARTER_MODEL)


@pytest.mark.parametrize(("scale", "passes"), [(0.5, 1), (1, 1), (1.37, 1), (3, 2), (4, 2), (5, 3)])
def test_any_scale_is_the_model_repeated_and_then_a_lanczos_resize(starter, scale, passes):
    frames = large = photo(71, 50)[None] / np.float32(255)
    for _ in range(passes):
        large = untiled(starter, large)
    size = (round(71 * scale), round(50 * scale))
    planes = [Image.fromarray(large[0, ..., c]).resize(size, Image.LANCZOS) for c in range(3)]
    result, _ = upscale(starter, frames, scale=scale, tile=32)
    assert np.abs(result[0] - np.stack(planes, 2).clip(0, 1)).max() < 0.1 / 255


def test_passes_that_meet_in_a_file_give_the_same_bits(starter, monkeypatch):
    expected, _ = upscale(starter, noise(40, 50), scale=3, tile=32)
    monkeypatch.setattr(canvas, "_ALWAYS_FITS", 0)
    assert np.array_equal(upscale(starter, noise(40, 50), scale=3, tile=32)[0], expected)


def test_a_restoration_model_keeps_the_size_or_is_resized():
    model = random_model(upscale=1)
    assert upscale(model, noise(20, 30))[0].shape == (1, 20, 30, 3)
    assert upscale(model, noise(20, 30), scale=2)[0].shape == (1, 40, 60, 3)


@pytest.mark.parametrize("takes", [1, 3, 4])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_image_goes_through_every_model_and_keeps_its_channels(takes, channels):
    model = random_model(Compact, num_in_ch=takes, num_out_ch=takes)
    frames = np.ones((1, 40, 50, channels), "f") * np.linspace(0.2, 0.8, channels, dtype="f")
    result, _ = upscale(model, frames, tile=16)
    assert result.shape == (1, 80, 100, channels)
    assert np.abs(result.mean((0, 1, 2)) - frames[0, 0, 0]).max() < 0.08
    if takes == channels != 4:
        assert np.abs(result - untiled(model, frames)).max() <= LEVEL


@pytest.mark.parametrize("scale", [2, 1.5, 4])
@pytest.mark.parametrize("hidden", [0, 1], ids=["on black", "on white"])
def test_the_colour_under_clear_pixels_leaves_no_fringe(starter, hidden, scale):
    y, x = np.mgrid[:80, :80]
    alpha = np.clip(25 - np.hypot(y - 40, x - 37), 0, 1).astype("f")[..., None]
    colour = np.where(alpha > 0, np.float32([0.8, 0.5, 0.2]), np.float32(hidden))
    result = upscale(starter, np.dstack([colour, alpha])[None], scale=scale, tile=32)[0][0]
    visible = result[..., 3] > 0.02
    assert np.abs(result[visible, :3] - [0.8, 0.5, 0.2]).max() < 3 / 255
    middle = len(result) // 2
    assert result[middle, middle, 3] == 1 and result[0, 0, 3] == 0
    assert abs(result[..., 3].mean() - alpha.mean()) < 0.005


@pytest.mark.parametrize("scale", [2, 1.5, 4])
@pytest.mark.parametrize("takes", [3, 4])
@pytest.mark.parametrize(("alpha", "expected"), [(1.00002, 1), (1.2, 1), (-0.00002, 0), (-0.2, 0)])
def test_alpha_outside_its_range_does_not_wrap_around(alpha, expected, takes, scale):
    model, frames = random_model(num_in_ch=takes, num_out_ch=takes), noise(12, 14, 4)
    frames[..., 3] = alpha
    assert (upscale(model, frames, scale=scale)[0][..., 3] == expected).all()


def test_a_cut_out_that_was_resized_with_overshoot_equals_the_clipped_one(starter):
    frames = noise(20, 20, 4)
    frames[..., 3] = np.hypot(*np.mgrid[-10:10, -10:10]) < 7
    large = interpolate(torch.from_numpy(frames).movedim(3, 1), scale_factor=2, mode="bicubic")
    frames = large.movedim(1, 3).numpy()
    assert frames[..., 3].max() > 1.05 and frames[..., 3].min() < -0.05
    clipped = np.concatenate([frames[..., :3], frames[..., 3:].clip(0, 1)], 3)
    assert np.array_equal(upscale(starter, frames)[0], upscale(starter, clipped)[0])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("level", "expected"), [(3, 1), (-2, 0)])
def test_colour_outside_its_range_does_not_wrap_around(channels, level, expected):
    frames = np.full((1, 12, 14, channels), level, "f")
    assert (upscale(random_model(), frames, scale=1.5)[0] == expected).all()


def test_constant_alpha_costs_no_run_of_the_model(starter, monkeypatch):
    runs, call = [], network.Network.__call__
    monkeypatch.setattr(network.Network, "__call__", lambda *a: runs.append(1) or call(*a))
    frames = noise(30, 30, 4)
    frames[..., 3] = 0.4
    result, _ = upscale(starter, frames)
    assert len(runs) == 1 and np.abs(result[..., 3] - 0.4).max() <= LEVEL
    assert np.array_equal(result[..., :3], upscale(starter, frames[..., :3])[0])


@pytest.mark.parametrize("scale", [2, 3, 0.5])
def test_wrap_equals_the_middle_of_a_repeated_texture(starter, scale):
    texture = photo(60, 44)[None]
    whole, _ = upscale(starter, np.tile(texture, (1, 3, 3, 1)), scale=scale)
    height, width = whole.shape[1] // 3, whole.shape[2] // 3
    middle = whole[:, height : 2 * height, width : 2 * width]
    assert psnr(upscale(starter, texture, scale=scale, edges="wrap")[0], middle) > 90
    assert psnr(upscale(starter, texture, scale=scale)[0], middle) < 70


def test_a_result_too_large_for_memory_goes_to_a_file_that_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 10**8)
    frames = canvas.allocate((10, 1000, 1000, 3), np.float32, tmp_path)
    frames[9, 999] = 1
    canvas.page_out(frames)
    assert isinstance(frames.base, mmap.mmap) and frames.sum() == 3000
    del frames
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setattr(machine, "free_space", lambda folder: 10**8)
    with pytest.raises(UpscaleError, match="more than is free"):
        canvas.allocate((10, 1000, 1000, 3), np.float32, tmp_path)


def test_limits_are_checked_before_any_work(starter):
    def blank(height, width):
        return np.broadcast_to(np.uint8(0), (1, height, width, 3))

    with pytest.raises(UpscaleError, match="500 megapixels"):
        upscale(starter, blank(30_000, 30_000))
    with pytest.raises(UpscaleError, match="100 gigapixels"):
        upscale(starter, blank(10_000, 10_000), scale=64)
    for scale in (-1, 65, float("nan")):
        with pytest.raises(UpscaleError, match="scale must be"):
            upscale(starter, blank(1, 1), scale=scale)
