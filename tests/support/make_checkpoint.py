"""Run by the host's Python, in its folder: writes a small SD 1.5 checkpoint of random weights."""

import json
import sys
from pathlib import Path

import safetensors.torch
import torch

target, sys.argv, sys.path[0] = sys.argv[1], ["main.py", "--cpu"], "."

import comfy.options  # noqa: E402

comfy.options.enable_args_parsing()

from comfy.clip_model import CLIPTextModel  # noqa: E402
from comfy.ldm.models.autoencoder import AutoencoderKL  # noqa: E402
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel  # noqa: E402
from comfy.ops import disable_weight_init as operations  # noqa: E402

with open("comfy/sd1_clip_config.json") as file:
    clip = CLIPTextModel(json.load(file), torch.float32, "cpu", operations)
unet = UNetModel(**json.loads(Path(__file__).with_name("small_unet.json").read_text()))
vae = AutoencoderKL(
    embed_dim=4,
    ddconfig={
        "double_z": True,
        "z_channels": 4,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
        "ch": 128,
        "ch_mult": [1, 2, 4, 4],
        "num_res_blocks": 2,
        "attn_resolutions": [],
        "dropout": 0.0,
    },
)
parts = {
    "model.diffusion_model": unet,
    "first_stage_model": vae,
    "cond_stage_model.transformer": clip,
}
torch.manual_seed(0)
weights = {}
for prefix, module in parts.items():
    for name, value in module.state_dict().items():
        is_gain = value.ndim == 1 and name.endswith("weight")
        spread = value[0].numel() ** -0.5 if value.ndim > 1 else 0.01
        weights[f"{prefix}.{name}"] = (torch.randn(value.shape) * spread + is_gain).half()
safetensors.torch.save_file(weights, target)
