"""The size that an upscale node will make, for the page to show before the node is run."""

import contextlib
import functools

import folder_paths
import torch
from safetensors import safe_open
from spandrel import ModelLoader

from ...cache_backend.file_digests import FileState
from ...cache_backend.reasons import Reason
from ...upscaler.options import Options, check_input_size
from .given import Given, number

_LARGEST_SIDE = 10**9


def forecast(given: Given) -> object:
    """Raises the node's own refusal if the values make no sense."""
    whole = {n: int(float(given[n])) for n in ("tile", "overlap", "width", "height") if n in given}
    options = Options(scale=float(given.get("scale", 0)), **whole)  # type: ignore[arg-type]
    width, height = (number(given, f"image_{n}", 0, _LARGEST_SIDE) for n in ("width", "height"))
    is_automatic = not (options.scale or options.width or options.height)
    factor = _factor_of(given.get("model", "")) if is_automatic else 1
    if width and height and factor:
        check_input_size(width, height)
        scale = options.scale_for(width, height, factor)
        pixels = [max(1, round(side * scale)) for side in (width, height)]
        sentence = Reason("forecast.pixels", width=pixels[0], height=pixels[1])
        return {"pixels": pixels, "sentence": sentence.to_json()}
    return {"sentence": _without_the_image(options, factor).to_json()}


def _without_the_image(options: Options, factor: int | None) -> Reason:
    if options.width or options.height:
        code = "fit" if options.width and options.height else "width" if options.width else "height"
        return Reason(f"forecast.{code}", width=options.width, height=options.height)
    scale = options.scale or factor
    return Reason("forecast.times", scale=f"{scale:g}") if scale else Reason("forecast.own")


def _factor_of(model: str) -> int | None:
    is_listed = model in folder_paths.get_filename_list("upscale_models")
    path = is_listed and folder_paths.get_full_path("upscale_models", model)
    return _read_factor(path, FileState.of(path)) if path else None


@functools.lru_cache(64)
def _read_factor(path: str, _: FileState) -> int | None:
    """From the shapes of the weights alone. None for an architecture that needs their values.

    Building a real model would draw from torch's generator, under a sampler that may be using it.
    """
    with contextlib.suppress(Exception), torch.device("meta"):
        if path.lower().endswith((".safetensors", ".sft")):
            with safe_open(path, "pt") as file:
                weights = {n: torch.empty(file.get_slice(n).get_shape()) for n in file.keys()}  # noqa: SIM118
        else:
            weights = torch.load(path, map_location="meta", weights_only=True)
        return int(ModelLoader("meta").load_from_state_dict(weights).scale)
    return None
