"""What every node depends on without saying so: code, libraries, device, flags and switches."""

import os
import platform
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import cache
from operator import attrgetter
from pathlib import Path

import psutil
import torch
from comfy import model_management
from comfy.cli_args import args

from ...cache_backend.keys import digest, digest_json
from ...upscaler.options import REVISION as UPSCALE_REVISION
from .. import internals

# In every key. Raise it whenever the codec or the rules for keys change.
REVISION = 1

# Every other flag counts, so that one which is new to Encore does too.
_HARMLESS_FLAGS = (
    *("listen", "port", "tls_", "enable_cors_header", "max_upload_size", "multi_user"),
    *("auto_launch", "disable_auto_launch", "enable_compress_response_body", "database_url"),
    *("base_directory", "output_directory", "temp_directory", "input_directory", "user_directory"),
    *("models_directory", "extra_model_paths_config", "front_end_", "comfy_api_base"),
    *("cache_", "preview_", "verbose", "log_stdout", "dont_print_server", "debug_hang"),
    *("disable_metadata", "disable_api_nodes", "enable_asset", "feature_flag", "enable_manager"),
    *("disable_manager_ui", "windows_standalone_build", "default_hashing_function"),
    *("disable_all_custom_nodes", "whitelist_custom_nodes"),  # the packs that loaded are hashed
    "cuda_device",  # the kind of device is in the key; which of two alike is not
)
_HARMLESS_LIBRARIES = (
    "comfyui_frontend",
    "comfyui_workflow",
    "comfyui_embedded",
    "comfyui_manager",
    "encore_cache",
    "pip-",
)
_NUMERIC_VARIABLES = ("ONEDNN_", "DNNL_", "MKL_", "ATEN_", "CUBLAS_", "NVIDIA_TF32", "TORCH_ALLOW")
_SWITCHES = (
    *("mkldnn.enabled", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    "cuda.matmul.allow_fp16_accumulation",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
)
_OLD_TF32 = ("cuda.matmul.allow_tf32", "cudnn.allow_tf32")
_NEW_TF32 = tuple(
    f"{part}.fp32_precision"
    for part in ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")
)
_NOT_CODE = ("node_modules", "__pycache__", "site-packages")
_HOST_CODE = ("comfy", "comfy_api", "comfy_execution", "comfy_extras")
# The system tells a process's start up to a second early, and no pack is imported this soon.
_START_SLACK_SECONDS = 1.5


def measure_soon(result: Future[dict[str, str]]) -> None:
    """Call once every pack has loaded."""

    def measure() -> None:
        try:
            result.set_result(_measure())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=measure, name="encore-environment", daemon=True).start()


def _measure() -> dict[str, str]:
    started = psutil.Process().create_time() + _START_SLACK_SECONDS
    host, ours = internals.host_folder(), Path(__file__).resolve().parents[2]
    packs = [path for path in internals.loaded_packs() if path.resolve() != ours]
    host_code = (*sorted(host.glob("*.py")), *(host / name for name in _HOST_CODE))
    flags = {
        name: sorted(map(str, value)) if isinstance(value, set) else str(value)
        for name, value in vars(args).items()
        if not name.startswith(_HARMLESS_FLAGS)
    }
    variables = {k: v for k, v in os.environ.items() if k.startswith(_NUMERIC_VARIABLES)}
    return {
        "ComfyUI": digest_json([_code_digest(path, started) for path in host_code]),
        "a node pack": digest_json(sorted(_code_digest(path, started) for path in packs)),
        "a library": digest_json([sys.version_info[:2], _libraries()]),
        "the device": digest_json(_device()),
        "a start-up flag": digest_json([flags, variables]),
        "Encore": f"{REVISION}.{UPSCALE_REVISION}",
    }


def with_switches(setting: Mapping[str, str]) -> dict[str, str]:
    """Any node can flip torch's switches, so they are read as each one runs."""
    values = [torch.get_num_threads(), torch.get_default_dtype(), _read_switches()(torch.backends)]
    values += [torch.are_deterministic_algorithms_enabled(), torch.is_autocast_enabled()]
    return {**setting, "a torch switch": digest(repr(values).encode())}


@cache
def _read_switches() -> Callable[[object], object]:
    """Newer torch has other names for TF32, and then refuses to answer under the old ones."""
    tf32 = _NEW_TF32 if hasattr(torch.backends, "fp32_precision") else _OLD_TF32
    names = [name for name in (*_SWITCHES, *tf32) if _has_switch(name)]
    return attrgetter(*names)


def _has_switch(name: str) -> bool:
    try:
        attrgetter(name)(torch.backends)
    except AttributeError:
        return False
    return True


def _code_digest(root: Path, started: float) -> str:
    """Code that changed after the host started may not be what runs: it matches nothing."""
    parts = []
    for path in [root] if root.is_file() else _python_files(root):
        try:
            code, changed = path.read_bytes(), path.stat().st_mtime
        except OSError:
            continue
        if started < changed < time.time():
            return uuid.uuid4().hex
        parts.append([path.relative_to(root).as_posix(), digest(code)])
    return digest_json(sorted(parts))


def _python_files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in _NOT_CODE and name[0] != "."]
        yield from (Path(folder, name) for name in files if name.endswith(".py"))


def _libraries() -> list[str]:
    """By the names of their metadata folders, which hold the version."""
    folders = (Path(folder) for folder in sys.path)
    names = {path.name.lower() for folder in folders for path in folder.glob("*.dist-info")}
    return sorted(name for name in names if not name.startswith(_HARMLESS_LIBRARIES))


def _device() -> list[str]:
    device = model_management.get_torch_device()
    name = model_management.get_torch_device_name(device).removeprefix(str(device))
    processor = [platform.system(), platform.machine(), torch.backends.cpu.get_cpu_capability()]
    return [device.type, name, *processor]
