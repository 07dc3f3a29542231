"""What Encore reads of the host past its public API. What it replaces is in `patches/`."""

import functools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import comfy.model_management
import psutil
from comfy.cli_args import args
from server import PromptServer

import nodes

from ..cache_backend.policies import Policy
from ..upscaler.model.device import is_out_of_memory
from .watch.owners import Pack

# The workflow cache calls these, beside the functions that it patches.
_NEEDED = {
    "comfy_execution.caching": ("BasicCache.get_local", "BasicCache.set_local"),
    "comfy_execution.graph": (
        *("ExecutionList.add_strong_link", "ExecutionList.cache_link"),
        *("ExecutionList.unstage_node_execution", "ExecutionList.complete_node_execution"),
        *("ExecutionList.get_ready_nodes", "ExecutionList.ux_friendly_pick_node"),
    ),
    "execution": ("CacheEntry",),
    "nodes": ("LOADED_MODULE_DIRS",),
    "comfy.nested_tensor": ("NestedTensor",),
    "comfy.clip_vision": ("Output",),
}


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


def host_folder() -> Path:
    return Path(nodes.__file__).parent


def node_classes() -> dict[str, Any]:
    classes: dict[str, Any] = nodes.NODE_CLASS_MAPPINGS
    return classes


def loaded_packs(packs: Iterable[Pack]) -> list[Pack]:
    loaded = {Path(name).name for name in nodes.LOADED_MODULE_DIRS}
    return [pack for pack in packs if pack.name in loaded]


def running_client() -> str | None:
    """Whose prompt is running. With None, the host sends a message to every page."""
    return getattr(PromptServer.instance, "client_id", None)


def missing_for_persistence() -> str | None:
    """The name of something that the workflow cache needs, and that this host does not have."""
    for module, names in _NEEDED.items():
        for name in names:
            try:
                functools.reduce(getattr, name.split("."), sys.modules[module])
            except (KeyError, AttributeError):
                return f"{module}.{name}"
    return None
