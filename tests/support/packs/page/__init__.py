"""A node that waits until a test lets it go, so that the page can be looked at during a run."""

import threading

from aiohttp import web
from server import PromptServer

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

_OPEN = threading.Event()
_OPEN.set()


@declare("PageGate", {"value": "*"}, ("*",), OUTPUT_NODE=True)
def gate(value):
    _OPEN.wait(120)
    return (value,)


@PromptServer.instance.routes.post("/page/gate")
async def move_gate(request):
    _OPEN.set() if (await request.json())["open"] else _OPEN.clear()
    return web.json_response({})
