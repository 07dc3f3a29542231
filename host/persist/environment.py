"""What nodes depend on without saying so: code, libraries, the device and start-up flags."""

import os
import platform
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch
from comfy import model_management
from comfy.cli_args import args

from ...cache_backend.keys import digest_json
from ...upscaler.options import REVISION as UPSCALE_REVISION
from .. import internals
from ..patches.startup import host_constants
from ..watch.code import Code, read_code
from ..watch.host_state import HostState, numeric_variables
from ..watch.libraries import Libraries
from ..watch.owners import Owners, Pack
from ..watch.pack_files import PackFiles

# In every key. Raise it whenever the codec or the rules for keys change.
REVISION = 3

# Every other flag counts, so that one which is new to Encore does too.
_HARMLESS_FLAGS = (
    *("listen", "port", "tls_", "enable_cors_header", "max_upload_size", "multi_user"),
    *("auto_launch", "disable_auto_launch", "enable_compress_response_body", "database_url"),
    *("base_directory", "output_directory", "temp_directory", "input_directory", "user_directory"),
    *("models_directory", "extra_model_paths_config", "front_end_", "comfy_api_base"),
    *("cache_", "preview_", "verbose", "log_stdout", "dont_print_server", "debug_hang"),
    *("disable_metadata", "disable_api_nodes", "enable_asset", "feature_flag", "enable_manager"),
    *("disable_manager_ui", "windows_standalone_build", "default_hashing_function"),
    *("offline", "disable_partner_nodes", "disable_assets"),
    *("disable_all_custom_nodes", "whitelist_custom_nodes"),  # the packs that matter are hashed
    "cuda_device",  # the kind of device is in the key; which of two alike is not
)
_HOST_CODE = ("comfy", "comfy_api", "comfy_execution", "comfy_extras")
_HOST_FILES = ("nodes.py", "node_helpers.py", "execution.py", "folder_paths.py", "cuda_malloc.py")
# These load and move models, and keep their own records on a model's layers.
_LOADING_CODE = ("ops", "model_patcher", "model_management", "model_prefetch", "pinned_memory")
# The host sets these on a text encoder, or on a diffusion model, each time before it uses it.
_SET_AT_EACH_USE = (
    "layer",
    "layer_idx",
    "return_projected_pooled",
    "execution_device",
    "latent_shapes",
)
_ASSIGNED = re.compile(r"\.(\w+) = |etattr\(\w+, *f?\"(\w+)")
# The system tells a process's start up to a second early, and no pack is imported this soon.
_START_SLACK_SECONDS = 1.5


class Environment:
    """Make it once every pack has loaded. It reads all their source, so do that on a thread."""

    def __init__(self, owners: Owners, files: PackFiles, constants: Mapping[Any, object]) -> None:
        """`constants` are the host's plain values as they were before any pack was imported."""
        self._owners = owners
        self._files = files
        self._started = psutil.Process().create_time() + _START_SLACK_SECONDS
        self._libraries = Libraries()
        self._variables = dict(os.environ)
        self._steady_parts = cache(self._read_steady_parts)
        self.code = cache(self._read_code)
        for pack in internals.loaded_packs(owners.packs):
            self.code(pack)
        host = read_code((owners.host / n for n in (*_HOST_FILES, *_HOST_CODE)), self._started)
        device = model_management.get_torch_device()
        self.host_state = HostState(owners, host.globals, args, on_cpu=device.type == "cpu")
        self.patchers = self.host_state.patchers()
        self.hosts_names = _names_set_by_loading(owners.host)
        now = host_constants()
        changed = {
            ".".join(name): repr(now.get(name))
            for name, old in constants.items()
            if name[1] not in host.globals and repr(now.get(name)) != repr(old)
        }
        self._host_parts = {
            "ComfyUI": digest_json([host.digest, changed]),
            "libraries": digest_json([sys.version_info[:2], self._libraries.behind(host.imports)]),
            "device": digest_json([device_facts(device), repr(self.host_state.switches)]),
            "flags": digest_json([_flags(), numeric_variables()]),
            "Encore": f"{REVISION}.{UPSCALE_REVISION}",
        }

    def parts(self, packs: frozenset[Pack]) -> dict[str, str]:
        """For a node of these packs. Those that patch the host's compute code count for all."""
        parts = dict(self._host_parts)
        for pack in packs.union(self.patchers):
            parts |= self._steady_parts(pack)
        for pack in packs:
            if files := self._files.digest(pack):
                parts[f"file {pack.name}/"] = files
        return parts

    def _read_code(self, pack: Pack) -> Code:
        return read_code([pack.path], self._started)

    def _read_steady_parts(self, pack: Pack) -> dict[str, str]:
        code, classes = self.code(pack), internals.node_classes()
        called = {pack} | {other for other in self._owners.packs if other.name in code.imports}
        for node in (classes[name] for name in code.nodes if name in classes):
            called |= self._owners.packs_of_node(node, None)
        parts = {f"pack {other.name}": self.code(other).digest for other in called}
        imports = set().union(*(self.code(other).imports for other in called))
        parts[f"libraries of {pack.name}"] = digest_json(self._libraries.behind(imports))
        for name in sorted(code.variables & self._variables.keys() - {"PATH", "HOME"}):
            parts[f"variable {name}"] = digest_json(self._variables[name])
        return parts


def _flags() -> dict[str, object]:
    return {
        name: sorted(map(str, value)) if isinstance(value, set) else str(value)
        for name, value in vars(args).items()
        if not name.startswith(_HARMLESS_FLAGS)
    }


def _names_set_by_loading(host: Path) -> frozenset[str]:
    paths = (host / "comfy" / f"{name}.py" for name in _LOADING_CODE)
    sources = (path.read_text("utf-8") for path in paths if path.is_file())
    assigned = ("".join(found) for text in sources for found in _ASSIGNED.findall(text))
    return frozenset([*assigned, *_SET_AT_EACH_USE])


def device_facts(device: torch.device) -> list[str]:
    """The kind of processor decides the last bits only where the processor does the work."""
    name = model_management.get_torch_device_name(device).removeprefix(str(device))
    processor = [platform.machine(), torch.backends.cpu.get_cpu_capability()]
    return [device.type, name, platform.system(), *(processor if device.type == "cpu" else ())]
