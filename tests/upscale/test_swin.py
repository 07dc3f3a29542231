import numpy as np
import pytest
import torch
from encore_cache.upscaler.fast import swin
from encore_cache.upscaler.model.device import Device
from encore_cache.upscaler.model.network import Network
from spandrel.architectures.SwinIR import SwinIR
from support.material import random_model

SMALL = {"embed_dim": 12, "depths": [2, 2], "num_heads": [2, 2], "mlp_ratio": 2}


@pytest.mark.parametrize(
    "options",
    [
        {"window_size": 8, "upscale": 2, "upsampler": "pixelshuffledirect"},
        {"window_size": 8, "upscale": 4, "upsampler": "nearest+conv", "resi_connection": "3conv"},
        {"window_size": 7, "img_size": 126},
    ],
)
@torch.inference_mode()
def test_any_size_equals_the_plain_model(options, monkeypatch):
    monkeypatch.setattr(swin, "_TOKENS_PER_THREAD", 100)
    model, rng = random_model(SwinIR, **SMALL, **options), np.random.default_rng(0)
    for name, weight in model.model.named_parameters():
        if ".attn." in name:
            weight.normal_(std=0.4)  # so that positions and masks matter to the result
    attended, attend = [], swin._attend
    monkeypatch.setattr(swin, "_attend", lambda *given: attended.append(1) or attend(*given))
    network = Network(model, Device.named("cpu"), torch.float32)
    for height, width in [(1, 40), (64, 64), *rng.integers(1, 70, (5, 2))]:
        images = torch.rand(int(rng.integers(1, 3)), 3, height, width)
        expected = model(images)
        assert not attended
        torch.testing.assert_close(network(images, (0, 0, 0, 0)), expected, atol=2e-5, rtol=0)
        assert attended
        attended.clear()
