"""Upscaling inside the host: its tensors, its progress bar and its reports."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import comfy.utils
import folder_paths
import numpy as np
import torch
from comfy import model_management
from comfy.cli_args import args
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..cache_backend.reasons import Reason
from ..upscaler.cached.engine import Engine
from ..upscaler.cached.job import Job
from ..upscaler.cached.names import Names
from ..upscaler.cached.outcome import Outcome
from ..upscaler.cached.product import Product
from ..upscaler.cached.request import Request
from ..upscaler.cached.to_array import ArrayProduct
from ..upscaler.options import Options, UpscaleError
from . import internals
from .device import device_for
from .report.record import Record
from .report.rows import Row, Saved
from .runtime import Runtime, log

# The node behind each socket whose file name can be told, and the input that holds the name.
_LOADERS = {"image": ("LoadImage", "image"), "upscale_model": ("UpscaleModelLoader", "model_name")}
_MANY_TILES = 500


def to_tensor(
    runtime: Runtime, model: Any, image: torch.Tensor, options: Options, hidden: Any
) -> torch.Tensor:
    job = make_job(runtime, model, image, options, hidden)
    product = ArrayProduct(job, np.float16 if internals.has_half_intermediates() else np.float32)
    run_job(runtime, job, product, hidden)
    return torch.from_numpy(product.frames).to(model_management.intermediate_device())


def make_job(
    runtime: Runtime, model: Any, image: torch.Tensor, options: Options, hidden: Any
) -> Job:
    if options.cache == "use" and hidden.unique_id in _record(runtime).rerun:
        options = dataclasses.replace(options, cache="refresh")
    if not isinstance(image, torch.Tensor) or not image.is_floating_point():
        raise UpscaleError("The image is missing, or is not a tensor of floats.")
    spill_folder = Path(folder_paths.get_temp_directory())
    engine = Engine(model, device_for(model), options, runtime.store, spill_folder)
    image = image.detach().cpu()
    return Job(engine, (image.float() if image.dtype == torch.bfloat16 else image).numpy())


def run_job(runtime: Runtime, job: Job, product: Product | ArrayProduct, hidden: Any) -> Request:
    bar = comfy.utils.ProgressBar(1)
    record = _record(runtime)
    row, pixels = record.row(hidden.unique_id), (job.shape[2], job.shape[1])

    def on_progress(done: int, total: int) -> None:
        model_management.throw_exception_if_processing_interrupted()  # the bar skips quick updates
        if done == 0:
            row.begin_upscale(pixels, total)
            if total >= _MANY_TILES:
                log(f"#{row.id} is making {pixels[0]} x {pixels[1]} pixels from {total:,} tiles")
        bar.update_absolute(done, total)

    names = Names(_file_behind(hidden, "image"), _file_behind(hidden, "upscale_model"))
    request = Request(job, product, names, on_progress)
    row.start()
    try:
        outcome = request.run()
    except BaseException:
        row.fail()
        record.publish_if_unfollowed()
        raise
    if outcome.miss is None and args.cache_none:
        outcome = dataclasses.replace(outcome, remarks=(Reason("upscale.cache_none"),))
    for listener in runtime.on_memory_shortage if job.engine.runner.splits else ():
        listener()
    row.parts, row.pixels = request.subject().key.parts if outcome.key else {}, pixels
    if row.id in record.rerun:
        row.obstacle = Reason("rerun")
    elif job.engine.options.cache != "use":
        row.obstacle = Reason("cause.cache_mode", mode=job.engine.options.cache)
    _fill(row, outcome)
    _announce(outcome, record, hidden.dynprompt.get_display_node_id(hidden.unique_id))
    record.writes += [outcome.write] if outcome.write else []
    record.show_progress()
    record.publish_if_unfollowed()
    return request


def _record(runtime: Runtime) -> Record:
    return runtime.record_of(get_executing_context().prompt_id)


def _fill(row: Row, outcome: Outcome) -> None:
    row.key, row.size, row.saved_seconds = outcome.key, outcome.size, outcome.saved_seconds
    row.build_seconds = outcome.seconds + outcome.saved_seconds
    row.remarks += outcome.remarks
    miss, write = outcome.miss, outcome.write
    if miss is None or write is None:
        row.restore(outcome.saved_seconds)
        return
    if miss.damaged:
        row.obstacle = Reason("cause.damaged")
    if reused := outcome.tiles_reused:
        row.remarks.append(Reason("fate.tiles_reused", reused=reused, tiles=outcome.tiles))
    row.start_storing()
    write.add_done_callback(lambda done: row.take(Saved(outcome.key, done.result(), miss.changes)))


def _announce(outcome: Outcome, record: Record, node: str) -> None:
    """The line holds the write time, so it goes out when the write ends. The prompt moves on."""
    client = internals.running_client()

    def send(_: object = None) -> None:
        line = outcome.line()
        log(f"#{node} {line}", logging.WARNING if outcome.state == "failed" else logging.INFO)
        if not record.is_from_page:  # the page words the row itself, and in the right tab
            PromptServer.instance.send_progress_text(line, node, client)

    if outcome.write is None:
        send()
    else:
        outcome.write.add_done_callback(send)


def _file_behind(hidden: Any, socket: str) -> str:
    loader, field = _LOADERS[socket]
    link = hidden.dynprompt.get_node(hidden.unique_id)["inputs"][socket]
    if not is_link(link) or link[1] != 0:
        return ""
    node = hidden.dynprompt.get_node(link[0])
    name = node["inputs"].get(field)
    return name if node["class_type"] == loader and isinstance(name, str) else ""
