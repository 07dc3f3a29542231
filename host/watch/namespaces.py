"""Finding out quickly which names in many modules and classes have been given new values."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from .describe import Missing


class Rebinding(NamedTuple):
    space: str
    name: str
    old: Any
    new: Any


class _Anything:
    """Takes the place of a value that is not watched, and so is not kept alive either."""

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return True


_ANYTHING = _Anything()


class Namespaces:
    def __init__(self) -> None:
        self._known: set[int] = set()
        self._labels: list[str] = []
        self._ignored: list[Container[str]] = []
        self._spaces: list[Mapping[Any, Any]] = []
        self._copies: list[dict[Any, Any]] = []

    def __iter__(self) -> Iterator[tuple[str, Mapping[Any, Any]]]:
        return zip(self._labels, self._copies, strict=True)

    def __contains__(self, holder: object) -> bool:
        return id(holder) in self._known

    def add(
        self, holder: object, label: str, space: Mapping[Any, Any], ignored: Container[str] = ()
    ) -> bool:
        """False if the holder's names are being watched already."""
        if holder in self:
            return False
        self._known.add(id(holder))
        self._labels.append(label)
        self._ignored.append(ignored)
        self._spaces.append(space)
        self._copies.append(_copy(space, ignored))
        return True

    def rebindings(self) -> list[Rebinding]:
        """Those since the last call."""
        if _are_equal(self._copies, self._spaces):
            return []
        found = []
        for at, (old, space) in enumerate(zip(self._copies, self._spaces, strict=True)):
            if not _are_equal(old, space):
                new = self._copies[at] = _copy(space, self._ignored[at])
                for name in {*old, *new}:
                    pair = old.get(name, Missing), new.get(name, Missing)
                    if pair[0] is not pair[1] and pair[1] is not _ANYTHING:
                        found.append(Rebinding(self._labels[at], str(name), *pair))
        return found


def _copy(space: Mapping[Any, Any], ignored: Container[str]) -> dict[Any, Any]:
    return {name: _ANYTHING if name in ignored else value for name, value in dict(space).items()}


def _are_equal(old: object, new: object) -> bool:
    """Containers compare their items by identity first, in C, which is all that is needed here."""
    try:
        return bool(old == new)
    except Exception:  # two tensors, for instance, have no single answer
        return False
