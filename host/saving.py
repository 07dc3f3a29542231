"""Upscaling into files in the host's output folder."""

import json
import uuid
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy.cli_args import args

from ..upscaler.cached.request import Request
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import FORMATS, FileOptions
from ..upscaler.files.metadata.bundle import Metadata
from ..upscaler.files.write.destinations import NumberedFiles
from ..upscaler.files.write.staging import remove_abandoned
from ..upscaler.options import Options
from .prefix import expand_prefix
from .runtime import Runtime
from .upscaling import make_job, run_job

# The formats from which ComfyUI opens a workflow.
_WITH_WORKFLOW = ("png", "png16", "webp")


def to_files(
    runtime: Runtime,
    model: Any,
    image: torch.Tensor,
    options: Options,
    file_options: FileOptions,
    prefix: str,
    hidden: Any,
) -> tuple[list[Path], dict[str, Any]]:
    """The saved paths, and what the page and the history are told of them."""
    job = make_job(runtime, model, image, options, hidden)
    _, height, width, _ = job.shape
    workflow = (hidden.extra_pnginfo or {}).get("workflow")
    prefix = expand_prefix(prefix, hidden.prompt or {}, workflow, datetime.now())
    folder, stem, counter, subfolder, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), width, height
    )
    remove_abandoned(Path(folder))
    destination = NumberedFiles(
        Path(folder), stem, counter, FORMATS[file_options.format].suffixes[0]
    )
    text = _workflow_text(hidden) if file_options.format in _WITH_WORKFLOW else {}
    product = FileProduct(job.shape, file_options, destination, Metadata(text=text))
    request = run_job(runtime, job, product, hidden)
    paths = product.paths
    images = [{"filename": path.name, "subfolder": subfolder, "type": "output"} for path in paths]
    # The queue and Assets count every dictionary in here as an output, so the rest are plain lists.
    sizes = [[width, height, size] for size in product.sizes]
    return paths, {"images": images, "sizes": sizes, "thumbnails": _thumbnails(request)}


def _workflow_text(hidden: Any) -> Mapping[str, str]:
    if args.disable_metadata:
        return {}
    items = {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {name: json.dumps(value) for name, value in items.items()}


def _thumbnails(request: Request) -> list[str]:
    """A file in the temp folder for the node to show: browsers stall on vast images."""
    thumbnail = request.thumbnail()
    if thumbnail is None:
        return []
    path = Path(folder_paths.get_temp_directory(), f"encore-{uuid.uuid4().hex[:12]}.webp")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(thumbnail.data)
    return [path.name]
