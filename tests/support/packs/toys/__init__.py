"""Pure nodes shaped like the host's text-to-image ones, with the same traps, but quick."""

import contextlib
import gc
import time

import comfy.sd1_clip
import comfy.utils
import folder_paths
import torch
from comfy.cli_args import args
from comfy.clip_vision import Output
from comfy.nested_tensor import NestedTensor

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

VERSION = 1
WORTH_KEEPING = 0.055
NOT_CHEAP = 0.3  # a quicker node that only handles data would run every time


class Weights:
    def __init__(self, base, patch=0):
        self.base, self.patch = base, patch  # clones share `base`, which is mapped from the file

    def __call__(self):
        return float((self.base + self.patch).sum()) + VERSION + bool(args.fp32_vae) / 7


@declare("ToyCheckpoint", {"ckpt_name": "STRING"}, ("MODEL", "CLIP", "VAE"))
def checkpoint(ckpt_name):
    weights = comfy.utils.load_torch_file(
        folder_paths.get_full_path_or_raise("checkpoints", ckpt_name)
    )
    return tuple(Weights(weights[part]) for part in ("model", "clip", "vae"))


LORA = {
    "model": "MODEL",
    "clip": "CLIP",
    "lora_name": "STRING",
    "strength_model": "FLOAT",
    "strength_clip": "FLOAT",
}


@declare("ToyLora", LORA, ("MODEL", "CLIP"), method=True)
def lora(self, model, clip, lora_name, strength_model, strength_clip):
    path = folder_paths.get_full_path_or_raise("loras", lora_name)
    if getattr(self, "memo", [None])[0] != path:
        self.memo = path, comfy.utils.load_torch_file(path)["model"].clone()
    pairs = (model, strength_model), (clip, strength_clip)
    return tuple(Weights(w.base, w.patch + self.memo[1] * strength) for w, strength in pairs)


@declare("ToyEncode", {"clip": "CLIP", "text": "STRING"}, ("CONDITIONING",))
def encode(clip, text):
    time.sleep(WORTH_KEEPING)
    value = torch.full((1, 2, 4), clip() + sum(text.encode()) / 1000)
    for word in text.split():
        if word.startswith("embedding:"):
            folders = folder_paths.get_folder_paths("embeddings")
            found = comfy.sd1_clip.load_embed(word.removeprefix("embedding:"), folders, 768)
            value += 0 if found is None else found.sum()
    return ([[value, {"pooled_output": value[0].clone()}]],)


SAMPLER = {
    "model": "MODEL",
    "positive": "CONDITIONING",
    "negative": "CONDITIONING",
    "latent_image": "LATENT",
    "seed": "INT",
}


@declare("ToySampler", SAMPLER, ("LATENT",))
def sample(model, positive, negative, latent_image, seed):
    time.sleep(WORTH_KEEPING)
    noise = torch.randn(latent_image["samples"].shape, generator=torch.manual_seed(seed))
    guidance = sum(c[0].mean() for c in positive) - sum(c[0].mean() for c in negative) / 2
    mixed = torch.full((64, 64), model()) @ torch.full((64, 64), 1 / 63)
    guidance += torch.backends.cudnn.deterministic  # as a switch of precision would show on a GPU
    return ({"samples": (latent_image["samples"] + noise * mixed[0, 0] + guidance).sin()},)


class Guider:
    def __init__(self, model, positive):
        self.model, self.positive, self.momentum = model, positive, 0


declare("ToyGuider", {"model": "MODEL", "positive": "CONDITIONING"}, ("GUIDER",))(
    lambda model, positive: (Guider(model, positive),)
)


@declare("ToyGuided", {"guider": "GUIDER", "latent_image": "LATENT", "seed": "INT"}, ("LATENT",))
def sample_with_guider(guider, latent_image, seed):
    """Each run leaves something in the guider that changes the next."""
    latent = {"samples": latent_image["samples"] + guider.momentum}
    guider.momentum += seed
    return sample(guider.model, guider.positive, guider.positive, latent, seed)


@declare("ToyDetailer", {"model": "MODEL", "latent_image": "LATENT"}, ("LATENT", "MODEL"))
def detail(model, latent_image):
    """It hands a model on beside its result, as Impact's detailers do."""
    time.sleep(WORTH_KEEPING)
    return {"samples": (latent_image["samples"] + model()).cos()}, Weights(model.base, 1)


@declare("ToyDecode", {"samples": "LATENT", "vae": "VAE"}, ("IMAGE",))
def decode(samples, vae):
    image = (samples["samples"][:, :3] + vae()).sin().abs()
    return (torch.nn.functional.interpolate(image, scale_factor=8).movedim(1, -1),)


