"""Every reach past the host's public API. Each checks that what it needs is there."""

import functools
import importlib
import inspect
import itertools
import logging
import operator
import os
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy_api.latest
import folder_paths
import psutil
from comfy.cli_args import args
from server import PromptServer

import nodes

from ..cache_backend.file_digests import FileState
from ..cache_backend.keys import digest_json
from ..cache_backend.policies import Policy
from ..upscaler.model.device import is_out_of_memory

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
        return digest_json(FileState.of(path)) if path else ""  # no path: the name arrives by link

    loader = nodes.NODE_CLASS_MAPPINGS.get("UpscaleModelLoader")
    if not hasattr(loader, "fingerprint_inputs"):
        _log.warning("Encore: on this host, a replaced upscale model is noticed after a restart.")
    elif "fingerprint_inputs" not in vars(loader):
        loader.fingerprint_inputs = classmethod(fingerprint)


def serve_page_files(pack: Path) -> None:
    """aiohttp cannot serve a folder with a space or an accent in its name, so that gets another."""
    folders = getattr(nodes, "EXTENSION_WEB_DIRS", {})
    if pack.name in folders and not re.fullmatch(r"[\w.@+-]+", pack.name, re.ASCII):
        folders["encore"] = folders.pop(pack.name)


def host_folder() -> Path:
    return Path(nodes.__file__).parent


def loaded_packs() -> list[Path]:
    """Their folders, or for a pack of one file, that file."""
    packs = []
    for name, folder in nodes.LOADED_MODULE_DIRS.items():
        if Path(folder).parent != host_folder() or Path(folder).name == "custom_nodes":
            is_file = os.path.isabs(name) and os.path.isfile(f"{name}.py")
            packs.append(Path(f"{name}.py" if is_file else folder))
    return packs


def is_pack(name: str) -> bool:
    return any(os.path.basename(loaded) == name for loaded in nodes.LOADED_MODULE_DIRS)


def running_request(prompt_id: str) -> tuple[dict[str, Any], list[str]]:
    """The graph of a prompt that is running, and the outputs that were asked for."""
    running = getattr(PromptServer.instance.prompt_queue, "currently_running", {})
    return next(((r[2], r[4]) for r in list(running.values()) if r[1] == prompt_id), ({}, []))


def running_client() -> str | None:
    """Whose prompt is running. With None, the host sends a message to every page."""
    return getattr(PromptServer.instance, "client_id", None)


def provider_obstacle() -> str | None:
    """Why the executor cannot be followed on this host, if it cannot."""
    if not hasattr(comfy_api.latest, "Caching"):
        return "this ComfyUI has no cache provider API (0.18 has)"
    needed = {
        "execution": ("get_output_data",),
        "nodes": ("LOADED_MODULE_DIRS",),
        "comfy_execution.cache_provider": ("_get_cache_providers", "_contains_self_unequal"),
        "comfy_execution.caching": ("BasicCache._build_context", "BasicCache._get_class_type"),
        "comfy.nested_tensor": ("NestedTensor",),
        "comfy.clip_vision": ("Output",),
    }
    wanted = [(module, name) for module, names in needed.items() for name in names]
    for module, name in [*wanted, *_OBSERVED]:
        try:
            operator.attrgetter(name)(importlib.import_module(module))
        except (ImportError, AttributeError):
            return f"this ComfyUI has no {module}.{name}"
    first = list(inspect.signature(sys.modules["execution"].get_output_data).parameters)[:4]
    if first != ["prompt_id", "unique_id", "obj", "input_data_all"]:
        return "this ComfyUI's executor works in a way that Encore does not know"
    return None


# What the observer hears of each of these functions, from its first arguments.
_OBSERVED: dict[tuple[str, str], Callable[..., object]] = {
    ("folder_paths", "get_full_path"): lambda o, folder, name, *_: o.file_read(
        "model", name, folder
    ),
    ("folder_paths", "get_filename_list"): lambda o, folder, *_: o.file_read("listing", "", folder),
    ("folder_paths", "get_annotated_filepath"): lambda o, name, folder=None, *_: o.file_read(
        "input", name, folder or ""
    ),
    ("folder_paths", "exists_annotated_filepath"): lambda o, name, *_: o.file_read("input", name),
    ("comfy.utils", "load_torch_file"): lambda o, path, *_: o.file_read("path", os.fspath(path)),
    ("comfy.sd1_clip", "load_embed"): lambda o, name, *_: o.file_read("embedding", name),
    ("comfy.sample", "prepare_noise"): lambda o, *_: o.noise_seeded(),
    ("comfy.model_management", "raise_non_oom"): lambda o, *_: o.memory_ran_short(),
}


def observe(observer: Any) -> None:
    """Tell the observer what each node is handed, reads and returns. Call after packs load."""
    for (module, name), tell in _OBSERVED.items():
        original = getattr(sys.modules[module], name)
        wrapper = _telling(original, functools.partial(tell, observer))
        for other in list(sys.modules.values()):  # `from folder_paths import ...` made copies
            if type(other) is types.ModuleType and vars(other).get(name) is original:
                setattr(other, name, wrapper)

    execution: Any = sys.modules["execution"]
    run_node = execution.get_output_data

    @functools.wraps(run_node)
    async def get_output_data(
        prompt: str, id: str, node: Any, inputs: Any, *a: Any, **k: Any
    ) -> Any:
        observer.node_starts(id, node, inputs)
        result = await run_node(prompt, id, node, inputs, *a, **k)
        observer.node_returns(id, result)
        return result

    execution.get_output_data = get_output_data
    _skip_the_hosts_keys()


def _telling(function: Callable[..., Any], tell: Callable[..., object]) -> Callable[..., Any]:
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def wrapper(*given: Any, **named: Any) -> Any:
        rest = itertools.takewhile(named.__contains__, names[len(given) :])
        tell(*given, *(named[name] for name in rest))
        return function(*given, **named)

    return wrapper


def _skip_the_hosts_keys() -> None:
    """For any provider, the host walks and hashes each node's whole ancestry, three times over.

    Encore needs neither the hash nor the walk, which also hides the nodes after a NaN fingerprint.
    As soon as another provider is registered, both are done as before.
    """
    providers: Any = sys.modules["comfy_execution.cache_provider"]
    cache: Any = sys.modules["comfy_execution.caching"].BasicCache
    has_nan, build_context = providers._contains_self_unequal, cache._build_context

    def is_shared() -> bool:
        return len(providers._get_cache_providers()) > 1

    def context(self: Any, id: str, key: object) -> Any:
        if is_shared():
            return build_context(self, id, key)
        return providers.CacheContext(id, self._get_class_type(id), "")

    providers._contains_self_unequal = lambda key: is_shared() and has_nan(key)
    cache._build_context = context
