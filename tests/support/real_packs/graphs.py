"""The parts that the workflows share."""

from ..comfy import node
from .server import NEGATIVE, POSITIVE

MODEL, CLIP, VAE = (["load", slot] for slot in range(3))
CONDITIONS = {"positive": ["pos", 0], "negative": ["neg", 0]}
SAMPLING = {"steps": 2, "cfg": 3.0, "sampler_name": "euler", "scheduler": "normal"}
SIZE = {"width": 64, "height": 64}


class Workflows(dict):
    def add(self, name):
        def register(function):
            self[name] = lambda seed: _connected(function(seed))
            return function

        return register


def _connected(graph):
    """Without the nodes that a workflow's own have replaced."""
    needed = ["out", *(id for id in graph if id.startswith("end"))]
    for id in needed:
        links = (value[0] for value in graph[id]["inputs"].values() if isinstance(value, list))
        needed += [source for source in dict.fromkeys(links) if source not in needed]
    return {id: graph[id] for id in graph if id in needed}


def show(source, slot=0):
    return node("ProbeShow", value=[source, slot])


def texts(clip):
    return {
        "pos": node("CLIPTextEncode", clip=clip, text=POSITIVE),
        "neg": node("CLIPTextEncode", clip=clip, text=NEGATIVE),
    }


def sampler(seed, class_type="KSampler", **inputs):
    usual = {"model": MODEL, "latent_image": ["latent", 0], **CONDITIONS, **SAMPLING}
    return node(class_type, seed=seed, **usual | inputs)


def text_to_image(seed, **sampler_inputs):
    return {
        "load": node("CheckpointLoaderSimple", ckpt_name="sd.safetensors"),
        **texts(CLIP),
        "latent": node("EmptyLatentImage", **SIZE),
        "sampler": sampler(seed, **sampler_inputs),
        "decode": node("VAEDecode", samples=["sampler", 0], vae=VAE),
        "out": show("decode"),
    }


def separate_clip():
    loader = node("CLIPLoader", clip_name="clip.safetensors", type="stable_diffusion")
    return {"load_clip": loader, **texts(["load_clip", 0])}


def custom_sampling(seed, model):
    """SamplerCustomAdvanced and what feeds it. Its "method" or "guider" is there to be replaced."""
    return {
        "noise": node("RandomNoise", noise_seed=seed),
        "guider": node("CFGGuider", model=model, cfg=3.0, **CONDITIONS),
        "method": node("KSamplerSelect", sampler_name="euler"),
        "sigmas": node("BasicScheduler", model=model, scheduler="normal", steps=2),
        "sampler": node(
            "SamplerCustomAdvanced",
            noise=["noise", 0],
            guider=["guider", 0],
            sampler=["method", 0],
            sigmas=["sigmas", 0],
            latent_image=["latent", 0],
        ),
    }
