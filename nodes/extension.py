"""What the host loads."""

from pathlib import Path

import folder_paths
from comfy_api.latest import ComfyExtension, io

from ..host.http import routes
from ..host.patches import models, page
from ..host.persist.setup import switch_on
from ..host.resume.queue.setup import QueueResuming
from ..host.resume.sampler.setup import resume_samplers
from ..host.runtime import Runtime
from ..upscaler.model.starter import STARTER_MODEL
from .base import EncoreNode
from .inspect import EncoreInspect
from .stats import EncoreCacheStats
from .upscale import EncoreUpscale
from .upscale_to_file import EncoreUpscaleToFile


class EncoreExtension(ComfyExtension):
    async def on_load(self) -> None:
        folder_paths.add_model_folder_path("upscale_models", str(STARTER_MODEL.parent))
        models.watch_upscale_model_files()
        page.serve_page_files(Path(__file__).parents[1])
        runtime = EncoreNode.runtime = Runtime()
        store_routes = routes.StoreRoutes(runtime)
        routes.add_routes(runtime, store_routes.reads, store_routes.changes)
        await switch_on(runtime, resume_samplers)
        QueueResuming(runtime).switch_on()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [EncoreUpscale, EncoreUpscaleToFile, EncoreInspect, EncoreCacheStats]
