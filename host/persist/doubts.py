"""Classes that gave another result for the same key. They depend on something that is not seen."""

from typing import TYPE_CHECKING

from ...cache_backend.keys import digest_json
from ...cache_backend.notes import Notes

if TYPE_CHECKING:
    from .request import Request


class Doubts:
    """A doubt is about a class together with the packs whose code ran in it, until they change."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._known: dict[tuple[str, ...], bool] = {}

    def name(self, request: "Request") -> tuple[str, ...]:
        code = request.context.services.environment.code
        return request.node.name, *sorted(code(pack).digest for pack in request.packs)

    def __contains__(self, name: tuple[str, ...]) -> bool:
        if name not in self._known:
            self._known[name] = bool(self._notes.recall(_note(name)))
        return self._known[name]

    def add(self, name: tuple[str, ...]) -> None:
        self._known[name] = True
        self._notes.remember(_note(name), True)

    def forget(self) -> None:
        self._known.clear()


def _note(name: tuple[str, ...]) -> str:
    return f"doubt {digest_json(name)}"
