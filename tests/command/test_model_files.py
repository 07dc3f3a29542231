from pathlib import Path

import pytest
import torch
from encore_cache.upscaler.model import loading
from PIL import Image
from spandrel.architectures.SwinIR import SwinIR
from support.material import random_model, shared


def test_a_model_from_the_extra_architectures(encore, samples):
    model = shared("files/extra-arch-srformer-x2.pth")
    encore("upscale", samples / "chart.png", "-o", "out.png", "--model", model)
    assert Image.open("out.png").size == (128, 96)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: {"state_dict": weights, "epoch": 3},
        lambda weights: {"generator": weights},
        lambda weights: {"params_ema": weights, "iteration": 3},
        lambda weights: {f"module.{name}": value for name, value in weights.items()},
    ],
)
def test_weights_as_training_tools_save_them(tmp_path, wrap):
    small = {"embed_dim": 12, "depths": [2], "num_heads": [2], "img_size": 16, "window_size": 8}
    model = random_model(SwinIR, upscale=2, upsampler="pixelshuffledirect", **small)
    torch.save(wrap(model.model.state_dict()), tmp_path / "model.ckpt")
    assert loading.load_model(tmp_path / "model.ckpt").scale == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("model.onnx", "ONNX model, which is not supported"),
        ("script.pt", "TorchScript"),
        ("objects.pth", "Python objects"),
        ("other.pth", "not an upscale model"),
        ("cut.pth", "damaged"),
    ],
)
def test_only_a_damaged_model_is_called_damaged(encore, name, cause):
    Path("model.onnx").write_bytes(b"\x08\x07")
    torch.jit.trace(torch.nn.ReLU(), torch.zeros(1)).save("script.pt")
    torch.save(torch.nn.Linear(1, 1), "objects.pth")
    torch.save(torch.nn.Linear(1, 1).state_dict(), "other.pth")
    Path("cut.pth").write_bytes(Path("other.pth").read_bytes()[:300])
    error = encore("upscale", "photo.png", "-o", "out.png", "--model", name, status=2).err
    assert cause in error and ("damaged" in error) == (cause == "damaged")


def test_a_lack_of_memory_is_not_called_damage(encore, monkeypatch):
    monkeypatch.setattr(loading, "load_file", lambda path: torch.empty(2**60, dtype=torch.uint8))
    assert "not enough memory" in encore("upscale", "photo.png", "-o", "out.png", status=2).err
