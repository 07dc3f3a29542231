"""Following the edges of a graph."""

from collections.abc import Iterable, Mapping


def reached(start: str, edges: Mapping[str, Iterable[str]]) -> set[str]:
    found, waiting = set[str](), [start]
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
