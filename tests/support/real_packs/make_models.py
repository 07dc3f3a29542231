"""Run by the host's Python, in its folder: writes small random models that the loaders accept."""

import json
import sys
from pathlib import Path

import gguf
import safetensors.torch
import torch

target, sys.argv, sys.path[0] = Path(sys.argv[1]), ["main.py", "--cpu"], "."

import comfy.options  # noqa: E402

comfy.options.enable_args_parsing()

from comfy.clip_model import CLIPTextModel  # noqa: E402
from comfy.ldm.lightricks.av_model import LTXAVModel  # noqa: E402
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel  # noqa: E402
from comfy.ldm.wan.model import WanModel  # noqa: E402
from comfy.ops import disable_weight_init as operations  # noqa: E402
from comfy.taesd.taesd import TAESD  # noqa: E402


def random_weights(module):
    """Scaled so that values neither die out nor overflow from layer to layer."""
    weights = {}
    for name, value in module.state_dict().items():
        is_gain = value.ndim == 1 and name.endswith("weight")
        spread = value[0].numel() ** -0.5 if value.ndim > 1 else 0.01
        weights[name] = (torch.randn(value.shape) * spread + is_gain).half()
    return weights


def prefixed(prefix, weights):
    return {f"{prefix}.{name}": value for name, value in weights.items()}


def place(name):
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    return target / name


def save(name, weights, **config):
    """The host takes a video model's sizes from the file's metadata."""
    metadata = {"config": json.dumps({"transformer": config})} if config else None
    safetensors.torch.save_file(weights, place(name), metadata)


def save_gguf(name, weights):
    writer = gguf.GGUFWriter(place(name), "sd1")
    kind = gguf.GGMLQuantizationType.Q8_0
    for key, value in weights.items():
        values = value.float().numpy()
        if value.ndim == 2:
            writer.add_tensor(key, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(key, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_stable_diffusion():
    config = json.loads(Path("comfy/sd1_clip_config.json").read_text())
    clip = random_weights(CLIPTextModel(config, torch.float32, "cpu", operations))
    shape = json.loads((Path(__file__).parents[1] / "small_unet.json").read_text())
    unet = random_weights(UNetModel(**shape))
    vae = random_weights(TAESD()) | {"vae_scale": torch.tensor(1.0), "vae_shift": torch.tensor(0.0)}
    # Mid-grey with some contrast, so that clamping leaves a picture.
    last = [name for name in vae if name.startswith("taesd_decoder") and name.endswith("bias")][-1]
    vae[last] += 0.5
    vae[last.replace("bias", "weight")] /= 50
    save(
        "models/checkpoints/sd.safetensors",
        prefixed("model.diffusion_model", unet)
        | prefixed("first_stage_model", vae)
        | prefixed("cond_stage_model.transformer", clip),
    )
    save("models/text_encoders/clip.safetensors", clip)
    save("models/vae/vae.safetensors", vae)
    save("models/diffusion_models/sd.safetensors", unet)
    save_gguf("models/diffusion_models/sd.gguf", unet)
    lora = {"lora_up.weight": torch.randn(320, 2) / 8, "lora_down.weight": torch.randn(2, 320) / 8}
    save("models/loras/style.safetensors", prefixed("lora_unet_middle_block_1_proj_in", lora))


def write_wan():
    # As wide as CLIP's output, which stands in for the 11 GB text encoder.
    sizes = {"dim": 128, "ffn_dim": 128, "num_heads": 1, "num_layers": 2, "text_dim": 768}
    weights = random_weights(WanModel(**sizes, operations=operations))
    save("models/diffusion_models/wan.safetensors", weights, **sizes)
    # WanVideoWrapper takes any unknown width for a model of 12 heads and 30 layers.
    wrapped = WanModel(dim=96, ffn_dim=96, num_heads=12, num_layers=30, operations=operations)
    save("models/diffusion_models/wan_wrapper.safetensors", random_weights(wrapped))


def write_ltx():
    sizes = {
        "num_layers": 2,
        "num_attention_heads": 2,
        "attention_head_dim": 32,
        "cross_attention_dim": 64,
        "audio_num_attention_heads": 2,
        "audio_attention_head_dim": 16,
        "audio_cross_attention_dim": 32,
        "caption_channels": 384,  # CLIP's output is split between video and audio
        "connector_num_attention_heads": 3,
        "connector_num_layers": 1,
    }
    model = LTXAVModel(**sizes, dtype=torch.float32, device="cpu", operations=operations)
    save("models/diffusion_models/ltx.safetensors", random_weights(model), **sizes)
    silence = {"latent_tensor": torch.zeros(1, 8, 4, 16), "latent_format_version_0": torch.empty(0)}
    save("input/silence.latent", silence)


torch.manual_seed(0)
write_stable_diffusion()
write_wan()
write_ltx()
