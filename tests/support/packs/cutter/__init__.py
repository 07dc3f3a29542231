"""Cuts a sampler off at a chosen call of its network, and makes small models to sample with."""

import gc
import itertools
import os
import sys
import time

import comfy.model_base
import comfy.model_management
import torch
from aiohttp import web
from server import PromptServer

from . import models
from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare

FAULTS = []


def encore_module(name):
    return next((it for known, it in list(sys.modules.items()) if known.endswith(f".{name}")), None)


def store():
    return encore_module("nodes.base").EncoreNode.runtime.store


def flush():
    store().flush()


def install():
    """The count lives in a closure, where it is no state of this pack that Encore would heed."""
    apply_model, plan, calls, usual = comfy.model_base.BaseModel._apply_model, {}, 0, {}
    seconds = []

    def counted(model, *given, **named):
        nonlocal calls
        if calls == plan.get("at"):
            if plan.get("flush"):
                flush()
            if plan.get("kill"):
                os.kill(os.getpid(), 9)
            raise comfy.model_management.InterruptProcessingException
        calls, started = calls + 1, time.perf_counter()
        if plan.get("memo"):  # as a network of the host's own may keep one
            model.diffusion_model.memo = calls
        time.sleep(plan.get("sleep", 0))
        output = apply_model(model, *given, **named)
        seconds.append(time.perf_counter() - started)
        return output + plan["error"] if "error" in plan else output

    @PromptServer.instance.routes.post("/cutter")
    async def set_plan(request):
        """Answers with the calls since the last plan. `eager` has even quick samplers recorded."""
        nonlocal plan, calls
        plan, made, calls = await request.json(), calls, 0
        seconds.clear()
        if pace := encore_module("sampler.pace"):
            eager = {"LEAST_SECONDS": 0, "MOST_SHARE": 1e9, "MOST_BYTES_PER_SECOND": 1e18}
            usual.update({name: getattr(pace, name) for name in eager} | usual)
            vars(pace).update(eager if plan.get("eager", True) else usual)
            samplers = vars(encore_module("sampler.samplers"))
            samplers["_MOST_LEFT"] = plan.get("most_left", 1000)
        return web.json_response(made)

    @PromptServer.instance.routes.get("/cutter/seconds")
    async def in_the_network(request):
        return web.json_response(sum(seconds))

    comfy.model_base.BaseModel._apply_model = counted


@PromptServer.instance.routes.post("/cutter/models")
async def write_models(request):
    models.write_all()
    return web.json_response({})


@PromptServer.instance.routes.post("/cutter/flush")
async def wait_for_writes(request):
    flush()
    return web.json_response({})


@PromptServer.instance.routes.post("/cutter/clear")
async def clear_and_wait(request):
    flush()
    encore_module("local.maintenance").clear(store().disk)
    return web.json_response({})


@PromptServer.instance.routes.post("/cutter/alive")
async def count_models(request):
    """From the first request on, nothing is freed that only the collector could free."""
    gc.disable()
    gc.collect = lambda *_: 0
    kinds = map(type, gc.get_objects())
    return web.json_response(sum(issubclass(it, comfy.model_base.BaseModel) for it in kinds))


@PromptServer.instance.routes.post("/cutter/break")
async def break_a_method(request):
    """Makes one call of a method of Encore's fail. Answers whether the last such call has come."""
    wanted, answer = await request.json(), FAULTS.pop() if FAULTS else None
    if wanted:
        name, method = wanted["method"].split(".")
        kind = getattr(encore_module("sampler.run"), name)
        original, calls = getattr(kind, method), itertools.count(1)

        def broken(*given):
            if next(calls) < wanted["call"]:
                return original(*given)
            setattr(kind, method, original)
            FAULTS.append("it failed")
            raise RuntimeError("an injected fault")

        setattr(kind, method, broken)
    return web.json_response(answer)


@declare("CutterText", {"seed": "INT"}, ("CONDITIONING",))
def text(seed):
    random = torch.Generator().manual_seed(seed)
    pooled = torch.randn(1, 768, generator=random)
    return ([[torch.randn(1, 8, 768, generator=random), {"pooled_output": pooled}]],)


install()
