"""Noticing that a node has changed, in place, a value that it was handed."""

import collections
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ...cache_backend.keys import digest
from .describe import SCALARS, Missing, describe, fingerprint, heads, is_readable
from .generators import dice_state, is_dice, is_global
from .owners import Home, Owners, Pack, closure_of, slots_of

# The rest of a model patcher is the host's record of what it has loaded.
_OF_A_PATCHER = ("model", "model_options", "object_patches", "wrappers", "callbacks", "attachments")
_WEIGHTS = ("_parameters", "_buffers")
_OF_A_MODULE = ("_modules", "_forward_hooks", "_forward_pre_hooks")
_MODULE_BASICS = frozenset(vars(torch.nn.Module()))
_SMALL_BYTES = 1_100_000
_MOST_HASHED_BYTES = 512_000_000
_MOST_DATA_TENSORS = 256
_LONGEST_WALKED = 5000
_DEEPEST = 40


@dataclass(frozen=True)
class Change:
    holder: object  # the container, object or function that has changed; None for tensors' values
    value: object = None  # what it holds now
    accumulates: bool = True  # whether doing the same again could change it further


@dataclass
class Changes:
    """What happened to one input. Each path names a place inside it."""

    changed: dict[str, Change] = field(default_factory=dict)
    rewritten: set[str] = field(default_factory=set)  # with a new value, alike or not

    @property
    def accumulates(self) -> bool:
        return any(change.accumulates for change in self.changed.values())


@dataclass
class _Holder:
    input: str
    path: str
    value: object
    look: Callable[[], Mapping[Any, Any]]
    copy: dict[Any, Any]

    def differences(self) -> dict[Any, Any]:
        """The new value of each name that has another one now."""
        now, old = self.look(), self.copy
        if len(now) == len(old) and all(map(operator.is_, now.values(), old.values())):
            return {}
        pairs = ((name, now.get(name, Missing)) for name in {*old, *now})
        return {name: new for name, new in pairs if new is not old.get(name, Missing)}


@dataclass
class _Tensor:
    input: str
    path: str
    get: Callable[[], Any]  # weights are not held, since the host replaces and frees them
    in_full: bool | None  # None: only its first values are looked at
    fingerprint: object = None


