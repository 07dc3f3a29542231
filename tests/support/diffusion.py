"""Text-to-image graphs and their files, for the host's real nodes or for the toys."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from .comfy import find_host, host_python, node

REAL = {
    "ToyCheckpoint": "CheckpointLoaderSimple",
    "ToyLora": "LoraLoader",
    "ToyEncode": "CLIPTextEncode",
    "ToySampler": "KSampler",
    "ToyDecode": "VAEDecode",
    "ToyVaeEncode": "VAEEncode",
}
_SAMPLING = {"steps": 2, "cfg": 3, "sampler_name": "euler", "scheduler": "normal", "denoise": 1}
_PATCHED = "lora_unet_middle_block_1_proj_in"


def make_checkpoint(path):
    script = Path(__file__).with_name("make_checkpoint.py")
    subprocess.run([host_python(), script, path], cwd=find_host(), check=True)
    return path


def text_to_image(seed=1, text="a quiet harbour", size=64):
    return {
        "ckpt": node("ToyCheckpoint", ckpt_name="model.safetensors"),
        "pos": node("ToyEncode", clip=["ckpt", 1], text=text),
        "neg": node("ToyEncode", clip=["ckpt", 1], text="blur"),
        "empty": node("EmptyLatentImage", width=size, height=size, batch_size=1),
        "sampler": sampler(["ckpt", 0], ["pos", 0], ["neg", 0], ["empty", 0], seed),
        "decode": node("ToyDecode", samples=["sampler", 0], vae=["ckpt", 2]),
        "out": node("ProbeShow", value=["decode", 0]),
    }


def sampler(model, positive, negative, latent, seed):
    inputs = {"positive": positive, "negative": negative, "latent_image": latent, "seed": seed}
    return node("ToySampler", model=model, **inputs)


def with_lora(graph, strength=1.0, name="style.safetensors"):
    strengths = {"strength_model": strength, "strength_clip": strength}
    graph["lora"] = node(
        "ToyLora", model=["ckpt", 0], clip=["ckpt", 1], lora_name=name, **strengths
    )
    graph["sampler"]["inputs"]["model"] = ["lora", 0]
    return graph


def real(graph, **sampling):
    """The same graph on the host's own nodes."""
    extra = {"ToySampler": {**_SAMPLING, **sampling}}
    return {
        id: node(REAL.get(kind := n["class_type"], kind), **n["inputs"], **extra.get(kind, {}))
        for id, n in graph.items()
    }


def write_file(path, seed, checkpoint=None, in_place=False):
    """A checkpoint, LoRA or embedding, by its folder. Equal seeds give equal files of one size."""
    random = torch.Generator().manual_seed(seed)
    shapes = {"model": (4,), "clip": (4,), "vae": (4,)}
    if path.parent.name == "loras":
        shapes |= {f"{_PATCHED}.lora_up.weight": (320, 2), f"{_PATCHED}.lora_down.weight": (2, 320)}
    elif "embeddings" in path.parts:
        shapes = {"emb_params": (1, 768)}
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path if in_place and path.exists() else path.with_suffix(".new")
    if checkpoint is None or path.parent.name != "checkpoints":
        with open(target, "r+b" if target == path else "wb") as file:
            file.write(save({k: torch.rand(s, generator=random) / 4 for k, s in shapes.items()}))
    else:
        target == path or shutil.copyfile(checkpoint, target)
        with open(target, "r+b") as file:  # the last tensor is one of the U-Net's
            file.seek(-1024, os.SEEK_END)
            file.write((np.random.default_rng(seed).random(512) / 10).astype("f2").tobytes())
    os.replace(target, path)
