"""EncoreUpscaleToFile."""

from typing import Any

from comfy_api.latest import io

from ..host import saving
from ..upscaler.files.formats import DEFAULT_QUALITY, FORMATS, FileOptions
from ..upscaler.masks import with_mask
from ..upscaler.options import Options
from . import sockets


class EncoreUpscaleToFile(sockets.UpscaleNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="EncoreUpscaleToFile",
            display_name="Upscale to File (Encore)",
            category=sockets.CATEGORY,
            description="Upscales straight into a file of any size, without holding it in memory.",
            search_aliases=["upscale", "save", "large image", "export", "tiff", "jpeg", "webp"],
            inputs=[
                *sockets.upscale_inputs(),
                io.String.Input(
                    "filename_prefix",
                    default="Encore",
                    optional=True,
                    tooltip="As in Save Image: a name, or folder/name, inside the output folder.",
                ),
                io.Combo.Input(
                    "format",
                    options=list(FORMATS),
                    default="png",
                    optional=True,
                    tooltip="png16 and tiff are 16-bit. PNG and WebP files carry the workflow.",
                ),
                io.Int.Input(
                    "quality",
                    default=DEFAULT_QUALITY,
                    min=1,
                    max=100,
                    optional=True,
                    tooltip="For jpeg and webp. The other formats are lossless.",
                ),
                *sockets.last_inputs(),
            ],
            outputs=[
                io.String.Output(
                    "paths", is_output_list=True, tooltip="The path of each saved file."
                )
            ],
            hidden=[*sockets.HIDDEN, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        upscale_model: Any,
        image: Any,
        filename_prefix: str = "Encore",
        format: str = "png",
        quality: int = DEFAULT_QUALITY,
        mask: Any = None,
        **options: Any,
    ) -> io.NodeOutput:
        file_options = FileOptions(format, quality, source_depth=16 if format == "tiff" else 8)
        paths, ui = saving.to_files(
            cls.runtime,
            upscale_model,
            with_mask(image, mask),
            Options(**options),
            file_options,
            filename_prefix,
            cls.hidden,
        )
        return io.NodeOutput([str(path) for path in paths], ui=ui)
