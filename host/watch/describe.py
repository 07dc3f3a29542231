"""Short texts for values, equal in any process for values that are alike."""

import enum
import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...cache_backend.keys import digest
from .owners import closure_of

SCALARS = (type(None), bool, int, float, str, bytes, complex, torch.dtype, torch.device)
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_MOST_ITEMS = 64
_DEEPEST = 6
_HEAD_VALUES = 16
_SAMPLES = 16_384


class Missing:
    """Stands for a name that is not there."""


def is_plain(value: object, depth: int = 0) -> bool:
    """Whether it is a scalar, or a small container of such, as settings are."""
    if type(value) in SCALARS or isinstance(value, enum.Enum):
        return True
    if not isinstance(value, list | tuple | dict | set | frozenset) or depth > 1:
        return False
    items = value.values() if isinstance(value, dict) else value
    return len(value) <= _MOST_ITEMS and all(is_plain(item, depth + 1) for item in list(items))


def describe(value: Any, depth: int = 0) -> str:
    """A function is told by its code and its closure, so a wrapper around a wrapper shows."""
    if type(value) in SCALARS or isinstance(value, enum.Enum):
        return repr(value)
    if isinstance(value, type | types.BuiltinFunctionType):
        return value.__qualname__
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{list(value.shape)}{heads([value])[0].hex()}"
    parts = () if depth > _DEEPEST else _parts(value)
    inner = ",".join(describe(part, depth + 1) for part in parts)
    return f"{type(value).__name__}({inner if len(inner) < 200 else digest(_bytes(inner))})"


def _parts(value: Any) -> Sequence[Any]:
    if isinstance(value, types.FunctionType):
        closure = [it for it in closure_of(value).values() if it is not value]
        return [value.__code__.co_name, digest(value.__code__.co_code), *closure]
    if isinstance(value, types.MethodType | classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, value.keywords]
    if isinstance(value, dict):
        return [len(value), *(it for pair in list(value.items())[:_MOST_ITEMS] for it in pair)]
    if isinstance(value, list | tuple):
        return [len(value), *value[:_MOST_ITEMS]]
    if isinstance(value, set | frozenset):
        return sorted(repr(item) for item in list(value) if type(item) in SCALARS)
    if isinstance(value, types.ModuleType | torch.nn.Module):
        return []
    return [it for it in list(getattr(value, "__dict__", {}).values()) if is_plain(it)]


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def is_readable(tensor: torch.Tensor) -> bool:
    odd = type(tensor) not in PLAIN_TENSORS or tensor.is_meta or tensor.is_quantized
    return (
        not odd and tensor.layout is torch.strided and not tensor.is_nested and tensor.numel() > 0
    )


def heads(tensors: Sequence[torch.Tensor]) -> list[bytes]:
    """The first few values of each tensor, fetched in one transfer for each device and type."""
    found = [b""] * len(tensors)
    groups: dict[object, list[tuple[int, torch.Tensor]]] = {}
    for place, tensor in enumerate(tensors):
        if is_readable(tensor):
            count = min(tensor.numel(), _HEAD_VALUES) if tensor.is_contiguous() else 1
            head = tensor.detach().as_strided((count,), (1,))
            groups.setdefault((tensor.device, tensor.dtype), []).append((place, head))
    for group in groups.values():
        data = torch.cat([head.view(torch.uint8) for _, head in group]).cpu().numpy().tobytes()
        start = 0
        for place, head in group:
            found[place], start = data[start : start + head.nbytes], start + head.nbytes
    return found


def fingerprint(tensor: torch.Tensor, *, in_full: bool) -> bytes:
    """A digest of every value, or else of some that are spread evenly over the tensor."""
    order = sorted(range(tensor.ndim), key=tensor.stride().__getitem__, reverse=True)
    flat = tensor.detach().permute(order)
    if flat.is_contiguous():
        flat = flat.view(-1)[:: 1 if in_full else tensor.numel() // _SAMPLES | 1]
    elif not in_full:
        step = round(
            (tensor.numel() / _SAMPLES) ** (1 / sum(side > 4 for side in (*flat.shape, 5)))
        )
        flat = flat[tuple(slice(None, None, max(step, 1) if n > 4 else 1) for n in flat.shape)]
    values = flat.resolve_conj().resolve_neg().contiguous().cpu().view(-1)
    bits: np.ndarray = values.as_strided((len(values),), (1,)).view(torch.uint8).numpy()
    return digest(bits).encode()
