"""Stand-ins with the names and the ways of popular nodes on the trusted list."""

import os
import time

import comfy.sd
import folder_paths
import safetensors.torch
from folder_paths import get_full_path

import nodes

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

if "GGUF" in __name__:

    @declare("UnetLoaderGGUF", {"unet_name": "STRING"}, ("MODEL",))
    def load(unet_name):
        """It opens the file itself, and imported the resolver by name."""
        weights = safetensors.torch.load_file(get_full_path("checkpoints", unet_name))
        return (comfy.sd.load_diffusion_model_state_dict(weights),)

    declare("UnetLoaderGGUFAdvanced", {}, ("INT",))(lambda: (1,))

    @declare("CLIPLoaderGGUF", {"clip_name": "STRING"}, ("INT",))
    def count_projectors(clip_name):
        time.sleep(0.06)
        folder = os.path.dirname(get_full_path("checkpoints", clip_name))
        return (sum("mmproj" in name for name in os.listdir(folder)),)

else:
    declare(
        "Seed (rgthree)", {"seed": "INT"}, ("INT",), IS_CHANGED=classmethod(lambda cls, seed: seed)
    )(lambda seed: (seed,))

    @declare(
        "Power Lora Loader (rgthree)",
        {"model": "MODEL", "clip": "CLIP"},
        ("MODEL", "CLIP"),
        optional={"lora_1": "*"},
    )
    def stack(model, clip, lora_1):
        if lora_1["lora"] not in folder_paths.get_filename_list("loras"):
            return model, clip
        return nodes.LoraLoader().load_lora(model, clip, lora_1["lora"], *[lora_1["strength"]] * 2)
