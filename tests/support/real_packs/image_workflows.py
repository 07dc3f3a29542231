"""Workflows on Stable Diffusion."""

from ..comfy import node
from .graphs import (
    CLIP,
    CONDITIONS,
    MODEL,
    SAMPLING,
    SIZE,
    VAE,
    Workflows,
    custom_sampling,
    sampler,
    separate_clip,
    show,
    text_to_image,
)
from .server import NEGATIVE, POSITIVE

WORKFLOWS = Workflows()
_PHOTO = ["photo", 0]
# Older versions of Impact feather the noise mask with a method that the host has dropped.
_DETAILING = {"image": _PHOTO, "guide_size": 64, "max_size": 64, "noise_mask_feather": 0} | SAMPLING


def _from_parts(seed, loader):
    return text_to_image(seed) | {
        "load": loader,
        **separate_clip(),
        "load_vae": node("VAELoader", vae_name="vae.safetensors"),
        "decode": node("VAEDecode", samples=["sampler", 0], vae=["load_vae", 0]),
    }


def _image_to_image(seed, image, **sampler_inputs):
    return text_to_image(seed, **{"denoise": 0.6} | sampler_inputs) | {
        "photo": node("LoadImage", image="photo.png"),
        "latent": node("VAEEncode", pixels=image, vae=VAE),
    }


def _masked_photo(seed):
    mask = {"destination": ["black", 0], "source": ["white", 0], "operation": "add"}
    return _image_to_image(seed, _PHOTO) | {
        "black": node("SolidMask", value=0.0, **SIZE),
        "white": node("SolidMask", value=1.0, width=32, height=32),
        "mask": node("MaskComposite", x=16, y=16, **mask),
        "segs": node("MaskToSEGS", mask=["mask", 0]),
        "pipe": node("ToBasicPipe", model=MODEL, clip=CLIP, vae=VAE, **CONDITIONS),
    }


def _with_text(seed, class_type, /, **inputs):
    return text_to_image(seed) | {
        "text": node(class_type, **inputs),
        "pos": node("CLIPTextEncode", clip=CLIP, text=["text", 0]),
    }


@WORKFLOWS.add("UnetLoaderGGUF")
def _gguf(seed):
    return _from_parts(seed, node("UnetLoaderGGUF", unet_name="sd.gguf"))


@WORKFLOWS.add("PathchSageAttentionKJ")
def _sage(seed):
    patch = node("PathchSageAttentionKJ", model=MODEL, sage_attention="disabled")
    return text_to_image(seed, model=["patch", 0]) | {"patch": patch}


@WORKFLOWS.add("ImageResizeKJv2")
def _kj_resize(seed):
    resize = node("ImageResizeKJv2", image=_PHOTO, width=48, height=48, upscale_method="lanczos")
    return _image_to_image(seed, ["resize", 0]) | {"resize": resize}


@WORKFLOWS.add("ClownSampler_Beta")
def _clown(seed):
    """Its own seed is left at -1, as it comes, which means the global generator's."""
    method = node("ClownSampler_Beta")
    return text_to_image(seed) | custom_sampling(seed, MODEL) | {"method": method}


@WORKFLOWS.add("ClownsharKSampler_Beta")
def _clownshark(seed):
    choices = {"sampler_name": "multistep/res_2m", "scheduler": "beta57"}
    return text_to_image(seed, class_type="ClownsharKSampler_Beta", **choices)


@WORKFLOWS.add("LanPaint_KSampler")
def _lanpaint(seed):
    inputs = {"latent_image": ["masked", 0], "LanPaint_NumSteps": 1}
    return _masked_photo(seed) | {
        "masked": node("SetLatentNoiseMask", samples=["latent", 0], mask=["mask", 0]),
        "sampler": sampler(seed, "LanPaint_KSampler", **inputs),
    }


@WORKFLOWS.add("DetailDaemonSamplerNode")
def _detail_daemon(seed):
    graph = text_to_image(seed) | custom_sampling(seed, MODEL)
    daemon = node("DetailDaemonSamplerNode", sampler=["plain", 0], detail_amount=0.5, start=0.0)
    return graph | {"plain": graph["method"], "method": daemon}


