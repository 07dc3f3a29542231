"""Workflows on Wan and LTX. They end in latents, as neither model has a small VAE."""

from ..comfy import node
from .graphs import CONDITIONS, SIZE, Workflows, custom_sampling, sampler, separate_clip, show
from .server import NEGATIVE, POSITIVE

WORKFLOWS = Workflows()


@WORKFLOWS.add("WanVideoNAG")
def _wan_nag(seed):
    return {
        "load": node("UNETLoader", unet_name="wan.safetensors"),
        **separate_clip(),
        "shift": node("ModelSamplingSD3", model=["load", 0], shift=5.0),
        "nag": node("WanVideoNAG", model=["shift", 0], conditioning=["neg", 0]),
        "latent": node("EmptyHunyuanLatentVideo", length=5, **SIZE),
        "sampler": sampler(seed, model=["nag", 0], cfg=1.0, scheduler="simple"),
        "out": show("sampler"),
    }


def _wan_wrapper(seed, model="load", positive=POSITIVE, negative=NEGATIVE, **sampling):
    prompts = {"positive_prompt": positive, "negative_prompt": negative}
    return {
        "load": node("WanVideoModelLoader", model="wan_wrapper.safetensors", base_precision="fp32"),
        "text": node("WanVideoTextEncode", use_disk_cache=True, **prompts),
        "empty": node("WanVideoEmptyEmbeds", num_frames=5, **SIZE),
        "sampler": node(
            "WanVideoSampler",
            model=[model, 0],
            image_embeds=["empty", 0],
            text_embeds=["text", 0],
            seed=seed,
            **{"steps": 2, "cfg": 1.0} | sampling,
        ),
        "out": show("sampler"),
    }


WORKFLOWS.add("WanVideoModelLoader")(_wan_wrapper)


@WORKFLOWS.add("WanVideoSampler")
def _wan_in_two_stages(seed):
    """As Wan 2.2 is run: a second sampler takes over after the first steps."""
    first = _wan_wrapper(seed, scheduler="euler", end_step=1)["sampler"]
    second = _wan_wrapper(seed, scheduler="euler", start_step=1, samples=["first", 0])
    return second | {"first": first}


@WORKFLOWS.add("WanVideoTextEncode")
def _wan_with_other_texts(seed):
    return _wan_wrapper(seed, positive=NEGATIVE, negative=POSITIVE, steps=1, cfg=3.0)


@WORKFLOWS.add("WanVideoBlockSwap")
def _wan_block_swap(seed):
    return _wan_wrapper(seed, model="swapped") | {
        "swap": node("WanVideoBlockSwap", blocks_to_swap=20),
        "swapped": node("WanVideoSetBlockSwap", model=["load", 0], block_swap_args=["swap", 0]),
    }


def _ltx(seed, model):
    return {
        "load": node("UNETLoader", unet_name="ltx.safetensors"),
        **separate_clip(),
        "video": node("EmptyLTXVLatentVideo", length=9, **SIZE),
        "audio": node("LoadLatent", latent="silence.latent"),
        "latent": node("LTXVConcatAVLatent", video_latent=["video", 0], audio_latent=["audio", 0]),
        **custom_sampling(seed, [model, 0]),
        "sigmas": node("LTXVScheduler", steps=2, latent=["latent", 0]),
        "split": node("LTXVSeparateAVLatent", av_latent=["sampler", 0]),
        "out": show("split"),
    }


@WORKFLOWS.add("LTX2AttentionTunerPatch")
def _attention_tuner(seed):
    scales = {"video_scale": 0.9, "triton_kernels": False}
    patch = node("LTX2AttentionTunerPatch", model=["load", 0], **scales)
    return _ltx(seed, "patch") | {"patch": patch}


@WORKFLOWS.add("LTXVChunkFeedForward")
def _chunked(seed):
    patch = node("LTXVChunkFeedForward", model=["load", 0], dim_threshold=0)
    return _ltx(seed, "patch") | {"patch": patch}


@WORKFLOWS.add("MultimodalGuider")
def _multimodal(seed):
    inputs = {"parameters": ["guidance", 0], "skip_blocks": "1", **CONDITIONS}
    return _ltx(seed, "load") | {
        "guidance": node("GuiderParameters", modality="VIDEO", cfg=3.0),
        "guider": node("MultimodalGuider", model=["load", 0], **inputs),
    }


@WORKFLOWS.add("GuiderParameters")
def _chained_guidance(seed):
    graph = _multimodal(seed)
    audio = node("GuiderParameters", modality="AUDIO", cfg=7.0, parameters=["video_guidance", 0])
    return graph | {"video_guidance": graph["guidance"], "guidance": audio}
