"""Upscaling into files in the host's output folder."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy.cli_args import args

from ..upscaler.cached.request import Request
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import FORMATS, Profile
from ..upscaler.options import Options
from .runtime import Runtime
from .upscaling import make_job, run_job


def to_files(
    runtime: Runtime,
    model: Any,
    image: torch.Tensor,
    options: Options,
    profile: Profile,
    prefix: str,
    hidden: Any,
) -> tuple[list[Path], dict[str, Any]]:
    """The saved paths, and what the page and the history are told of them."""
    job = make_job(runtime, model, image, options, hidden)
    count, height, width, _ = job.shape
    folder, stem, counter, subfolder, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), width, height
    )
    suffix = FORMATS[profile.format].suffixes[0]
    paths = [
        Path(folder, f"{stem.replace('%batch_num%', str(frame))}_{counter + frame:05}_{suffix}")
        for frame in range(count)
    ]
    request = run_job(
        runtime, job, FileProduct(job.shape, profile, paths, _workflow_text(hidden)), hidden
    )
    files = [{"filename": path.name, "subfolder": subfolder, "type": "output"} for path in paths]
    return paths, {"images": _previews(request), "files": files}


def _workflow_text(hidden: Any) -> Mapping[str, str]:
    if args.disable_metadata:
        return {}
    items = {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {name: json.dumps(value) for name, value in items.items()}


def _previews(request: Request) -> list[dict[str, str]]:
    """A thumbnail, since the page would choke on the file itself."""
    thumbnail = request.thumbnail()
    if thumbnail is None:
        return []
    path = Path(folder_paths.get_temp_directory(), f"encore-{uuid.uuid4().hex[:12]}.webp")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(thumbnail.data)
    return [{"filename": path.name, "subfolder": "", "type": "temp"}]
