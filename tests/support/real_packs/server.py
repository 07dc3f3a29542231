"""A server with real third-party packs, and the models and inputs that their workflows name."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ..comfy import STARTER, find_host, host_python
from ..forked import ForkedServer
from ..material import ROOT

PACKS = (
    "ComfyUI-Custom-Scripts",
    "ComfyUI-Detail-Daemon",
    "ComfyUI-Easy-Use",
    "ComfyUI-GGUF",
    "ComfyUI-Impact-Pack",
    "ComfyUI-KJNodes",
    "ComfyUI-LTXVideo",
    "ComfyUI-VideoHelperSuite",
    "ComfyUI-WanVideoWrapper",
    "ComfyUI_UltimateSDUpscale",
    "ComfyUI_essentials",
    "LanPaint",
    "RES4LYF",
    "cg-use-everywhere",
    "rgthree-comfy",
)
NO_PACKS = "NO REAL PACKS FOUND, SO NONE OF THEIR NODES WAS TESTED: set COMFYUI_PACKS"
POSITIVE, NEGATIVE = "a quiet harbour", "blur"
_UNNEEDED = shutil.ignore_patterns(".*", "docs", "examples", "example_workflows", "workflows")


def find_packs():
    folder = Path(os.environ.get("COMFYUI_PACKS") or Path.home() / "comfy" / "packs")
    return folder if all((folder / name).is_dir() for name in PACKS) else None


def server_with_packs(base, *flags, kind=ForkedServer, **options):
    """A server that has not been started. Its packs are copies, so a test may edit them."""
    packs = find_packs() or pytest.skip(NO_PACKS)
    server = kind(base, *flags, **options)
    server.environ |= {"HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    for name in PACKS:
        shutil.copytree(packs / name, base / "custom_nodes" / name, ignore=_UNNEEDED)
    shutil.copytree(_models(), base, dirs_exist_ok=True)
    server.add_model(ROOT / "models" / STARTER, "upscaler.safetensors")
    server.add_image("photo.png", _noise(0))
    for index in range(2):
        write_frame(server, index, seed=index + 1)
    write_wildcard(server, "red", "green", "blue")
    _write_wan_embeddings(server)
    return server


def write_frame(server, index, seed):
    folder = server.base / "input" / "frames"
    folder.mkdir(exist_ok=True)
    Image.fromarray(_noise(seed)).save(folder / f"{index:03}.png")


def write_wildcard(server, *choices):
    """Impact reads it at start-up."""
    folder = server.base / "custom_nodes" / "ComfyUI-Impact-Pack" / "custom_wildcards"
    folder.mkdir(exist_ok=True)
    (folder / "colour.txt").write_text("\n".join(choices))


def _noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)


def _write_wan_embeddings(server):
    """WanVideoWrapper's text encoder has a fixed size of 11 GB, so its disk cache is filled."""
    folder = server.base / "custom_nodes" / "ComfyUI-WanVideoWrapper" / "text_embed_cache"
    folder.mkdir(exist_ok=True)
    random = torch.Generator().manual_seed(0)
    for text in (POSITIVE, NEGATIVE):
        name = hashlib.sha256(text.encode()).hexdigest()
        torch.save([torch.randn(4, 4096, generator=random)], folder / f"{name}.pt")


def _models():
    """Made once for each version of the script and of the network that it reads."""
    script = Path(__file__).with_name("make_models.py")
    sources = script.read_bytes() + (script.parents[1] / "small_unet.json").read_bytes()
    version = hashlib.sha256(sources).hexdigest()[:12]
    folder = Path.home() / ".cache" / "encore-ci" / f"tiny-models-{version}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            made = Path(scratch, "made")
            subprocess.run([host_python(), script, made], cwd=find_host(), check=True)
            made.rename(folder)
    return folder
