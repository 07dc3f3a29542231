"""EncoreUpscale."""

from typing import Any

from comfy_api.latest import io

from ..host import upscaling
from ..upscaler.options import Options
from . import sockets
from .base import EncoreNode


class EncoreUpscale(EncoreNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="EncoreUpscale",
            display_name="Upscale Image (Encore)",
            category=sockets.CATEGORY,
            description="Upscales with a model, and keeps the result for next time.",
            search_aliases=[
                "upscale",
                "upscaler",
                "enlarge",
                "super resolution",
                "esrgan",
                "tiled",
            ],
            inputs=sockets.upscale_inputs(),
            outputs=[io.Image.Output(tooltip="The upscaled image.")],
            hidden=list(sockets.HIDDEN),
        )

    @classmethod
    def fingerprint_inputs(cls, cache: str | None = None, **_: object) -> float:
        return sockets.fingerprint(cache)

    @classmethod
    def execute(cls, upscale_model: Any, image: Any, **options: Any) -> io.NodeOutput:
        return io.NodeOutput(
            upscaling.to_tensor(cls.runtime, upscale_model, image, Options(**options), cls.hidden)
        )
