import numpy as np
import pytest
import torch
from encore_cache.upscaler.fast import attention, convolve, fourier, plksr, strips
from encore_cache.upscaler.model.prepared import prepare
from support.fake_gpu import CUDA, fake_gpu
from support.jobs import CPU
from support.material import SMALL_MODELS, small_model

WHOLE = (0, 0, 0, 0)
NAMES = [name for name in SMALL_MODELS if not name.startswith(("compact", "esrgan", "span"))]


def lively(name):
    """With weights under which positions and masks matter to the result."""
    model = small_model(name)
    for role, weight in model.model.named_parameters():
        if "attn" in role or ".norm" in role:
            weight.data.add_(torch.randn_like(weight), alpha=0.3)
    for role, statistic in model.model.named_buffers():
        if "running_" in role:
            statistic.uniform_(0.5, 1.5)
    return model


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(attention, "_TOKENS_PER_THREAD", 300)
    monkeypatch.setattr(attention, "_GPU_TOKENS", 3000)
    monkeypatch.setattr(strips, "_PIXELS_PER_THREAD", 300)
    monkeypatch.setattr(convolve, "_LEAST_PIXELS", 100)
    monkeypatch.setattr(fourier, "_LEAST_PIXELS", 1000)


@pytest.mark.parametrize("name", NAMES)
@torch.inference_mode()
def test_any_size_equals_the_plain_model(name):
    model, rng = lively(name), np.random.default_rng(0)
    network = prepare(model).network(model, CPU, "fp32", keep=False)
    for height, width in [(16, 40), (64, 64), *rng.integers(16, 70, (3, 2))]:
        images = torch.rand(int(rng.integers(1, 3)), 3, height, width)
        expected = model(images.clone())
        assert ((expected > 0) & (expected < 1)).float().mean() > 0.3
        torch.testing.assert_close(network(images, WHOLE), expected, atol=1e-4, rtol=0)
        assert network.path == "layers"


def test_a_variance_that_overflows_in_half_precision_shows_as_nan():
    features = (torch.randn(1, 8, 6, 6) * 1000).half()
    assert plksr.group_norm(torch.nn.GroupNorm(2, 8), features).isnan().all()


@pytest.mark.parametrize("name", NAMES)
@torch.inference_mode()
def test_the_same_on_a_gpu_with_no_copy_and_no_wait(name):
    model, images = lively(name), torch.rand(1, 3, 48, 70)
    expected = model(images.clone())
    with fake_gpu() as gpu:
        network = prepare(model).network(model, gpu.device(), "fp32", keep=False)
        images = images.to(CUDA)
        network(images[..., :32], WHOLE)
        gpu.reset()
        result = network(images, WHOLE)
        assert (network.path, sum(gpu.uploads), gpu.downloads, gpu.waits) == ("layers", 0, [], 0)
        torch.testing.assert_close(result.cpu(), expected, atol=1e-4, rtol=0)
