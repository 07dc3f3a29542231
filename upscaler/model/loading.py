"""Loading a model file where there is no host to do it. Whatever ComfyUI loads, this loads too."""

import contextlib
import functools
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import spandrel
import torch
from safetensors.torch import load_file

from ..options import UpscaleError

_OTHER_RUNTIMES = {
    ".onnx": "an ONNX",
    ".param": "an ncnn",
    ".engine": "a TensorRT",
    ".trt": "a TensorRT",
    ".gguf": "a GGUF",
}
_ADVICE = "use the .pth or .safetensors version of the model"
_PARALLEL_PREFIX = "module."  # on every name, if the model was saved while training on several GPUs


def load_model(path: Path) -> spandrel.ImageModelDescriptor:
    suffix = (
        ".param" if path.suffix == ".bin" and path.with_suffix(".param").exists() else path.suffix
    )
    if kind := _OTHER_RUNTIMES.get(suffix.lower()):
        raise UpscaleError(f"{path} is {kind} model, which is not supported; {_ADVICE}.")
    extras = _add_extra_architectures()
    try:
        weights = _read_weights(path)
    except Exception as error:  # each reader has errors of its own
        raise _refusal(path, error, _why_unreadable(path, error)) from error
    try:
        model = spandrel.ModelLoader().load_from_state_dict(weights)
    except Exception as error:  # and so has each architecture
        hint = "" if extras else "; some need the package spandrel_extra_arches"
        raise _refusal(path, error, f"is not an upscale model that spandrel knows{hint}") from error
    if not isinstance(model, spandrel.ImageModelDescriptor):
        raise UpscaleError(f"{path} is an inpainting model, not an upscale model.")
    return model.eval()


@functools.cache
def _add_extra_architectures() -> bool:
    """Those whose licences keep them out of spandrel itself, if the user has installed them."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about its own use of torch, which no user can change
            from spandrel_extra_arches import EXTRA_REGISTRY
    except ImportError:
        return False
    with contextlib.suppress(spandrel.DuplicateArchitectureError):
        spandrel.MAIN_REGISTRY.add(*EXTRA_REGISTRY)
    return True


def _read_weights(path: Path) -> Any:
    if path.suffix.lower() in (".safetensors", ".sft"):
        weights = load_file(path)
    else:  # tensors only, so that a model file can run no code
        weights = torch.load(path, map_location="cpu", weights_only=True)
    # Training tools save the weights under one name, or beside their own state.
    inner = weights.get("state_dict", next(iter(weights.values())) if len(weights) == 1 else None)
    weights = inner if isinstance(inner, dict) else weights
    if any(str(name).startswith(f"{_PARALLEL_PREFIX}layers.0.") for name in weights):
        return {name.removeprefix(_PARALLEL_PREFIX): value for name, value in weights.items()}
    return weights


def _why_unreadable(path: Path, error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}"
    if zipfile.is_zipfile(path) and "TorchScript" in str(error):
        return f"is a TorchScript program, which is not supported; {_ADVICE}"
    if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
        return (
            "holds Python objects beside its weights, which are not loaded since they can run code"
        )
    return "is damaged, or is not a model file"


def _refusal(path: Path, error: Exception, why: str) -> UpscaleError:
    # Torch reports a failed allocation as a RuntimeError.
    if isinstance(error, MemoryError) or "memory" in str(error).replace(str(path), "").lower():
        return UpscaleError(f"There is not enough memory to load {path}.")
    return UpscaleError(f"{path} {why}.")