class Snapshot:
    """It holds on to the inputs, so it must not outlive the node's run.

    The host leaves its networks as it found them, so they are looked into only if `is_deep`,
    which says that a pack's code can run. `hosts_names` are attributes that the host sets itself.
    """

    def __init__(
        self,
        inputs: Mapping[str, Sequence[Any]],
        owners: Owners,
        hosts_names: Container[str],
        *,
        is_deep: bool,
    ) -> None:
        self.changes: dict[str, Changes] = {}
        self.reached: dict[int, object] = {}  # by id, all that the inputs hold but their weights
        self._owners, self._hosts_names, self._is_deep = owners, hosts_names, is_deep
        self._holders: list[_Holder] = []
        self.has_pack_code = False  # whether a function or an object of a pack was found
        self._data: list[_Tensor] = []
        self._weights: list[_Tensor] = []
        self._hashed_bytes = 0
        self._pauses = 0
        self._at_pause: tuple[list[set[Any]], list[object]] = [], []
        for name, values in inputs.items():
            self._input, self._seen = name, set[int]()
            for value in values:
                self._visit(value, "", 0, is_data=True)
        for it, found in self._look(self._data + self._weights):
            it.fingerprint = found

    def compare(self) -> dict[str, Changes]:
        """The changes by input, since the snapshot was made."""
        for holder in self._holders:
            for name, new in holder.differences().items():
                old = holder.copy.get(name, Missing)
                self._record(holder, name, old, new)
        for it, now in self._look(self._data + self._weights):
            if it.fingerprint != now:
                self.changes.setdefault(it.input, Changes()).changed[it.path] = Change(None)
        return self.changes

    def pause(self) -> None:
        """What changes until `resume` is the host's loading and unloading, and does not count."""
        self._pauses += 1
        if self._is_deep and self._pauses == 1:
            names = [set(it.differences()) for it in self._holders]
            self._at_pause = names, [found for _, found in self._look(self._weights)]

    def resume(self) -> None:
        """What the node had changed by the pause is still measured against the start."""
        self._pauses -= 1
        if not self._is_deep or self._pauses:
            return
        (names, fingerprints), self._at_pause = self._at_pause, ([], [])
        for holder, changed in zip(self._holders, names, strict=True):
            if by_host := {n: it for n, it in holder.differences().items() if n not in changed}:
                holder.copy = {
                    n: it for n, it in (holder.copy | by_host).items() if it is not Missing
                }
        for (it, now), then in zip(self._look(self._weights), fingerprints, strict=True):
            it.fingerprint = now if it.fingerprint == then else it.fingerprint

    def _record(self, holder: _Holder, name: object, old: object, new: object) -> None:
        changes, path = self.changes.setdefault(holder.input, Changes()), f"{holder.path}.{name}"
        changes.rewritten.add(path)
        if describe(old) != describe(new):
            wraps_old = isinstance(new, types.FunctionType) and any(
                it is old for it in closure_of(new).values()
            )
            accumulates = wraps_old or isinstance(new, torch.Tensor) or _advances(holder.value)
            changes.changed[path] = Change(holder.value, new, accumulates)

    @staticmethod
    def _look(watched: list[_Tensor]) -> Iterator[tuple[_Tensor, object]]:
        """Each tensor with its fingerprint now."""
        pairs = [(it, it.get()) for it in watched]
        sampled = [t for it, t in pairs if it.in_full is None and isinstance(t, torch.Tensor)]
        firsts = iter(heads(sampled))
        for it, tensor in pairs:
            if isinstance(tensor, np.ndarray):
                yield it, digest(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8))
            elif isinstance(tensor, torch.Tensor):
                bits = (
                    next(firsts) if it.in_full is None else fingerprint(tensor, in_full=it.in_full)
                )
                yield it, (tensor.dtype, tensor.shape, bits)
            else:
                yield it, None

    def _visit(self, value: Any, path: str, depth: int, *, is_data: bool = False) -> None:
        if type(value) in SCALARS or id(value) in self._seen or depth > _DEEPEST:
            return
        self._seen.add(id(value))
        self.reached[id(value)] = value
        inside: Mapping[Any, Any] = {}
        if isinstance(value, torch.Tensor):
            self._add_tensor(value, path, is_data)
        elif isinstance(value, np.ndarray):
            if not value.dtype.hasobject and value.nbytes <= _MOST_HASHED_BYTES:
                self._data.append(_Tensor(self._input, path, lambda: value, True))
        elif isinstance(value, dict):
            inside = self._hold(value, path, lambda: value)
        elif isinstance(value, list | collections.deque):
            inside = self._hold(value, path, lambda: dict(enumerate(value)))
        elif isinstance(value, set):
            self._hold(value, path, lambda: dict.fromkeys(value))
        elif isinstance(value, tuple):
            inside = dict(enumerate(value))
        elif _advances(value):
            self._hold(value, path, functools.partial(_position, value))
        else:
            inside, is_data = self._inside(value, path), type(value).__name__ == "NestedTensor"
        for name, item in list(inside.items())[:_LONGEST_WALKED]:
            if type(item) not in SCALARS:
                self._visit(item, f"{path}.{name}", depth + 1, is_data=is_data)

    def _inside(self, value: Any, path: str) -> Mapping[str, Any]:
        """What a live object holds that a node could change."""
        if not self._is_deep and not self.has_pack_code:
            is_packs = isinstance(self._owners.of_type(type(value)), Pack)
            self.has_pack_code = is_packs or bool(self._owners.packs_behind(value))
        if isinstance(value, types.FunctionType):
            return self._hold(value, path, functools.partial(closure_of, value))
        if isinstance(value, types.MethodType):
            return {"self": value.__self__, "function": value.__func__}
        if isinstance(value, functools.partial):
            return {"function": value.func, "given": value.args, "named": value.keywords}
        if isinstance(value, types.BuiltinMethodType):
            return {"self": value.__self__}
        if isinstance(value, type | types.ModuleType):
            return {}
        if not hasattr(value, "__dict__"):
            is_packs = isinstance(self._owners.of_type(type(value)), Pack)
            return self._hold(value, path, functools.partial(slots_of, value)) if is_packs else {}
        attributes: dict[str, Any] = vars(value)
        if isinstance(value, torch.nn.Module):
            return self._inside_module(value, path) if self._is_deep else {}
        if "patches_uuid" in attributes:
            self._hold(None, f"{path}.patches", _weight_patches(attributes))
            return {name: attributes.get(name) for name in _OF_A_PATCHER}
        owner = self._owners.of_type(type(value))
        is_packs = isinstance(owner, Pack) or isinstance(value, types.SimpleNamespace)
        if is_packs or self._is_deep or "comfy_extras" in type(value).__module__:
            self._hold(value, path, lambda: attributes)
        if is_packs or owner is Home.HOST:
            return attributes
        parts = (torch.nn.Module, torch.Tensor)  # the rest of a library's object is its own affair
        return {name: item for name, item in attributes.items() if isinstance(item, parts)}

    def _inside_module(self, module: torch.nn.Module, path: str) -> Mapping[str, Any]:
        # With `self` in the closure, the network would stay alive until the collector runs.
        attributes, hosts_names = vars(module), self._hosts_names

        def own() -> dict[str, Any]:
            return {name: it for name, it in attributes.items() if name not in hosts_names}

        held = self._hold(module, path, own)
        inside = {name: it for name, it in held.items() if name not in _MODULE_BASICS}
        for part in _OF_A_MODULE:
            look = functools.partial(_part, attributes, part)
            inside |= self._hold(module, f"{path}.{part}", look)
        for part in _WEIGHTS:
            for name in (weights := _part(attributes, part)):
                get = functools.partial(weights.get, name)
                self._weights.append(_Tensor(self._input, f"{path}.{name}", get, None))
        return inside

    def _hold(
        self, value: object, path: str, look: Callable[[], Mapping[Any, Any]]
    ) -> Mapping[Any, Any]:
        self._holders.append(_Holder(self._input, path, value, look, dict(look())))
        return self._holders[-1].copy

    def _add_tensor(self, tensor: torch.Tensor, path: str, is_data: bool) -> None:
        in_full = None
        if is_data and is_readable(tensor) and len(self._data) < _MOST_DATA_TENSORS:
            self._hashed_bytes += tensor.nbytes
            is_affordable = tensor.is_cpu and self._hashed_bytes <= _MOST_HASHED_BYTES
            in_full = tensor.nbytes <= _SMALL_BYTES or (self._is_deep and is_affordable)
        watched = self._weights if in_full is None else self._data
        watched.append(_Tensor(self._input, path, lambda: tensor, in_full))


