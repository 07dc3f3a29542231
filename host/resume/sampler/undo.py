"""Putting patches back as they were, so that a sampler which starts over meets no momentum."""

import collections
import contextlib
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...watch.describe import fingerprint, is_readable
from ...watch.owners import Home, Owners, Pack
from .reach import is_patcher, reach

_LARGEST_COPIED_BYTES = 1_100_000


class Undo:
    """Remembers what can be reached from `root`. Calling it puts that back."""

    def __init__(self, root: object, owners: Owners) -> None:
        self._owners = owners
        self._steps: list[Callable[[], None]] = []
        for value in {id(value): value for _, value in reach(root, owners)}.values():
            self._remember(value)

    def __call__(self) -> None:
        for step in self._steps:
            step()

    def _remember(self, value: Any) -> None:
        if type(value) in (dict, set, list, collections.deque, collections.defaultdict):
            self._steps.append(partial(_refill, value, value.copy()))
        elif isinstance(value, torch.Tensor):
            if is_readable(value) and value.nbytes <= _LARGEST_COPIED_BYTES:
                self._steps.append(partial(_rewrite, value, value.clone()))
        elif isinstance(value, types.FunctionType):
            if self._is_patch_code(self._owners.of_file(value.__code__.co_filename)):
                for cell in value.__closure__ or ():
                    with contextlib.suppress(ValueError):  # the variable has no value yet
                        old = cell.cell_contents
                        self._steps.append(partial(setattr, cell, "cell_contents", old))
        elif not (isinstance(value, torch.nn.Module | type) or is_patcher(value)):
            is_plain = isinstance(value, types.SimpleNamespace)
            if is_plain or self._is_patch_code(self._owners.of_type(type(value))):
                self._remember(getattr(value, "__dict__", None))

    @staticmethod
    def _is_patch_code(owner: object) -> bool:
        return owner is Home.HOST or isinstance(owner, Pack)


def _refill(container: Any, old: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(old)


def _rewrite(tensor: torch.Tensor, old: torch.Tensor) -> None:
    if fingerprint(tensor, in_full=True) != fingerprint(old, in_full=True):
        tensor.copy_(old)
