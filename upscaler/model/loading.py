"""Loading a model file, where there is no host to do it."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from spandrel import ImageModelDescriptor, ModelLoader, UnsupportedModelError

from ..options import UpscaleError


def load_model(path: Path) -> ImageModelDescriptor:
    try:
        if path.suffix.lower() in (".safetensors", ".sft"):
            weights = load_file(path)
        else:  # as ComfyUI does it: tensors only, so that a model file can run no code
            weights = torch.load(path, map_location="cpu", weights_only=True)
        model = ModelLoader().load_from_state_dict(weights)
    except UnsupportedModelError:
        raise UpscaleError(f"{path} is not an upscale model that spandrel knows.") from None
    except Exception as error:  # each reader and architecture has errors of its own
        raise UpscaleError(f"{path} is damaged, or is not a model file.") from error
    if not isinstance(model, ImageModelDescriptor):
        raise UpscaleError(f"{path} is an inpainting model, not an upscale model.")
    return model.eval()
