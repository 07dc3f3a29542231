"""Patches that count the network's calls, and act only in the middle of a run.

So the first and the last call of a record come out right whether or not those between have run.
"""

import builtins
import itertools

import torch
from aiohttp import web
from server import PromptServer

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

CALLS = 0
COUNTER = itertools.count(1)


class Counter:
    calls = 0

    def __call__(self):
        self.calls += 1
        return self.calls


def _counter(place, network):
    calls, tensor, iterator = 0, torch.zeros(1), iter(range(1, 1000))

    def in_closure():
        nonlocal calls
        calls += 1
        return calls

    def in_global():
        global CALLS
        CALLS += 1
        return CALLS

    def on_network():
        network.calls = getattr(network, "calls", 0) + 1
        return network.calls

    return {
        "closure": in_closure,
        "object": Counter(),
        "global": in_global,
        "global iterator": lambda: next(COUNTER),
        "iterator": lambda: next(iterator),
        "tensor": lambda: int(tensor.add_(1)),
        "network": on_network,
        "nowhere": lambda: 3,
    }[place]


def _patched(model, change):
    def wrapper(executor, *given, **named):
        return executor(*given, **named) * change(float(given[1][0]))

    model = model.clone()
    model.add_wrapper_with_key("diffusion_model", "stateful", wrapper)
    return model


@declare("CountCalls", {"model": "MODEL", "place": "STRING"}, ("MODEL",))
def count_calls(model, place):
    count = _counter(place, model.model.diffusion_model)
    return (_patched(model, lambda _: 0.9 if count() == 3 else 1),)


@declare("NoteOnNetwork", {"model": "MODEL", "text": "CONDITIONING"}, ("MODEL",))
def note_on_network(model, text):
    """Puts what it made of a text on the network at each call, as KJNodes' WanVideoNAG does."""
    network, scale = model.model.diffusion_model, 1 + text[0][0].mean()

    def change(_):
        network.scale = scale
        return network.scale

    return (_patched(model, change),)


@declare("RollDice", {"model": "MODEL"}, ("MODEL",))
def roll_dice(model):
    """Draws from the global generator, which the sampler's node has seeded."""
    return (_patched(model, lambda _: 1 + torch.rand(()) / 10),)


@declare("HideLastStep", {"model": "MODEL"}, ("MODEL",))
def hide_last_step(model):
    """Depends on the call before, kept where no watching sees it. A new run starts it afresh."""

    def change(timestep):
        last, builtins.last_timestep = getattr(builtins, "last_timestep", 0), timestep
        return 1 + max(last - timestep, 0) / 1000

    return (_patched(model, change),)


@declare("DriftOutside", {"model": "MODEL"}, ("MODEL",))
def drift_outside(model):
    """Keeps state between the calls of the network, which a replay moves as a real run does."""
    steps, total, server = [], torch.zeros(1), PromptServer.instance

    def drift(arguments):
        server.drift_steps = getattr(server, "drift_steps", 0) + 1
        steps.append(None)
        return arguments["denoised"] + total.add_(0.01) * len(steps)

    model = model.clone()
    model.set_model_sampler_post_cfg_function(drift)
    return (model,)


@PromptServer.instance.routes.get("/stateful/drift-steps")
async def drift_steps(request):
    return web.json_response(vars(PromptServer.instance).pop("drift_steps"))


@declare("ReadSchedule", {"model": "MODEL"}, ("MODEL",))
def read_schedule(model):
    """Acts on the middle step of those that will run."""

    def wrapper(executor, *given, **named):
        options = next(it for it in (*given, *named.values()) if isinstance(it, dict))
        schedule = options["sample_sigmas"]
        is_middle = options["sigmas"][0] == schedule[len(schedule) // 2 - 1]
        return executor(*given, **named) * (0.9 if is_middle else 1)

    model = model.clone()
    model.add_wrapper_with_key("diffusion_model", "schedule", wrapper)
    return (model,)