@WORKFLOWS.add("UltimateSDUpscale")
def _ultimate(seed):
    inputs = {"image": _PHOTO, "model": MODEL, "vae": VAE, "upscale_model": ["load_upscaler", 0]}
    tiles = {"upscale_by": 1.25, "tile_width": 64, "tile_height": 128, "tile_padding": 0}
    sampling = {**CONDITIONS, **SAMPLING, "seed": seed, "steps": 1}
    return _image_to_image(seed, _PHOTO) | {
        "load_upscaler": node("UpscaleModelLoader", model_name="upscaler.safetensors"),
        "sampler": node("UltimateSDUpscale", **inputs, **tiles, **sampling),
        "out": show("sampler"),
    }


@WORKFLOWS.add("DetailerForEach")
def _detailer(seed):
    inputs = {"segs": ["segs", 0], "model": MODEL, "clip": CLIP, "vae": VAE, **CONDITIONS}
    detailer = node("DetailerForEach", seed=seed, **inputs, **_DETAILING)
    return _masked_photo(seed) | {"sampler": detailer, "out": show("sampler")}


@WORKFLOWS.add("MaskDetailerPipe")
def _mask_detailer(seed):
    inputs = {"mask": ["mask", 0], "basic_pipe": ["pipe", 0], **_DETAILING}
    detailer = node("MaskDetailerPipe", seed=seed, **inputs)
    return _masked_photo(seed) | {"sampler": detailer, "out": show("sampler")}


@WORKFLOWS.add("SEGSDetailer")
def _segs_detailer(seed):
    inputs = {"segs": ["segs", 0], "basic_pipe": ["pipe", 0], **_DETAILING}
    return _masked_photo(seed) | {
        "sampler": node("SEGSDetailer", seed=seed, **inputs),
        "paste": node("SEGSPaste", image=_PHOTO, segs=["sampler", 0]),
        "out": show("paste"),
    }


@WORKFLOWS.add("ImpactSwitch")
def _switch(seed):
    """Between an empty latent and a photo's."""
    return _image_to_image(seed, _PHOTO, latent_image=["switch", 0]) | {
        "empty": node("EmptyLatentImage", **SIZE),
        "switch": node("ImpactSwitch", select=2, input1=["empty", 0], input2=["latent", 0]),
    }


@WORKFLOWS.add("ImpactWildcardProcessor")
def _wildcard(seed):
    """The pack fills in the text as the prompt is queued."""
    return _with_text(seed, "ImpactWildcardProcessor", wildcard_text="a __colour__ boat", seed=seed)


@WORKFLOWS.add("ImpactWildcardProcessor, fixed")
def _fixed_wildcard(seed):
    """The node fills in the text as it runs, so that the prompt does not show an edit."""
    inputs = {"populated_text": "a __colour__ kite", "mode": False, "seed": seed}
    return _with_text(seed, "ImpactWildcardProcessor", **inputs)


def _easy_loader(class_type):
    size = {"empty_latent_width": 64, "empty_latent_height": 64}
    texts = {"positive": POSITIVE, "negative": NEGATIVE}
    custom = "width x height (custom)"
    return node(class_type, ckpt_name="sd.safetensors", resolution=custom, **size, **texts)


@WORKFLOWS.add("easy kSampler")
def _easy_sampler(seed):
    return {
        "load": _easy_loader("easy a1111Loader"),
        "settings": node("easy preSampling", pipe=["load", 0], seed=seed, **SAMPLING),
        "sampler": node("easy kSampler", pipe=["settings", 0]),
        "out": show("sampler", 1),
    }


@WORKFLOWS.add("easy fullkSampler")
def _easy_full_sampler(seed):
    return {
        "load": _easy_loader("easy fullLoader"),
        "sampler": node("easy fullkSampler", pipe=["load", 0], seed=seed, **SAMPLING),
        "out": show("sampler", 1),
    }


