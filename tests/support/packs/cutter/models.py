"""Networks of random weights that the host's loaders accept."""

import json
from pathlib import Path

import folder_paths
import torch
from safetensors.torch import save_file

_SD = {
    "image_size": 32,
    "in_channels": 4,
    "model_channels": 320,
    "num_res_blocks": [1],
    "channel_mult": [1],
    "num_heads": 8,
    "use_spatial_transformer": True,
    "context_dim": 768,
    "transformer_depth": [1],
    "transformer_depth_output": [1, 1],
    "transformer_depth_middle": 1,
    "legacy": False,
}
_FLUX = {
    "in_channels": 16,
    "out_channels": 16,
    "vec_in_dim": 768,
    "context_in_dim": 768,
    "hidden_size": 128,
    "mlp_ratio": 4.0,
    "num_heads": 1,
    "depth": 1,
    "depth_single_blocks": 1,
    "axes_dim": [16, 56, 56],
    "theta": 10000,
    "patch_size": 2,
    "qkv_bias": True,
    "guidance_embed": True,
    "txt_ids_dims": [],
}


def write_all():
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.flux.model import Flux
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
    from comfy.ldm.wan.model import WanModel
    from comfy.ops import disable_weight_init as operations

    lora = {"lora_up.weight": torch.empty(320, 2), "lora_down.weight": torch.empty(2, 320)}
    _write("loras/style", {f"lora_unet_middle_block_1_proj_in.{k}": v for k, v in lora.items()})
    _write("diffusion_models/sd", UNetModel(out_channels=4, **_SD).state_dict())
    _write("diffusion_models/flux", Flux(operations=operations, **_FLUX).state_dict())
    _write("controlnet/control", ControlNet(hint_channels=3, **_SD).state_dict())
    sizes = {"dim": 128, "ffn_dim": 128, "num_heads": 1, "num_layers": 2, "text_dim": 768}
    causal = WanModel(**sizes, operations=operations).state_dict()
    _write("diffusion_models/causal", causal, causal_ar=True, **sizes)


def _write(name, shapes, **config):
    random, weights = torch.Generator().manual_seed(0), {}
    for key, value in shapes.items():
        is_gain = value.ndim == 1 and key.endswith(("weight", "scale"))
        spread = value[0].numel() ** -0.5 if value.ndim > 1 else 0.01
        weights[key] = (torch.randn(value.shape, generator=random) * spread + is_gain).half()
    path = Path(folder_paths.models_dir, f"{name}.safetensors")
    path.parent.mkdir(exist_ok=True)
    save_file(weights, path, {"config": json.dumps({"transformer": config})} if config else None)
