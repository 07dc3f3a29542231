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
from spandrel.architectures import ATD, DAT, DRCT, ESRGAN, HAT, PLKSR, RGT, SPAN, Swin2SR, SwinIR
from spandrel.architectures.Compact import Compact

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("SHARED_MATERIAL", ROOT.parent / "shared"))
MODELS = {
    "compact": "models/compact-x4-animevideov3.safetensors",
    "rrdb6": "models/rrdb6-x4-realesrgan-anime.safetensors",
    "rrdb23": "models/rrdb23-x4-realesrgan.safetensors",
}
_SWIN = {"embed_dim": 12, "depths": [2, 2], "num_heads": [2, 2], "mlp_ratio": 2, "window_size": 8}
_DAT = {"embed_dim": 64, "depth": [3, 2], "num_heads": [4, 4], "split_size": [4, 8], "upscale": 2}
_SHUFFLE = {"upscale": 2, "upsampler": "pixelshuffle"}
_DIRECT = {"upscale": 2, "upsampler": "pixelshuffledirect"}
_PLKSR = {"n_blocks": 2, "upscaling_factor": 2, "kernel_size": 9}
# One or more of each architecture that has a fast path, as small as it can be made.
SMALL_MODELS = {
    "compact": (Compact, {"num_feat": 64, "upscale": 4}),
    "esrgan": (ESRGAN.ESRGAN, {"num_blocks": 1}),
    "span": (SPAN.SPAN, {"num_in_ch": 3, "num_out_ch": 3, "norm": False}),
    "swinir": (SwinIR.SwinIR, {**_SWIN, **_DIRECT}),
    "swinir-real": (
        SwinIR.SwinIR,
        {**_SWIN, "upscale": 4, "upsampler": "nearest+conv", "resi_connection": "3conv"},
    ),
    "swinir-jpeg": (SwinIR.SwinIR, {**_SWIN, "window_size": 7, "img_size": 126}),
    "swin2sr": (Swin2SR.Swin2SR, {**_SWIN, **_DIRECT}),
    "drct": (DRCT.DRCT, {**_SWIN, **_SHUFFLE, "depths": [6], "num_heads": [2], "gc": 8}),
    "hat": (HAT.HAT, {**_SWIN, **_SHUFFLE, "squeeze_factor": 4}),
    "atd": (ATD.ATD, {**_SWIN, **_DIRECT, "category_size": 128}),
    "dat": (DAT.DAT, {**_DAT, "expansion_factor": 2}),
    "rgt": (RGT.RGT, {**_DAT, "mlp_ratio": 2}),
    "realplksr": (PLKSR.RealPLKSR, _PLKSR),
    "realplksr-layer-norm": (PLKSR.RealPLKSR, {**_PLKSR, "layer_norm": True, "use_ea": False}),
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


def small_model(name):
    architecture, options = SMALL_MODELS[name]
    return random_model(architecture, **options)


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