def _advances(value: object) -> bool:
    """Whether using it moves it on. The global generators are followed on their own."""
    kinds = (itertools.count, types.GeneratorType)
    return isinstance(value, kinds) or (is_dice(value) and not is_global(value))


def _position(value: Any) -> dict[str, str]:
    """The text is interned, since a holder's values are compared by identity."""
    if isinstance(value, types.GeneratorType):
        frame = value.gi_frame
        text = describe(frame and [frame.f_lasti, dict(frame.f_locals)])
    else:
        text = dice_state(value) if is_dice(value) else repr(value)
    return {"state": sys.intern(text)}


def _weight_patches(patcher: Mapping[str, Any]) -> Callable[[], dict[str, str]]:
    """The host renews their id whenever it samples with a hook, and then takes the hook's off."""

    def entries() -> list[object]:
        tables = (patcher.get("patches", {}), *patcher.get("hook_patches", {}).values())
        return [entry for table in tables for found in table.values() for entry in found]

    first_id, first = patcher["patches_uuid"], entries()

    def look() -> dict[str, str]:
        if patcher["patches_uuid"] == first_id or list(map(id, entries())) == list(map(id, first)):
            return {}
        return {"id": str(patcher["patches_uuid"])}

    return look


def _part(attributes: Mapping[str, Any], name: str) -> Any:
    return attributes.get(name, {})
