"""What the host loads."""

import folder_paths
from comfy_api.latest import ComfyExtension, io

from ..host import internals, runtime
from ..upscaler.starter import STARTER_MODEL
from .upscale import EncoreUpscale
from .upscale_to_file import EncoreUpscaleToFile


class EncoreExtension(ComfyExtension):
    async def on_load(self) -> None:
        folder_paths.add_model_folder_path("upscale_models", str(STARTER_MODEL.parent))
        internals.watch_upscale_model_files()
        runtime.store()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [EncoreUpscale, EncoreUpscaleToFile]
