"""Every reach past the host's public API. Each checks that what it needs is there."""

import logging
import os

import comfy.model_management
import folder_paths
import psutil
from comfy.cli_args import args

import nodes

from ..cache_backend.policies import Policy
from ..upscaler.device import is_out_of_memory

_log = logging.getLogger("encore")


def cache_policy() -> Policy:
    """The host's cache flag. The default is RAM pressure, or classic on older hosts."""
    if args.cache_none:
        return Policy("none")
    if args.cache_lru > 0:
        return Policy("lru", count=args.cache_lru)
    asked = getattr(args, "cache_ram", 0)
    if args.cache_classic or asked == 0:
        return Policy("classic")
    default = min(10, max(2, psutil.virtual_memory().total / 2**30 / 10))
    gigabytes = next(iter(asked), default) if isinstance(asked, list) else asked
    return Policy("ram", headroom=int(gigabytes * 2**30))


def is_device_full(error: Exception) -> bool:
    """The host's own test also clears the error that some drivers leave pending."""
    hosts_test = getattr(comfy.model_management, "is_oom", is_out_of_memory)
    return bool(hosts_test(error)) or is_out_of_memory(error)


def has_half_intermediates() -> bool:
    return bool(getattr(args, "fp16_intermediates", False))


def watch_upscale_model_files() -> None:
    """Make Load Upscale Model notice a replaced file. Left alone, it keeps the old weights."""

    def fingerprint(cls: type, model_name: str | None = None) -> str:
        path = model_name and folder_paths.get_full_path("upscale_models", model_name)
        if not path:  # the name arrives by link
            return ""
        status = os.stat(path)
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    loader = nodes.NODE_CLASS_MAPPINGS.get("UpscaleModelLoader")
    if not hasattr(loader, "fingerprint_inputs"):
        _log.warning("Encore: on this host, a replaced upscale model is noticed after a restart.")
    elif "fingerprint_inputs" not in vars(loader):
        loader.fingerprint_inputs = classmethod(fingerprint)
