"""What a pack, or one instance of a node, keeps between runs: settings, counters and memos."""

import collections
import copy
import functools
import itertools
import os
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from .describe import SCALARS, Missing, describe, is_plain
from .generators import dice_state, is_dice
from .owners import Owners, Pack

_CONTAINERS = (dict, list, set, collections.deque)
_CACHED_FUNCTION = type(functools.cache(int))
_DEEPEST = 3
_LAST = 12

Token = tuple[
    str, Any
]  # "plain" and a value, or "dice" or "memo" and something that tells a change


@dataclass
class Difference:
    plain: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # old and new values, by name
    has_memo: bool = False  # something was put aside, which may stand for a file
    rolled_dice: bool = False  # a generator of its own has moved


def compare(old: Mapping[str, Token], new: Mapping[str, Token]) -> Difference:
    difference = Difference()
    for name in {*old, *new} if old != new else ():
        before, after = (it.get(name, ("plain", Missing)) for it in (old, new))
        if before != after:
            difference.rolled_dice |= before[0] == after[0] == "dice"
            difference.has_memo |= type(after[1]) not in (bool, int, float) or after[0] != "plain"
            if before[0] == after[0] == "plain":
                difference.plain[name] = before[1], after[1]
    return difference


def tokens_of(names: Mapping[str, Any], label: str, into: dict[str, Token]) -> list[Any]:
    """Adds a token for each name. Returns the values that have names of their own inside."""
    inner = []
    for name, value in list(names.items()):
        kind = type(value)
        if name[:2] == "__" and name[-2:] == "__":
            continue
        if kind in SCALARS:
            into[f"{label}.{name}"] = "plain", value if value == value else "nan"
        elif kind is types.FunctionType:
            if any(isinstance(it, _CONTAINERS) for it in value.__defaults__ or ()):
                into[f"{label}.{name}"] = "memo", describe(value.__defaults__)
        else:
            into[f"{label}.{name}"] = _token(value)
            inner.append((name, value))
    return inner


def _token(value: Any) -> Token:
    if is_plain(value):
        return "plain", _frozen(value)
    if is_dice(value):
        return "dice", dice_state(value)
    if isinstance(value, _CACHED_FUNCTION):
        return "memo", value.cache_info().misses
    return "memo", _outline(value, 0)


def _outline(value: Any, depth: int) -> object:
    """A memo may be replaced by one of the same size, so the last few items count as well."""
    if type(value) is str:
        return hash(value)
    if type(value) not in (*_CONTAINERS, tuple, collections.OrderedDict, collections.defaultdict):
        return id(value), len(value) if isinstance(value, _CONTAINERS) else 0
    if depth == _DEEPEST or isinstance(value, set):
        return len(value)
    items = itertools.islice(reversed(value.values() if isinstance(value, dict) else value), _LAST)
    keys = tuple(map(hash, itertools.islice(reversed(value), 1))) if isinstance(value, dict) else ()
    return len(value), keys, *(_outline(item, depth + 1) for item in list(items))


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple((describe(key), _frozen(item)) for key, item in list(value.items()))
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(describe, list(value))))
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class PackState:
    """The names in a pack's modules, in its classes, and in the objects that those hold."""

    def __init__(self, pack: Pack, owners: Owners) -> None:
        self._pack, self._owners = pack, owners
        self._modules: dict[int, tuple[str, dict[str, Any]]] = {}
        self._is_ours: dict[type, bool] = {}
        self._tokens: dict[str, Token] = {}

    def start(self, functions: Iterable[object]) -> None:
        """`functions` are those of its nodes, which lead to modules that the pack has hidden."""
        for function in functions:
            self._add_module(getattr(function, "__globals__", {}))
        self._tokens = self._read()

    def difference(self) -> Difference:
        """Since the last call. A module that was imported meanwhile is taken as it is found."""
        known = {label for label, _ in self._modules.values()}
        old, self._tokens = self._tokens, self._read()
        late = tuple(f"{label}." for label, _ in self._modules.values() if label not in known)
        found = {name: token for name, token in self._tokens.items() if name.startswith(late)}
        difference = compare(old | found if late else old, self._tokens)
        difference.has_memo |= bool(late)
        return difference

    def copy(self) -> "PackState":
        twin = copy.copy(self)
        twin._modules = dict(self._modules)
        return twin

    def label_of(self, file: str) -> str:
        inner = os.path.relpath(os.path.realpath(file), self._pack.path.resolve().parent)
        return inner.removesuffix(".py").replace(os.sep, "/")

    def _read(self) -> dict[str, Token]:
        for names in self._owners.modules().get(self._pack, ()):
            self._add_module(names)
        tokens: dict[str, Token] = {}
        seen: set[int] = set()
        done: set[int] = set()
        while waiting := sorted(self._modules.keys() - done, key=lambda at: self._modules[at][0]):
            done.update(waiting)
            for at in waiting:
                self._walk(*self._modules[at], tokens, seen, 0)
        return tokens

    def _walk(
        self,
        label: str,
        names: Mapping[str, Any],
        tokens: dict[str, Token],
        seen: set[int],
        depth: int,
    ) -> None:
        for name, value in tokens_of(names, label, tokens):
            if isinstance(value, types.ModuleType):
                self._add_module(vars(value))
            elif depth < _DEEPEST and self._belongs(value) and id(value) not in seen:
                seen.add(id(value))
                inside = vars(value)
                if isinstance(value, type) and hasattr(value, "INPUT_TYPES"):
                    inside = {k: v for k, v in inside.items() if not _is_schema(k)}
                self._walk(f"{label}.{name}", inside, tokens, seen, depth + 1)

    def _belongs(self, value: object) -> bool:
        kind = value if isinstance(value, type) else type(value)
        if kind not in self._is_ours:
            self._is_ours[kind] = self._owners.of_type(kind) == self._pack
        is_network = isinstance(value, torch.nn.Module)
        return self._is_ours[kind] and not is_network and hasattr(value, "__dict__")

    def _add_module(self, names: dict[str, Any]) -> None:
        file = names.get("__file__")
        is_ours = isinstance(file, str) and self._owners.of_file(file) == self._pack
        if is_ours and id(names) not in self._modules:
            self._modules[id(names)] = self.label_of(str(file)), names


def _is_schema(name: str) -> bool:
    """The host fills these in on a node's class when it first needs them."""
    return name in ("SCHEMA", "RELATIVE_PYTHON_MODULE", "hidden") or (
        name.startswith("_") and name.isupper()
    )