@WORKFLOWS.add("easy forLoopStart")
def _loop(seed):
    return text_to_image(seed, latent_image=["start", 2], steps=1, denoise=0.7) | {
        "start": node("easy forLoopStart", total=2, initial_value1=["latent", 0]),
        "loop": node("easy forLoopEnd", flow=["start", 0], initial_value1=["sampler", 0]),
        "decode": node("VAEDecode", samples=["loop", 0], vae=VAE),
    }


@WORKFLOWS.add("Power Prompt (rgthree)")
def _power_prompt(seed):
    inputs = {"prompt": f"{POSITIVE} <lora:style:0.8>", "opt_model": MODEL, "opt_clip": CLIP}
    return text_to_image(seed, model=["pos", 1]) | {"pos": node("Power Prompt (rgthree)", **inputs)}


@WORKFLOWS.add("Power Lora Loader (rgthree)")
def _power_lora(seed):
    rows = {
        "PowerLoraLoaderHeaderWidget": {"type": "PowerLoraLoaderHeaderWidget"},
        "lora_1": {"on": True, "lora": "style.safetensors", "strength": 1},
        "lora_2": {"on": False, "lora": "deleted.safetensors", "strength": 1},
        "\N{HEAVY PLUS SIGN} Add Lora": "",
    }
    loader = node("Power Lora Loader (rgthree)", model=MODEL, clip=CLIP, **rows)
    return text_to_image(seed, model=["load_lora", 0]) | {"load_lora": loader}


@WORKFLOWS.add("VHS_LoadImages")
def _frames(seed):
    frames = node("VHS_LoadImages", directory="frames")
    return _image_to_image(seed, ["frames", 0], steps=1) | {"frames": frames}


@WORKFLOWS.add("Anything Everywhere")
def _everywhere(seed):
    """The page makes its links, and the node stays in the prompt with nothing after it."""
    return text_to_image(seed, cfg=3.1) | {"end": node("Anything Everywhere", anything=MODEL)}


@WORKFLOWS.add("GetImageSize")
def _image_size(seed):
    return _image_to_image(seed, _PHOTO, denoise=1.0, cfg=3.2) | {
        "size": node("GetImageSize", image=_PHOTO),
        "latent": node("EmptyLatentImage", width=["size", 0], height=["size", 1]),
    }


@WORKFLOWS.add("Seed (rgthree)")
def _seed(seed):
    return text_to_image(["seed", 0], cfg=3.3) | {"seed": node("Seed (rgthree)", seed=seed)}


@WORKFLOWS.add("StringConstantMultiline")
def _text(seed):
    return _with_text(seed, "StringConstantMultiline", string="a busy market")


@WORKFLOWS.add("ShowText|pysssss")
def _show_text(seed):
    written = node("PrimitiveStringMultiline", value="a snowy field")
    return _with_text(seed, "ShowText|pysssss", text=["written", 0]) | {"written": written}


def _two_stages(seed, between, cfg):
    """`between` makes "resize" of "draft". The guidance sets one workflow apart from another."""
    return _image_to_image(seed, ["resize", 0], steps=1) | {
        "empty": node("EmptyLatentImage", **SIZE),
        "first": sampler(seed, latent_image=["empty", 0], steps=1, cfg=cfg),
        "draft": node("VAEDecode", samples=["first", 0], vae=VAE),
        **between,
    }


@WORKFLOWS.add("ImageResize+ between stages")
def _resize_between(seed):
    resize = node("ImageResize+", image=["draft", 0], width=80, height=80)
    return _two_stages(seed, {"resize": resize}, cfg=3.4)


@WORKFLOWS.add("GetImageSize between stages")
def _size_between(seed):
    size = {"width": ["size", 0], "height": ["size", 1]}
    between = {
        "size": node("GetImageSize", image=["draft", 0]),
        "resize": node("ImageResizeKJv2", image=["draft", 0], **size),
    }
    return _two_stages(seed, between, cfg=3.5)


@WORKFLOWS.add("DiffusionModelLoaderKJ")
def _kj_loader(seed):
    """It comes last, because it leaves one of torch's switches on for whatever follows."""
    inputs = {"model_name": "sd.safetensors", "enable_fp16_accumulation": True}
    return _from_parts(seed, node("DiffusionModelLoaderKJ", **inputs))
