"""A server with the quick stand-in packs, and ways to run prompts on it."""

import itertools

from .comfy import node
from .diffusion import write_file
from .forked import ForkedServer
from .hiding import set_weather as weather

SEEDS = itertools.count(100)


def toy_server(folder, *flags, **options):
    server = ForkedServer(folder, *flags, **options)
    server.add_pack("toys"), server.add_pack("wild")
    write_file(folder / "models/checkpoints/model.safetensors", 0)
    weather(server, 0)
    return server


def run(server, graph, *, anew=False, **request):
    if anew:
        server.forget()
    done = server.run(graph, **request)
    done.reasons = server.reasons()
    done.restored = {id for id, n in done.reasons.items() if n["state"] == "restored"}
    return done


def chain(*nodes):
    """Each node takes the one before it as `value`; the last is shown."""
    graph = {}
    for at, made in enumerate([*nodes, node("ProbeShow")]):
        graph["out" if at == len(nodes) else str(at)] = made
        made["inputs"].update({"value": [str(at - 1), 0]} if at else {})
    return graph
