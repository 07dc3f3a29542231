"""Switching persistence on, or saying why it is off."""

from concurrent.futures import Future

from comfy.cli_args import args
from server import PromptServer

from .. import internals, runtime


async def switch_on() -> None:
    if (store := runtime.store()) is None:
        return
    runtime.obstacle = (
        "ComfyUI was started with --cache-none"
        if args.cache_none
        else internals.provider_obstacle()
    )
    if runtime.obstacle:
        runtime.log(
            f"workflow results are not kept, because {runtime.obstacle}. Upscales still are."
        )
        return

    from comfy_api.latest import ComfyAPI

    from . import environment
    from .provider import Provider

    async def once_packs_have_loaded(_: object) -> None:
        environment.measure_soon(setting)
        internals.observe(runtime.provider)
        await ComfyAPI().caching.register_provider(runtime.provider)

    setting = Future[dict[str, str]]()
    runtime.provider = Provider(store, setting)
    PromptServer.instance.app.on_startup.append(once_packs_have_loaded)
