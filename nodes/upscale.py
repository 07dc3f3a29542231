"""EncoreUpscale."""

from typing import Any

from comfy_api.latest import io

from ..host import upscaling
from ..upscaler.masks import with_mask
from ..upscaler.options import Options
from . import sockets


class EncoreUpscale(sockets.UpscaleNode):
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
            inputs=[*sockets.upscale_inputs(), *sockets.last_inputs()],
            outputs=[io.Image.Output(tooltip="The upscaled image.")],
            hidden=list(sockets.HIDDEN),
        )

    @classmethod
    def execute(
        cls, upscale_model: Any, image: Any, mask: Any = None, **options: Any
    ) -> io.NodeOutput:
        image = with_mask(image, mask)
        return io.NodeOutput(
            upscaling.to_tensor(cls.runtime, upscale_model, image, Options(**options), cls.hidden)
        )
