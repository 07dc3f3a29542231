"""Nodes that put a run into the states that the page has to show."""

import threading

from aiohttp import web
from comfy_execution.utils import get_executing_context
from server import PromptServer

import nodes

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

_OPEN = threading.Event()
_OPEN.set()


@declare("PageGate", {"value": "*"}, ("*",), OUTPUT_NODE=True)
def gate(value):
    """Waits until the test lets it go."""
    _OPEN.wait(120)
    return (value,)


@declare("PageResumes", {"value": "*", "other": "*"}, ("*",))
def resumes(value, other):
    """Tells its row what a resumed sampler does."""
    context, runtime = get_executing_context(), nodes.NODE_CLASS_MAPPINGS["EncoreUpscale"].runtime
    runtime.record_of(context.prompt_id).row(context.node_id).resumed(37, 50)
    return (value,)


@declare("PageFails", {"value": "*"}, ("*",))
def fails(value):
    raise RuntimeError("as the test asked")


@PromptServer.instance.routes.post("/page/gate")
async def move_gate(request):
    _OPEN.set() if (await request.json())["open"] else _OPEN.clear()
    return web.json_response({})
