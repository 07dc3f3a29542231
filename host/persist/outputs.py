"""What a node returned: data or live objects, and the inputs that each may share memory with."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from comfy_execution.graph_utils import ExecutionBlocker

from .codec import Flattened, LiveValueError
from .lineage import Origin, Shape, may_hold

# Hashing more than this would cost the job more than a hit is likely to save.
_MOST_HASHED_BYTES = 2_000_000_000
_IMMUTABLE = (type(None), bool, int, float, str)


class Output:
    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self.flat: Flattened | None = None
        self.live_type: str | None = None  # the first thing in it that cannot be stored
        self.is_blocked = any(isinstance(value, ExecutionBlocker) for value in values)
        try:
            self.flat = Flattened(list(values))
        except LiveValueError as live:
            self.live_type = str(live)

    def shape(
        self,
        kind: str,
        origins: Mapping[str, Origin],
        inputs: Mapping[str, Sequence[Any]],
        *,
        by_content: bool,
    ) -> Shape:
        if self.is_blocked and len(self.values) == 1:
            return Shape(True, "blocked", ())
        mutable = [name for name in origins if name in inputs and _is_mutable(inputs[name])]
        if self.flat is None:
            return Shape(False, None, tuple(n for n in mutable if may_hold(kind, origins[n].type)))
        memory = _memory(self.values, self.flat) if mutable else set()
        data = (name for name in mutable if memory and origins[name].is_data)
        shares = tuple(name for name in data if memory & _memory_of(inputs[name]))
        is_hashed = by_content and self.flat.size <= _MOST_HASHED_BYTES
        return Shape(True, self.flat.digest() if is_hashed else None, shares)


def _is_mutable(values: Sequence[Any]) -> bool:
    return any(type(value) not in _IMMUTABLE for value in values)


def _memory(values: Sequence[Any], flat: Flattened) -> set[int]:
    storages = {tensor.untyped_storage().data_ptr() for tensor in flat.tensors if tensor.numel()}
    return storages | {id(value) for value in values if type(value) in (list, dict)}


def _memory_of(values: Sequence[Any]) -> set[int]:
    with contextlib.suppress(LiveValueError):
        return _memory(values, Flattened(list(values)))
    return set()
