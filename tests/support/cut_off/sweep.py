"""The long form's graphs, by name."""

from ..comfy import node
from . import cases
from .cases import CONDITIONS, LATENT, MODEL, SIZE, STEPS, custom, masked, patched, plain

_ON_SD = (
    *("FreeU_V2", "PerturbedAttentionGuidance", "RescaleCFG", "TomePatchModel", "HyperTile"),
    *("CFGZeroStar", "CFGNorm", "TCFG", "Mahiro", "FreSca", "Epsilon Scaling", "RenormCFG"),
    *("ModelSamplingDiscrete", "SelfAttentionGuidance", "EasyCache", "LazyCache", "APG"),
)
_METHOD = "FluxKontextMultiReferenceLatentMethod"
_MARKING = ("APG", "SelfAtt", "Tome", "counter", "FluxKV", "context", "RES4", "LanP", "KJ", "LTX")


def leaves_marks(name):
    """Such a case's model is unloaded after it, or the next case would not be recorded."""
    return name.startswith(_MARKING) or name == "DualModelGuider"


def samplers(names, model):
    return {f"{name} on {model}": plain(name, model) for name in names}


def _video(graph):
    return graph | {"latent": node("EmptyHunyuanLatentVideo", length=17, **SIZE)}


def _nested(graph):
    return graph | {
        "video": node("EmptyLTXVLatentVideo", length=9, **SIZE),
        "audio": node("LoadLatent", latent="silence.latent"),
        "latent": node("LTXVConcatAVLatent", video_latent=["video", 0], audio_latent=["audio", 0]),
        "sigmas": node("LTXVScheduler", steps=STEPS, latent=LATENT),
        "split": node("LTXVSeparateAVLatent", av_latent=["sampler", 0]),
        "sound": node("RequireVariedAndFinite", value=["split", 0]),
    }


def guiders_and_patches():
    three = {"model": MODEL, "negative": ["neg", 0]}
    third = {"third": node("CutterText", seed=3)}
    basic = node("BasicGuider", model=MODEL, conditioning=["pos", 0])
    dual = node("DualCFGGuider", cond1=["pos", 0], cond2=["third", 0], **three)
    perp = node("PerpNegGuider", positive=["pos", 0], empty_conditioning=["third", 0], **three)
    two_models = node("DualModelGuider", model=MODEL, model_negative=["lora", 0], **CONDITIONS)
    lora = {"lora": node("LoraLoaderModelOnly", model=MODEL, lora_name="style.safetensors")}
    referring = plain(model="flux", positive=["refer", 0], negative=["refer", 0]) | {
        "small": node("EmptySD3LatentImage", **SIZE),
        "method": node(_METHOD, conditioning=["pos", 0], reference_latents_method="index"),
        "refer": node("ReferenceLatent", conditioning=["method", 0], latent=["small", 0]),
    }
    windows = {"context_length": 3, "context_overlap": 1, "dim": 2}
    layers = {"double_layers": "0", "single_layers": "0", "end_percent": 0.6}
    return {
        "CFGGuider": custom(),
        "BasicGuider": custom(basic),
        "DualCFGGuider": custom(dual) | third,
        "PerpNegGuider": custom(perp) | third,
        "DualModelGuider": custom(two_models) | lora,
        "SamplerLCMUpscale": custom(method=node("SamplerLCMUpscale", scale_ratio=1.5)),
        "mask": masked(),
        "areas": cases.areas(),
        "ControlNet": cases.controlled(),
        "hook keyframes": cases.hooked(),
        "LoRA": patched("LoraLoaderModelOnly", lora_name="style.safetensors"),
        "Wan": _video(plain("uni_pc", "wan")),
        "ar_video": _video(custom(basic, node("SamplerARVideo"), "causal")),
        "context windows": patched("ContextWindowsManual", _video(plain(model="wan")), **windows),
        "nested latents": _nested(custom(model="ltx")),
        "DifferentialDiffusion": patched("DifferentialDiffusion", masked()),
        "PatchModelAddDownscale": patched("PatchModelAddDownscale", block_number=1),
        "SkipLayerGuidanceDiT": patched("SkipLayerGuidanceDiT", plain(model="flux"), **layers),
        "FluxKVCache": patched("FluxKVCache", referring),
        **{name: patched(name) for name in _ON_SD},
        "global dice": patched("RollDice"),
        "APG with momentum": cases.with_momentum(),
        **{f"counter in {it}": patched("CountCalls", place=it) for it in cases.COUNTERS},
    }


PACKS = ("RES4LYF", "ComfyUI-Detail-Daemon", "LanPaint", "ComfyUI-KJNodes", "ComfyUI-LTXVideo")


def packs():
    def clownshark(name):
        return plain(name, class_type="ClownsharKSampler_Beta", scheduler="beta57")

    daemon = node("DetailDaemonSamplerNode", sampler=["plain", 0], detail_amount=0.5)
    guidance = {"parameters": ["guidance", 0], "skip_blocks": "1", **CONDITIONS}
    multimodal = custom(node("MultimodalGuider", model=MODEL, **guidance), model="ltx")
    multimodal["guidance"] = node("GuiderParameters", modality="VIDEO", cfg=3.0)
    return {
        "RES4LYF res_2m in KSampler": plain("res_2m"),
        "RES4LYF ClownSampler": custom(method=node("ClownSampler_Beta")),
        "RES4LYF ClownsharKSampler res_2m": clownshark("multistep/res_2m"),
        "RES4LYF ClownsharKSampler res_3s": clownshark("exponential/res_3s"),
        "Detail-Daemon": custom(method=daemon) | {"plain": custom()["method"]},
        "LanPaint": masked("LanPaint_KSampler", LanPaint_NumSteps=2),
        "KJNodes WanVideoNAG": patched(
            "WanVideoNAG", _video(plain(model="wan", cfg=1.0)), conditioning=["neg", 0]
        ),
        "LTXVideo MultimodalGuider": _nested(multimodal),
    }
