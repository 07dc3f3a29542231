"""Stand-ins with the ways of popular third-party nodes, for the host's real models."""

import os

import comfy.model_management
import comfy.sd
import comfy.utils
import folder_paths
import safetensors.torch
import torch
from folder_paths import get_full_path

import nodes

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

declare(
    "Seed (rgthree)", {"seed": "INT"}, ("INT",), IS_CHANGED=classmethod(lambda cls, seed: seed)
)(lambda seed: (seed,))


@declare("UnetLoaderGGUF", {"unet_name": "STRING"}, ("MODEL",), optional={"unsteady": "BOOLEAN"})
def load(unet_name, unsteady=False):
    """It opens the file itself, and imported the resolver by name."""
    weights = safetensors.torch.load_file(get_full_path("checkpoints", unet_name))
    unsteady and os.urandom(1)
    return (comfy.sd.load_diffusion_model_state_dict(weights),)


@declare(
    "Power Lora Loader (rgthree)",
    {"model": "MODEL", "clip": "CLIP"},
    ("MODEL", "CLIP"),
    optional={"lora_1": "*", "lora_2": "*"},
)
def stack(model, clip, **rows):
    for row in rows.values():
        if row["lora"] in folder_paths.get_filename_list("loras") and row["on"]:
            strengths = [row["strength"]] * 2
            model, clip = nodes.LoraLoader().load_lora(model, clip, row["lora"], *strengths)
    return model, clip


@declare("LookalikeSeamless", {}, ("INT",))
def seamless():
    convolve = torch.nn.Conv2d._conv_forward

    def circular(self, *given):
        self.padding_mode = "circular"
        return convolve(self, *given)

    torch.nn.Conv2d._conv_forward = circular
    return (0,)


@declare("LookalikeCancelAfterOneStep", {"value": "LATENT"}, ("LATENT",))
def cancel_after_one_step(value):
    hook = comfy.utils.PROGRESS_BAR_HOOK

    def cancel(*given, **named):
        comfy.utils.PROGRESS_BAR_HOOK = hook
        raise comfy.model_management.InterruptProcessingException

    comfy.utils.PROGRESS_BAR_HOOK = cancel
    return (value,)
