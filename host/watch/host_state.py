"""The functions, constants and switches of the host and of torch, which any pack can replace."""

import os
import re
import sys
import types
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import torch

from ...cache_backend.keys import digest_json
from .describe import SCALARS, Missing, describe, is_plain
from .namespaces import Namespaces, Rebinding
from .owners import Home, Owners, Pack, source_files

SWITCH = "switch "  # starts the name of a switch, which changes no more than the last bits

_TORCH_MODULES = re.compile(r"torch(\.nn(\.functional|\.init|\.modules\..+)?|\.fft|\.linalg)?")
_COMPUTING = re.compile(r"(comfy|comfy_extras)[/\\]|(nodes|node_helpers)\.py")
_COMPILER = re.compile(r"torch[/\\](_dynamo|_inductor|_compile)")
_NUMERIC_VARIABLES = ("ONEDNN_", "DNNL_", "MKL_", "ATEN_", "CUBLAS_", "NVIDIA_TF32", "TORCH_ALLOW")
_BACKEND_SWITCHES = (
    *("mkldnn.enabled", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    "cuda.matmul.allow_fp16_accumulation",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
)
_ATTENTION_KERNELS = ("flash", "mem_efficient", "math", "cudnn")
_OLD_TF32 = ("cuda.matmul.allow_tf32", "cudnn.allow_tf32")
_NEW_TF32 = tuple(
    f"{part}.fp32_precision"
    for part in ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")
)
_WITHOUT_CODE = {*SCALARS, types.ModuleType, types.BuiltinFunctionType, types.GetSetDescriptorType}
# Tables of functions that packs add to. The table of nodes is not one: each node has its own key.
_TABLES = re.compile(r"_global_\w*hooks|SCHEDULER_HANDLERS|REGISTERED_ATTENTION_FUNCTIONS")


class HostState:
    """`managed` holds the global names that the host's own functions assign."""

    def __init__(
        self, owners: Owners, managed: Container[str], flags: Any, *, on_cpu: bool
    ) -> None:
        self._owners = owners
        self._managed = managed
        self._switches = dict(_switches(on_cpu))
        # KJNodes' loaders add to this set, which changes no name.
        self._switches[f"{SWITCH}fast"] = lambda: sorted(map(str, flags.fast or ()))
        self._spaces = Namespaces()
        self._module_count = 0
        self._add_modules()
        self.switches = self._read_switches()

    def patchers(self) -> dict[Pack, set[str]]:
        """The packs that have put code of theirs into the host or torch, with its source files."""
        found: dict[Pack, set[str]] = {}
        values = (value for _, space in self._spaces for value in space.values())
        for value in {id(it): it for it in values if type(it) not in _WITHOUT_CODE}.values():
            for pack, file in self._owners.packs_behind(value).items():
                found.setdefault(pack, set()).add(file)
        return found

    def switched(self) -> dict[str, tuple[str, str]]:
        """The old and the new value of each switch that has changed since the last call."""
        old, new = self.switches, self._read_switches()
        self.switches = new
        return {name: (repr(old[name]), repr(new[name])) for name in new if old[name] != new[name]}

    def replaced(self, code_of: Callable[[Pack], str]) -> dict[str, tuple[str, str]]:
        """The same for functions and constants."""

        def token(value: object) -> str:
            return digest_json([describe(value), *map(code_of, self._owners.packs_behind(value))])

        changes = [change for change in self._spaces.rebindings() if _matters(change)]
        self._add_modules()
        return {f"{it.space}.{it.name}": (token(it.old), token(it.new)) for it in changes}

    def _read_switches(self) -> dict[str, object]:
        return {name: read() for name, read in self._switches.items()}

    def _add_modules(self) -> None:
        if len(sys.modules) == self._module_count:
            return
        self._module_count = len(sys.modules)
        self._spaces.add(torch.Tensor, "class torch.Tensor", vars(torch.Tensor))
        for label, names in self._modules():
            if not self._spaces.add(names, label, names, self._managed):
                continue
            for name, value in list(names.items()):
                if isinstance(value, type) and value.__module__ == names["__name__"]:
                    self._add_class(value, f"{label}.{name}")
                elif isinstance(value, dict) and _TABLES.fullmatch(name):
                    self._spaces.add(value, f"table {label}.{name}", value)
                elif (label, name) == ("comfy.cli_args", "args"):
                    self._spaces.add(value, "flags", vars(value))

    def _add_class(self, kind: type, label: str) -> None:
        # The host fills in the attributes of a node's class when it first needs them.
        is_node = hasattr(kind, "INPUT_TYPES")
        self._spaces.add(kind, f"{'node' if is_node else 'class'} {label}", vars(kind))
        for name, inner in list(vars(kind).items()):
            if isinstance(inner, type) and inner.__qualname__ == f"{kind.__qualname__}.{name}":
                self._add_class(inner, f"{label}.{name}")

    def _modules(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name in filter(_TORCH_MODULES.fullmatch, list(sys.modules)):
            yield name, vars(sys.modules[name])
        for names in self._owners.modules().get(Home.HOST, ()):
            inner = (
                ""
                if names in self._spaces
                else os.path.relpath(names["__file__"], self._owners.host)
            )
            if _COMPUTING.match(inner):
                yield inner.removesuffix(".py").replace(os.sep, "."), names


def _matters(change: Rebinding) -> bool:
    kind = change.space.partition(" ")[0]
    if kind == "table":
        return True
    if change.old is Missing and kind not in ("class", "node"):  # no older code uses a new name
        return False
    if any(_COMPILER.search(file) for file in source_files(change.new)):
        return False  # torch's compiler wraps a few functions when it is first imported
    values = [value for value in (change.old, change.new) if value is not Missing]
    if any(callable(value) or isinstance(value, classmethod | property) for value in values):
        return True
    return kind != "node" and not change.name.startswith("__") and all(map(is_plain, values))


def numeric_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(_NUMERIC_VARIABLES)}


@cache
def _switches(on_cpu: bool) -> Mapping[str, Callable[[], Any]]:
    """Newer torch has other names for TF32, and then refuses to answer under the old ones."""
    found: dict[str, Callable[[], Any]] = {
        "default dtype": torch.get_default_dtype,
        "deterministic": torch.are_deterministic_algorithms_enabled,
        "autocast": torch.is_autocast_enabled,
        **({"threads": torch.get_num_threads} if on_cpu else {}),
    }
    for kernel in _ATTENTION_KERNELS:
        found[f"{kernel} attention"] = getattr(torch.backends.cuda, f"{kernel}_sdp_enabled")
    tf32 = _NEW_TF32 if hasattr(torch.backends, "fp32_precision") else _OLD_TF32
    for name in (*_BACKEND_SWITCHES, *tf32):
        found[name] = types.MethodType(attrgetter(name), torch.backends)
    return {SWITCH + name: read for name, read in found.items() if _answers(read)}


def _answers(read: Callable[[], object]) -> bool:
    try:
        read()
    except (AttributeError, RuntimeError):
        return False
    return True
