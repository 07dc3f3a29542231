"""What both upscale nodes have: their inputs, and the checks on them."""

from typing import Any

from comfy_api.latest import io

from ..upscaler import options
from .base import EncoreNode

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
            tooltip="auto uses fp16 on a GPU if the model gives the same picture in it, else fp32.",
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


def last_inputs() -> list[io.Input]:
    """These follow all of a node's other inputs, whose positions saved workflows rely on."""
    return [
        io.Mask.Input(
            "mask",
            optional=True,
            tooltip="Connect Load Image's MASK to keep a cut-out's transparency.",
        ),
        *(
            io.Int.Input(
                side,
                default=0,
                min=0,
                max=options.LARGEST_SIDE,
                optional=True,
                tooltip=f"The result's {side} in pixels, in place of scale. 0 follows the aspect "
                "ratio. With both width and height, the result fits inside them.",
            )
            for side in ("width", "height")
        ),
    ]


class UpscaleNode(EncoreNode):
    @classmethod
    def validate_inputs(
        cls,
        scale: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> bool:
        """A value that comes through a link is None here, and is checked when the node runs."""
        typed = {"scale": scale, "tile": tile, "overlap": overlap, "width": width, "height": height}
        numbers: dict[str, Any] = {k: v for k, v in typed.items() if isinstance(v, int | float)}
        # This raises. A sentence that was returned would be shown once for each of the five inputs.
        options.Options(**numbers)
        return True

    @classmethod
    def fingerprint_inputs(cls, cache: str | None = None, **_: object) -> float:
        return fingerprint(cache)


def fingerprint(cache: str | None) -> float:
    """A new NaN equals nothing, so the host runs a node that is set to refresh every time."""
    return float("nan") if cache == "refresh" else 0
