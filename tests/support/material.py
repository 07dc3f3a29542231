"""Photos and models. The third-party ones live beside the checkout, and tests skip without them."""

import os
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from safetensors.torch import load_file
from spandrel import ModelLoader
from spandrel.architectures.Compact import Compact

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("SHARED_MATERIAL", ROOT.parent / "shared"))
MODELS = {
    "compact": "models/compact-x4-animevideov3.safetensors",
    "rrdb6": "models/rrdb6-x4-realesrgan-anime.safetensors",
    "rrdb23": "models/rrdb23-x4-realesrgan.safetensors",
}


def shared(name):
    path = SHARED / MODELS.get(name, name)
    if not path.exists():
        pytest.skip(f"{path} IS MISSING: set SHARED_MATERIAL to the folder that holds it")
    return path


def load(weights):
    return ModelLoader().load_from_state_dict(weights).eval()


def real_model(name):
    return load(load_file(shared(name)))


def random_model(architecture=Compact, seed=0, **options):
    torch.manual_seed(seed)
    small = {"num_feat": 8, "num_conv": 2, "upscale": 2} if architecture is Compact else {}
    return load(architecture(**{**small, **options}).state_dict())


def photo(width, height):
    """Real photos at their own sharpness, side by side, with no two tiles alike. 8-bit."""
    names = ("astronaut", "coffee", "chelsea", "rocket")
    photos = [skimage.data.stereo_motorcycle()[0], *(getattr(skimage.data, n)() for n in names)]
    sheet, count = Image.new("RGB", (width, height)), 0
    for row, top in enumerate(range(0, height, 300 if height > 500 else 500)):
        left = -37 * row
        while left < width:
            part = photos[count % len(photos)]
            sheet.paste(Image.fromarray(part[count % 11 :]), (left, top))
            left, count = left + part.shape[1], count + 1
    return np.array(sheet)


def untiled(model, frames):
    return model(torch.from_numpy(frames).permute(0, 3, 1, 2).clone()).permute(0, 2, 3, 1).numpy()


def psnr(one, other):
    return -10 * np.log10(max(np.mean(np.square(one - other), dtype=np.float64), 1e-20))