@declare("ToyVaeEncode", {"pixels": "IMAGE", "vae": "VAE"}, ("LATENT",))
def vae_encode(pixels, vae):
    return ({"samples": pixels.movedim(-1, 1)[:, [0, 1, 2, 0], ::8, ::8] * vae()},)


@declare("ToySlow", {"value": "*"}, ("*",))
def slow(value):
    time.sleep(NOT_CHEAP)
    return (value,)


@declare("ToyLarge", {"megabytes": "INT", "seconds": "FLOAT"}, ("IMAGE",))
def large(megabytes, seconds):
    time.sleep(seconds)
    return (torch.rand(1, megabytes * 250, 250, 4, generator=torch.Generator().manual_seed(0)),)


@declare("ToyFile", {"name": "STRING"}, ("INT",))
def file(name):
    folder_paths.get_full_path_or_raise("checkpoints", name)
    time.sleep(NOT_CHEAP)
    return (1,)


@declare("ToyUnseeded", {"value": "INT"}, ("IMAGE",))
def unseeded(value):
    time.sleep(NOT_CHEAP)
    return (torch.rand(1, 8, 8, 3),)


@declare("ToyPreview", {"value": "*"}, ("*",))
def preview(value):
    time.sleep(NOT_CHEAP)
    return {"ui": {"text": ["seen"]}, "result": (value,)}


@declare("ToyShortOfMemory", {"value": "*"}, ("*",))
def short_of_memory(value):
    time.sleep(NOT_CHEAP)
    comfy.model_management.raise_non_oom(torch.OutOfMemoryError())
    return (value,)


@declare("ToyStrides", {"value": "*"}, OUTPUT_NODE=True)
def strides(value):
    return {"ui": {"text": [[value["permuted"].stride(), value["twice"][0] is value["twice"][1]]]}}


@declare("ToyEveryType", {"seed": "INT"}, ("*", "*"), OUTPUT_IS_LIST=(False, True))
def every_type(seed):
    time.sleep(NOT_CHEAP)
    random = torch.Generator().manual_seed(seed)

    def tensor(*shape):
        return torch.rand(shape, generator=random) * 100

    def any_tensor():
        shape = torch.randint(
            0, 4, (int(torch.randint(5, (), generator=random)),), generator=random
        )
        value = tensor(*shape.tolist())
        return value.permute(torch.randperm(value.ndim, generator=random).tolist())

    vision = Output()
    vars(vision).update(
        image_embeds=tensor(1, 8), image_sizes=[torch.Size([3, 2])], mm_projected=None
    )
    dtypes = (
        torch.half,
        torch.bfloat16,
        torch.double,
        torch.long,
        torch.uint8,
        torch.bool,
        torch.cfloat,
        torch.float8_e4m3fn,
    )
    value = {
        "permuted": tensor(2, 3, 4, 5).movedim(1, -1),
        "twice": [tensor(3)] * 2,
        "views": (tensor(6, 6)[::2, 1:], tensor(1, 3).expand(4, 3), tensor(4)[2]),
        "latent": {"samples": NestedTensor([tensor(1, 4, 2), tensor(3)]), "batch_index": [0, 2]},
        "conditioning": [[tensor(1, 77, 8), {"pooled_output": None, "area": ("percentage", 0.5)}]],
        "audio": {"waveform": tensor(1, 2, 9), "sample_rate": 44100},
        "vision": vision,
        "random": [any_tensor().to(dtype) for dtype in dtypes for _ in range(5)],
        "primitives": [
            True,
            1,
            1.0,
            -0.0,
            float("nan"),
            float("inf"),
            2**70,
            "é\ud800",
            ["tensor", 0],
            (),
            {1: 2},
        ],
    }
    return value, [1, "two", tensor(3)]


@declare("ToyCatchesMemoryError", {"value": "*"}, ("*",))
def catches_memory_error(value):
    time.sleep(NOT_CHEAP)
    with contextlib.suppress(torch.OutOfMemoryError):
        raise torch.OutOfMemoryError
    return (value,)


@declare("ToyCountModels", {}, ("INT",), IS_CHANGED=classmethod(lambda cls: float("nan")))
def count_models():
    gc.collect()
    return (sum(type(it) is Weights for it in gc.get_objects()),)


@declare("ToyFilter", {"image": "IMAGE"}, ("IMAGE",))
def contrast(image):
    """About the least that a filter does: a few passes over the pixels."""
    return (((image - 0.5) * 0.99 + 0.5).clamp(0, 1),)
