"""Graphs whose last sampler is "sampler", on the models that the pack `cutter` writes."""

from ..comfy import node

STEPS = 8
MODEL, LATENT = ["load", 0], ["latent", 0]
CONDITIONS = {"positive": ["pos", 0], "negative": ["neg", 0]}
SIZE = {"width": 64, "height": 64}
COUNTERS = ("closure", "object", "global", "global iterator", "iterator", "tensor", "network")


def plain(name="euler", model="sd", seed=1, class_type="KSampler", **inputs):
    usual = {"model": MODEL, "latent_image": LATENT, "steps": STEPS, "cfg": 3.0, **CONDITIONS}
    usual |= {"sampler_name": name, "scheduler": "normal"}
    usual["noise_seed" if class_type == "KSamplerAdvanced" else "seed"] = seed
    return {
        "load": node("UNETLoader", unet_name=f"{model}.safetensors"),
        "pos": node("CutterText", seed=1),
        "neg": node("CutterText", seed=2),
        "latent": node("EmptyLatentImage", **SIZE),
        "sampler": node(class_type, **usual | inputs),
        "out": node("ProbeShow", value=["sampler", 0]),
        "sound": node("RequireVariedAndFinite", value=["sampler", 0]),
    }


def patched(class_type, graph=None, **inputs):
    graph = graph or plain()
    id, sampling = f"patch {len(graph)}", graph["sampler"]["inputs"]
    graph[id] = node(class_type, model=sampling["model"], **inputs)
    sampling["model"] = [id, 0]
    return graph


def stopping_at(step, name="euler", model="flux", seed=1):
    stop = {"end_at_step": step, "return_with_leftover_noise": "enable"}
    return plain(name, model, seed, "KSamplerAdvanced", **stop)


def custom(guider=None, method=None, model="sd"):
    links = {name: [name, 0] for name in ("noise", "guider", "sigmas")}
    return plain(model=model) | {
        "noise": node("RandomNoise", noise_seed=1),
        "guider": guider or node("CFGGuider", model=MODEL, cfg=3.0, **CONDITIONS),
        "method": method or node("KSamplerSelect", sampler_name="euler_ancestral"),
        "sigmas": node("BasicScheduler", model=MODEL, scheduler="normal", steps=STEPS),
        "sampler": node(
            "SamplerCustomAdvanced", **links, sampler=["method", 0], latent_image=LATENT
        ),
    }


def masked(class_type="KSampler", **inputs):
    return plain("euler", class_type=class_type, latent_image=["masked", 0], **inputs) | {
        "solid": node("SolidMask", **SIZE),
        "mask": node("FeatherMask", mask=["solid", 0], left=40),
        "masked": node("SetLatentNoiseMask", samples=LATENT, mask=["mask", 0]),
    }


def areas():
    area = {"width": 0.5, "height": 0.5}
    return plain(positive=["both", 0]) | {
        "area": node("ConditioningSetAreaPercentage", conditioning=["neg", 0], **area),
        "both": node("ConditioningCombine", conditioning_1=["pos", 0], conditioning_2=["area", 0]),
    }


def controlled():
    inputs = {"control_net": ["net", 0], "image": ["hint", 0], "end_percent": 0.7, **CONDITIONS}
    return plain(positive=["control", 0], negative=["control", 1]) | {
        "net": node("ControlNetLoader", control_net_name="control.safetensors"),
        "hint": node("EmptyImage", color=0x406080, **SIZE),
        "control": node("ControlNetApplyAdvanced", **inputs),
    }


def hooked():
    frames = {"strength_start": 0.2, "strength_end": 2.0, "keyframes_count": 4}
    return plain(positive=["hooked", 0]) | {
        "lora": node("CreateHookLoraModelOnly", lora_name="style.safetensors"),
        "frames": node("CreateHookKeyframesInterpolated", **frames),
        "hooks": node("SetHookKeyframes", hooks=["lora", 0], hook_kf=["frames", 0]),
        "hooked": node("ConditioningSetProperties", cond_NEW=["pos", 0], hooks=["hooks", 0]),
    }


def with_momentum(graph=None):
    return patched("APG", graph, momentum=-0.5)
