"""Which parts of the workflow a node looks at, when the host hands it the whole of it.

The node gets a dictionary that notes each look. Its result then depends on those places alone, so
a loader that finds its own node in the prompt does not depend on the sampler's seed.
"""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...cache_backend.keys import digest

Place = tuple[Any, ...]  # the keys that lead from the root to a value
_WHOLE = "*"  # ends a place whose value counts in full; else a container counts only as present
_NAMES = "#"  # ends a place where a dictionary's keys, or a list's length, count
Tell = Callable[[Place | None], None]  # None tells of a change


def answer(places: str, queued: Mapping[str, Any]) -> str:
    """A digest of what the workflow holds at these places, which are given as JSON."""
    found = [_look(queued, place) for place in json.loads(places)]
    return digest(json.dumps(found, default=repr).encode())


def _look(value: Any, place: list[Any]) -> object:
    *keys, extent = place
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return ["absent"]
    if extent == _WHOLE or not _has_parts(value):
        return ["value", value]
    if extent == _NAMES:
        return ["names", list(value) if isinstance(value, dict) else len(value)]
    return ["present"]


def _has_parts(value: object) -> bool:
    """A link, or any other list of plain values, counts as one value."""
    return type(value) is dict or (type(value) is list and dict in map(type, value))


def watched(value: Any, place: Place, tell: Tell) -> Any:
    tell((*place, ""))
    if not _has_parts(value):
        return value
    return (_WatchedDict if type(value) is dict else _WatchedList)(value, place, tell)


class _Watched:
    """It holds the same items as the real container, for native code that looks inside."""

    def __init__(self, real: Any, place: Place, tell: Tell) -> None:
        self._real, self._place, self._tell = real, place, tell
        self._refill()

    def _refill(self) -> None:
        kind: Any = type(self._real)
        kind.clear(self)
        kind.__init__(self, self._real)

    def _saw(self, *steps: Any) -> None:
        self._tell((*self._place, *steps))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return list(self)[key]  # type: ignore[call-overload]
        self._saw(key, "")
        return watched(self._real[key], (*self._place, key), self._tell)

    def __len__(self) -> int:
        self._saw(_NAMES)
        return len(self._real)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._saw(_WHOLE)
        return type(self._real), (copy.copy(self._real),)


class _WatchedList(_Watched, list[Any]):
    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def copy(self) -> list[Any]:
        return list(iter(self))


class _WatchedDict(_Watched, dict[Any, Any]):
    def __contains__(self, key: object) -> bool:
        self._saw(key, "")
        return key in self._real

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self.keys()))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> Any:
        self._saw(_NAMES)
        return self._real.keys()

    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()

    def copy(self) -> dict[Any, Any]:
        return {key: self[key] for key in self}


def _forward(kind: type, reading: str, writing: str) -> None:
    """The named methods act on the real container, and count as a look at all of it or a change."""

    def method(name: str, writes: bool) -> Callable[..., Any]:
        def call(self: _Watched, *given: Any, **named: Any) -> Any:
            self._tell(None if writes else (*self._place, _WHOLE))
            result = getattr(self._real, name)(*given, **named)
            if writes:
                self._refill()
            return self if result is self._real else result

        return call

    for name in f"{reading} __eq__ __ne__ __repr__ __reversed__".split():
        setattr(kind, name, method(name, False))
    for name in f"{writing} __setitem__ __delitem__ pop clear".split():
        setattr(kind, name, method(name, True))


_forward(_WatchedDict, "__or__ __ror__", "__ior__ popitem setdefault update")
_forward(
    _WatchedList, "__add__ __contains__ count index", "__iadd__ append extend insert remove sort"
)
