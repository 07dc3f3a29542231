"""The prompt that is running, and the workflow that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...cache_backend.keys import digest, digest_json

# This input makes the host run a node again: the host's key takes it in, and Encore's does not.
RERUN = "encore_rerun"

_LONGEST_NAME = 120
_NO_ID = "00000000-0000-0000-0000-000000000000"

# An input as a run records it: a link as its source and slot, and any other value as a string.
Inputs = dict[str, str | list[Any]]


@dataclass(frozen=True)
class Prompt:
    graph: dict[str, Any] = field(default_factory=dict)
    extra_data: Mapping[str, Any] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)

    @property
    def is_from_page(self) -> bool:
        return bool(self._said_by_page("tab"))

    def workflow(self) -> dict[str, str | None]:
        """Copies of a workflow share its id, so a saved one is known by its file instead."""
        id = _text(self.extra_data, "extra_pnginfo", "workflow", "id")
        id = None if id == _NO_ID else id
        known_by = self._said_by_page("file") or id
        return {
            "identity": digest_json(known_by) if known_by else None,
            "id": id,
            **{name: self._said_by_page(name) for name in ("name", "file", "tab")},
        }

    def reruns(self) -> set[str]:
        """The nodes that "Run this node again" was chosen for."""
        marked = (id for id, node in self.graph.items() if RERUN in node.get("inputs", ()))
        return {*marked, *filter(self.graph.__contains__, self._said_by_page("rerun", "").split())}

    def title(self, id: str) -> str:
        return (_text(self.graph, id, "_meta", "title") or self.class_of(id))[:_LONGEST_NAME]

    def class_of(self, id: str) -> str:
        """Empty for a node that another one expanded into."""
        return _text(self.graph, id, "class_type") or ""

    def inputs(self, id: str) -> Inputs:
        """Numbers stay readable. Text may be a prompt or a secret, and goes in as its digest."""
        recorded: Inputs = {}
        for name, value in self.graph[id].get("inputs", {}).items():
            if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
                if value[0] in self.graph and isinstance(value[1], int):
                    recorded[name] = list(value)
                    continue
            elif isinstance(value, int | float):
                recorded[name] = repr(value)
                continue
            recorded[name] = f"#{digest(ascii(value).encode())[:16]}"
        recorded.pop(RERUN, None)
        return recorded

    def _said_by_page(self, name: str, default: Any = None) -> Any:
        return _text(self.extra_data, "encore", name) or default


def unmark_reruns(graph: Mapping[str, Any]) -> None:
    for node in graph.values():
        if RERUN in node.get("inputs", ()):
            node["inputs"] = {name: v for name, v in node["inputs"].items() if name != RERUN}


def _text(data: Any, *path: str) -> str | None:
    """Any client may have sent this data, so it may have any shape."""
    for name in path:
        data = data.get(name) if isinstance(data, Mapping) else None
    return data[:4096] if isinstance(data, str) else None
