"""Switching persistence on, or saying why it is off."""

from concurrent.futures import Future

from comfy.cli_args import args
from server import PromptServer

from ...cache_backend.reasons import Reason
from .. import internals
from ..runtime import Runtime


async def switch_on(runtime: Runtime) -> None:
    if (store := runtime.store) is None:
        return
    if args.cache_none:
        runtime.stop_persisting(Reason("off.cache_none"))
    elif obstacle := internals.provider_obstacle():
        runtime.stop_persisting(Reason("text", text=obstacle))
    if runtime.obstacle:
        return

    from comfy_api.latest import ComfyAPI

    from . import environment
    from .provider import Provider

    async def once_packs_have_loaded(_: object) -> None:
        environment.measure_soon(setting)
        internals.observe(provider)
        await ComfyAPI().caching.register_provider(provider)

    setting = Future[dict[str, str]]()
    provider = Provider(runtime, store, setting)
    runtime.on_memory_shortage.append(provider.memory_ran_short)
    PromptServer.instance.app.on_startup.append(once_packs_have_loaded)
