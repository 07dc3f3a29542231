"""How far each node class can be trusted."""

import json
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_OURS = ("EncoreUpscale", "EncoreUpscaleToFile", "EncoreInspect", "EncoreCacheStats")
_IMPURE_CORE = {
    "it draws unseeded random numbers": (
        *("SVD_img2vid_Conditioning", "WanMoveTrackToVideo", "VOIDWarpedNoise"),
        *("DA3Render", "DA3Inference"),
    ),
    "it depends on free memory": ("SeedVR2TemporalChunk",),
    "it shows a preview": (
        *("ImageCropV2", "Painter", "GLSLShader", "ImageCompositor", "CurveEditor"),
        *("GetImageSize", "GetSplatCount"),
    ),
    "it reads files that cannot be followed": (
        *("DiffusersLoader", "Load3D", "Load3DAdvanced", "LoadTrainingDataset", "WebcamCapture"),
        *("LoadImageDataSetFromFolder", "LoadImageTextDataSetFromFolder"),
        *("LoadVideoDataSetFromFolder", "LoadVideoTextDataSetFromFolder"),
    ),
    "it reports on the cache": ("EncoreCacheStats",),
}
_IMPURITIES = {name: reason for reason, names in _IMPURE_CORE.items() for name in names}
_MUTATING_CORE = ("TrainLoraNode",)
# Their fingerprints only stand for a file, which Encore follows by its content.
_FILE_LOADERS = (
    "LoadImage",
    "LoadImageMask",
    "LoadImageOutput",
    "LoadLatent",
    "LoadAudio",
    "LoadVideo",
    "UpscaleModelLoader",
)
_SEES_THE_GRAPH = {"PROMPT", "EXTRA_PNGINFO", "DYNPROMPT"}


class Packs(NamedTuple):
    trusted: frozenset[str] = frozenset()  # by the user
    voided: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Trust:
    """Pure if there is no `impurity`. Otherwise it runs, and its consumers go by value."""

    impurity: str | None = None
    foreign: str | None = None  # the pack, if the node may also change what it is handed
    has_fingerprint: bool = False
    only_passes_on: bool = False  # a file or an input, which is not worth a second copy
    sees_its_id: bool = False
    sees_input_order: bool = False
    random_when: Mapping[str, list[object]] = field(default_factory=dict)  # values of its inputs
    reads_beside: str = ""  # it also opens files with this in their name, next to those it is given


def trust_of(name: str, node: Any, hidden: set[str], packs: Packs) -> Trust:
    """`hidden` holds the kinds of the node's hidden inputs."""
    home, _, pack = getattr(node, "RELATIVE_PYTHON_MODULE", "nodes").partition(".")
    is_core = home in ("nodes", "comfy_extras") or name in _OURS
    entry = (
        {} if is_core or plain_name(pack) in packs.voided else _shipped().get(plain_name(pack), {})
    )
    listed = next((kind for kind in ("pure", "harmless") if name in entry.get(kind, ())), None)
    if home == "comfy_api_nodes" or getattr(node, "API_NODE", False):
        return Trust("it calls a service", foreign="API nodes")
    if name in _MUTATING_CORE:
        return Trust("it changes the model", foreign="ComfyUI")
    if not (is_core or listed or plain_name(pack) in packs.trusted):
        return Trust(f"it is from {pack}, which is not trusted", foreign=pack)
    if getattr(node, "OUTPUT_NODE", False) is True:
        return Trust("it is an output node")
    if listed == "harmless" or getattr(node, "NOT_IDEMPOTENT", False):
        return Trust("its result does not follow from its inputs alone")
    if is_core and name in _IMPURITIES:
        return Trust(_IMPURITIES[name])
    if hidden & _SEES_THE_GRAPH and not (listed or name in _OURS):
        return Trust("it reads the workflow")
    return Trust(
        has_fingerprint=name not in _FILE_LOADERS,
        only_passes_on=name in (*_FILE_LOADERS, "EncoreInspect"),
        sees_its_id="UNIQUE_ID" in hidden and not (listed or name in _OURS),
        sees_input_order=not is_core,
        random_when=entry.get("random_when", {}).get(name, {}),
        reads_beside=entry.get("reads_beside", {}).get(name, ""),
    )


def voided_by(classes: Container[str]) -> frozenset[str]:
    """The packs whose listed nodes are pure no more once these classes have run in the process."""
    shipped = _shipped().items()
    return frozenset(p for p, e in shipped if any(c in classes for c in e.get("voided_by", ())))


def plain_name(pack: str) -> str:
    """A pack's folder as git, Manager and GitHub's archives name it, made alike."""
    return re.sub(r"(@.*|-main|-master)$", "", pack.lower()).replace("_", "-")


@cache
def _shipped() -> dict[str, Any]:
    packs = json.loads(Path(__file__).with_name("trusted.json").read_bytes())
    return {plain_name(name): entry for name, entry in packs.items()}
