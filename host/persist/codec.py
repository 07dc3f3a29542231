"""Values to bytes and back, exactly. A type that is not named here is live, and is never stored."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from comfy.clip_vision import Output as ClipVisionOutput
from comfy.nested_tensor import NestedTensor

from ...cache_backend.entries import Bytes, DamagedError, UnreadError
from ...cache_backend.keys import digest, digest_json

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES: dict[type, str] = {list: "list", tuple: "tuple", torch.Size: "size"}
_OBJECTS: dict[type, str] = {NestedTensor: "nested", ClipVisionOutput: "clip vision"}
_TYPES = {name: kind for kind, name in (_SEQUENCES | _OBJECTS).items()}
CONTAINERS = (dict, *_SEQUENCES, *_OBJECTS)  # all that a stored value can hold its tensors in
_MOST_ITEMS = 100_000
_DEEPEST = 50


class LiveValueError(Exception):
    """The value holds something that cannot be stored. The message names it."""


class Flattened:
    """A value as a JSON tree and the tensors in it, which are not copied until `snapshot`."""

    def __init__(self, value: object) -> None:
        self.tensors: list[torch.Tensor] = []
        self._places: dict[int, int] = {}
        self._items = 0
        self._tree = self._walk(value, 0)

    @property
    def size(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors)

    def snapshot(self) -> list[Bytes]:
        """Bytes that nothing downstream can change: first the tree, then each tensor."""
        return self._buffers(copy=True)

    def digest(self) -> str:
        return digest_json([digest(buffer) for buffer in self._buffers(copy=False)])

    def _buffers(self, *, copy: bool) -> list[Bytes]:
        layouts, buffers = [], []
        for tensor in self.tensors:
            # In memory order, so that a permuted tensor comes back with the same strides.
            order = sorted(range(tensor.ndim), key=tensor.stride().__getitem__, reverse=True)
            dense = tensor.detach().permute(order)
            dense = dense.to("cpu", copy=copy, memory_format=torch.contiguous_format).contiguous()
            dense = dense.resolve_conj().resolve_neg().as_strided((dense.numel(),), (1,))
            buffers.append(dense.view(torch.uint8).numpy())
            dtype = str(tensor.dtype).removeprefix("torch.")
            layouts.append([dtype, list(tensor.shape), order, str(tensor.device)])
        return [np.frombuffer(json.dumps([self._tree, layouts]).encode(), np.uint8), *buffers]

    def _walk(self, value: Any, depth: int) -> object:
        kind = type(value)  # exact: a subclass may have behaviour that would be lost
        self._items += 1
        if self._items > _MOST_ITEMS or depth > _DEEPEST:
            raise LiveValueError("a very large structure")
        if kind in _SCALARS:
            return value
        if kind in _SEQUENCES:
            return [_SEQUENCES[kind], *(self._walk(item, depth + 1) for item in value)]
        if kind is dict:
            return [
                "dict",
                *(self._walk(item, depth + 1) for pair in value.items() for item in pair),
            ]
        if kind in _OBJECTS:
            return [_OBJECTS[kind], self._walk(vars(value), depth + 1)]
        if kind is not torch.Tensor or not _is_plain(value):
            raise LiveValueError(kind.__name__)
        if id(value) not in self._places:
            self._places[id(value)] = len(self.tensors)
            self.tensors.append(value)
        return ["tensor", self._places[id(value)]]


def _is_plain(tensor: torch.Tensor) -> bool:
    odd = tensor.is_meta or tensor.is_quantized or tensor.is_nested or tensor.requires_grad
    return tensor.layout is torch.strided and not odd and not vars(tensor)


def decode(buffers: Sequence[Bytes]) -> Any:
    """Takes writable buffers as its own. Raises DamagedError if `snapshot` did not make them."""
    try:
        tree, layouts = json.loads(buffers[0].tobytes())
        tensors = [
            _moved(_tensor(data, *layout), device)
            for data, (*layout, device) in zip(buffers[1:], layouts, strict=True)
        ]
        return _build(tree, tensors.__getitem__)
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise DamagedError from error


def _moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
    """A device that is full or absent says nothing against the entry, so that must stay."""
    where = torch.device(device)
    try:
        return tensor.to(where)
    except Exception as error:
        raise UnreadError from error


def _tensor(data: Bytes, dtype: str, shape: list[int], order: list[int]) -> torch.Tensor:
    kind = vars(torch)[dtype]
    if not isinstance(kind, torch.dtype):
        raise TypeError(dtype)
    flat = torch.empty(0, dtype=kind)
    if len(data):
        flat = torch.from_numpy(data if data.flags.writeable else data.copy()).view(kind)
    dense = flat.view([shape[axis] for axis in order])
    return dense.permute([order.index(axis) for axis in range(len(order))])


def _build(tree: Any, tensor: Callable[[int], torch.Tensor]) -> Any:
    if not isinstance(tree, list):
        return tree
    name, *items = tree
    if name == "tensor":
        return tensor(items[0])
    built = [_build(item, tensor) for item in items]
    if name == "dict":
        return dict(zip(built[::2], built[1::2], strict=True))
    if _TYPES[name] in _SEQUENCES:
        return _TYPES[name](built)
    value: object = object.__new__(_TYPES[name])
    vars(value).update(built[0])
    return value
