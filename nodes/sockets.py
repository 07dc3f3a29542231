"""The inputs that both upscale nodes have."""

from comfy_api.latest import io

from ..upscaler import options

CATEGORY = "image/upscaling"
HIDDEN = [io.Hidden.unique_id, io.Hidden.dynprompt]


def upscale_inputs() -> list[io.Input]:
    """Saved workflows hold widget values by position, so this order never changes."""
    return [
        io.UpscaleModel.Input("upscale_model", tooltip="Any model from Load Upscale Model."),
        io.Image.Input(
            "image", tooltip="One image or a batch; grey or colour, with or without alpha."
        ),
        io.Float.Input(
            "scale",
            default=0,
            min=0,
            max=options.LARGEST_SCALE,
            step=0.05,
            optional=True,
            tooltip="How many times larger the result is. 0 uses the model's own factor.",
        ),
        io.Combo.Input(
            "precision",
            options=list(options.PRECISIONS),
            default="auto",
            optional=True,
            advanced=True,
            tooltip="auto uses fp16 where both the model and the GPU support it, and else fp32.",
        ),
        io.Int.Input(
            "tile",
            default=0,
            min=0,
            max=options.LARGEST_TILE,
            step=16,
            optional=True,
            advanced=True,
            tooltip="The side of a tile in pixels, without its overlap. 0 chooses it for you.",
        ),
        io.Int.Input(
            "overlap",
            default=-1,
            min=-1,
            max=options.LARGEST_OVERLAP,
            optional=True,
            advanced=True,
            tooltip="Pixels of context on each side of a tile. -1 measures what the model needs.",
        ),
        io.Combo.Input(
            "edges",
            options=list(options.EDGES),
            default="auto",
            optional=True,
            advanced=True,
            tooltip="wrap keeps a seamless texture seamless.",
        ),
        io.Combo.Input(
            "cache",
            options=list(options.CACHE_MODES),
            default="use",
            optional=True,
            tooltip="use reuses stored results. refresh recomputes and stores on every run. "
            "off neither reads nor writes the store.",
        ),
    ]


def fingerprint(cache: str | None) -> float:
    """A new NaN equals nothing, so the host runs a node that is set to refresh every time."""
    return float("nan") if cache == "refresh" else 0
