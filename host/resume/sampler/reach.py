"""Walking everything that code can reach from some values: closures, attributes and items."""

import collections
import functools
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ...watch.describe import SCALARS
from ...watch.owners import Home, Owners, Pack, closure_of, slots_of

_SEQUENCES = (list, tuple, collections.deque)
_ARRAYS = (torch.Tensor, np.ndarray)
_PATCHES = {"model_options", "object_patches", "attachments"}
_SERVING = ("server", "execution")
_MOST_PLACES = 50_000


class UnwatchableError(Exception):
    """There is too much to look at, or something whose state cannot be read."""


def is_patcher(value: object) -> bool:
    return "patches_uuid" in getattr(value, "__dict__", ())


def reach(root: object, owners: Owners) -> Iterator[tuple[str, Any]]:
    """Each value with the path to it. Networks are given, but not entered."""
    waiting: list[tuple[str, Any]] = [("", root)]
    entered: dict[int, object] = {}  # it holds the values, so that no id is used twice
    for _ in range(_MOST_PLACES):
        if not waiting:
            return
        path, value = waiting.pop()
        if type(value).__module__ in _SERVING:  # a progress bar leads here, and on to the queue
            continue
        yield path, value
        if type(value) not in SCALARS and (type(value) is tuple or id(value) not in entered):
            entered[id(value)] = value
            waiting += ((f"{path}/{name}", it) for name, it in _inside(value, owners).items())
    raise UnwatchableError


def _inside(value: Any, owners: Owners) -> Mapping[Any, Any]:
    if isinstance(value, dict):
        # Other keys than plain ones may differ from process to process, so their place counts.
        items = enumerate(list(value.items()))
        return {repr(key) if type(key) in SCALARS else at: item for at, (key, item) in items}
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, types.FunctionType):
        return _inside_function(value, owners)
    if isinstance(value, types.MethodType):
        return {"self": value.__self__, "function": value.__func__}
    if isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        return {"self": value.__self__}
    if isinstance(value, functools.partial):
        return {"function": value.func, "given": value.args, "named": value.keywords}
    if isinstance(value, (type, types.ModuleType, torch.nn.Module, *_ARRAYS)):
        return {}
    attributes = getattr(value, "__dict__", {})
    if is_patcher(value):
        bookkeeping = _set_when_made(type(value)) - _PATCHES
        return {name: it for name, it in attributes.items() if name not in bookkeeping}
    owner = owners.of_type(type(value))
    if owner is Home.HOST or isinstance(owner, Pack) or isinstance(value, types.SimpleNamespace):
        return slots_of(value) | attributes
    if owner is Home.LIBRARY:
        return {name: it for name, it in attributes.items() if isinstance(it, SCALARS + _ARRAYS)}
    return {}


def _set_when_made(kind: type) -> set[str]:
    """A patcher's usual attributes are the host's record of what it has loaded."""
    makers = (inspect.unwrap(vars(base).get("__init__", int)) for base in kind.__mro__)
    return {name for it in makers if hasattr(it, "__code__") for name in it.__code__.co_names}


def _inside_function(function: types.FunctionType, owners: Owners) -> Mapping[str, Any]:
    owner = owners.of_file(function.__code__.co_filename)
    if owner is Home.ENCORE:
        return {}
    if owner is not Home.HOST and not isinstance(owner, Pack):
        return {"wrapped": vars(function).get("__wrapped__")}
    # The state of a pack shows a global name that is bound anew, but not these changes in place.
    named = ((name, function.__globals__.get(name)) for name in function.__code__.co_names)
    return {
        **{name: it for name, it in named if isinstance(it, (Iterator, *_ARRAYS))},
        **closure_of(function),
        "(defaults)": (function.__defaults__, function.__kwdefaults__),
        "(attributes)": vars(function),
    }
