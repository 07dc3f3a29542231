import copy
import dataclasses
from unittest.mock import patch

import numpy as np
import pytest
import skimage.data
import torch
from encore_cache.upscaler.model.identity import model_digest
from encore_cache.upscaler.model.loading import load_model
from encore_cache.upscaler.model.runner import Runner
from encore_cache.upscaler.model.starter import STARTER_MODEL
from encore_cache.upscaler.options import Options, UpscaleError
from encore_cache.upscaler.tiling.plan import ReceptiveField, choose_plan
from PIL import Image
from spandrel import ModelTiling, SizeRequirements
from spandrel.architectures import ESRGAN, PLKSR, RCAN, SPAN, DRUNet, FFTformer, SwinIR
from support.jobs import CPU, LEVEL, noise, upscale
from support.material import photo, psnr, random_model, real_model, untiled

ARCHITECTURES = {
    "rrdb x4": (ESRGAN.ESRGAN, {"num_filters": 8, "num_blocks": 1}),
    "rrdb that unshuffles": (
        ESRGAN.ESRGAN,
        {"num_filters": 8, "num_blocks": 1, "in_nc": 12, "shuffle_factor": 2},
    ),
    "transformer": (
        SwinIR.SwinIR,
        {
            "embed_dim": 12,
            "depths": [2],
            "num_heads": [2],
            "window_size": 8,
            "upscale": 2,
            "upsampler": "pixelshuffledirect",
        },
    ),
    "fuses its weights as it runs": (
        SPAN.SPAN,
        {"num_in_ch": 3, "num_out_ch": 3, "feature_channels": 8, "norm": False},
    ),
    "scales its input in place": (RCAN.RCAN, {"n_resgroups": 1, "n_resblocks": 1, "n_feats": 16}),
    "u-net of one channel": (DRUNet.DRUNet, {"in_nc": 2, "nc": [4, 4, 4, 4], "nb": 4}),
    "five-dimensional weights": (
        FFTformer.FFTformer,
        {"dim": 8, "num_blocks": [1, 1, 1], "num_refinement_blocks": 1},
    ),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_any_architecture_tiles_close_to_its_untiled_self_and_is_left_alone(name):
    model = random_model(ARCHITECTURES[name][0], **ARCHITECTURES[name][1])
    frames = photo(203, 70)[None, ..., : model.input_channels] / np.float32(255)
    kept, before = frames.copy(), model_digest(model)
    strides = [weight.stride() for weight in model.model.parameters()]
    result, outcome = upscale(model, frames, tile=64)
    if model.supports_bfloat16:
        upscale(model, frames[:, :40, :40], precision="bf16")
    assert model_digest(model) == before and np.array_equal(frames, kept)
    assert [weight.stride() for weight in model.model.parameters()] == strides
    assert outcome.tiles == 3 and psnr(result, untiled(model, frames)) > 45


@pytest.mark.parametrize("size", [(1, 1), (3, 50), (17, 2)])
def test_images_below_a_transformers_window(size):
    model = random_model(SwinIR.SwinIR, **ARCHITECTURES["transformer"][1])
    assert np.abs(upscale(model, noise(*size))[0] - untiled(model, noise(*size))).max() <= LEVEL


def test_the_receptive_field_is_measured():
    assert Runner(random_model(num_conv=5), CPU, "fp32").receptive_field == ReceptiveField(
        7, exact=True
    )
    assert Runner(real_model("compact"), CPU, "fp32").receptive_field == ReceptiveField(
        18, exact=True
    )
    assert Runner(real_model("rrdb6"), CPU, "fp32").receptive_field == ReceptiveField(
        32, exact=False
    )
    assert Runner(real_model("rrdb23"), CPU, "fp32").receptive_field == ReceptiveField(
        64, exact=False
    )


def test_the_plan_respects_the_device_and_the_model():
    def plan(gpu_tile=None, side=4000, **traits):
        model = copy.copy(random_model())
        vars(model).update(traits)
        return choose_plan(
            model, gpu_tile, Options(), side, lambda: ReceptiveField(32, exact=False)
        )

    assert plan().tile < plan(512).tile
    assert plan(side=512).tile == 512
    assert plan(tiling=ModelTiling.DISCOURAGED).tile == 2 * plan().tile
    assert plan(tiling=ModelTiling.INTERNAL).tile == 4000
    assert (plan(size_requirements=SizeRequirements(multiple_of=128)).tile + 64) % 128 == 0
    assert plan(512, size_requirements=SizeRequirements(minimum=512)).tile + 64 == 512


@pytest.mark.parametrize("size", [(741, 200), (90, 601), (530, 517)])
def test_the_real_compact_model_is_exact_to_16_bits(size):
    model, frames = real_model("compact"), photo(*size)[None] / np.float32(255)
    result, outcome = upscale(model, frames)
    assert outcome.tiles > 1 and np.abs(result - untiled(model, frames)).max() <= LEVEL


def test_the_real_rrdb_has_clean_seams():
    model, frames = real_model("rrdb6"), photo(600, 160)[None] / np.float32(255)
    assert psnr(upscale(model, frames)[0], untiled(model, frames)) > 67


def test_auto_precision_needs_both_the_model_and_the_device():
    model, gpu = random_model(), dataclasses.replace(CPU, likes_half=True)
    assert [device.precision_for(model, "auto") for device in (CPU, gpu)] == ["fp32", "fp16"]
    assert psnr(upscale(model, noise(30, 30), device=gpu)[0], untiled(model, noise(30, 30))) > 55
    model.supports_half = False
    assert gpu.precision_for(model, "auto") == "mixed"
    with pytest.raises(UpscaleError, match="cannot run in fp16"):
        gpu.precision_for(model, "fp16")


def test_auto_never_computes_an_upsamplers_coordinates_in_half_precision():
    gpu, given = dataclasses.replace(CPU, likes_half=True), []
    other = random_model()
    options = {"n_blocks": 1, "upscaling_factor": 2, "layer_norm": True, "dysample": True}
    model = random_model(PLKSR.RealPLKSR, **options)
    other.model.upsampler = model.model.to_img
    assert model.supports_half and gpu.precision_for(other, "auto") == "fp32"
    kind = type(model.model.to_img)
    forward = kind.forward
    with patch.object(kind, "forward", lambda it, x: given.append(x.dtype) or forward(it, x)):
        upscale(model, noise(16, 16), device=gpu)
    assert set(given) == {torch.float32}


@pytest.mark.parametrize("layer", [0, -1], ids=["first layer", "last layer"])
def test_a_tile_that_overflows_in_half_precision_is_redone(layer):
    model, frames = random_model(num_conv=0), noise(20, 64)
    frames[:, :, :36] = 0
    with torch.no_grad():
        for convolution in model.model.body[::2]:
            convolution.bias.zero_()
            convolution.weight.abs_().mul_(100)
        model.model.body[layer].weight.mul_(1000)
    full, half = (upscale(model, frames, tile=32, precision=p)[0] for p in ("fp32", "fp16"))
    assert np.array_equal(half, full)
    runner = Runner(model, CPU, "fp16")
    runner.run([frames[0, :, :32]], (0, 0, 0, 0))
    assert list(runner._networks) == ["fp16"]
    runner.run([frames[0, :, 32:]], (0, 0, 0, 0))
    assert list(runner._networks) == ["fp16", "fp32"]


def test_a_model_of_nan_is_named_as_the_cause(store):
    model = random_model()
    model.model.body[0].weight.data[0] = torch.nan
    with pytest.raises(UpscaleError, match="model gives NaN"):
        upscale(model, noise(9, 9), store)


@pytest.mark.parametrize("name", ["chelsea", "rocket", "stereo_motorcycle"])
def test_the_starter_beats_bicubic_by_a_decibel_on_photos_it_never_saw(name):
    pixels = getattr(skimage.data, name)()
    pixels = pixels[0] if isinstance(pixels, tuple) else pixels
    truth = Image.fromarray(pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2])
    small = truth.resize((truth.width // 2, truth.height // 2), Image.BICUBIC)
    ours = upscale(load_model(STARTER_MODEL), np.array(small)[None])[0][0]
    bicubic = np.array(small.resize(truth.size, Image.BICUBIC)) / 255
    assert psnr(ours, np.array(truth) / 255) >= psnr(bicubic, np.array(truth) / 255) + 1
    assert STARTER_MODEL.stat().st_size < 300_000
