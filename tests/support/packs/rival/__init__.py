"""Another pack's cache provider."""

from aiohttp import web
from comfy_api.latest import Caching
from comfy_execution.cache_provider import register_cache_provider
from server import PromptServer

NODE_CLASS_MAPPINGS = {}
HASHES = {}


class Rival(Caching.CacheProvider):
    async def on_lookup(self, context):
        HASHES[context.node_id] = context.cache_key_hash

    async def on_store(self, context, value):
        pass


@PromptServer.instance.routes.get("/rival")
async def hashes(request):
    return web.json_response(HASHES)


register_cache_provider(Rival())
