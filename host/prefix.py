"""`%date:yyyy-MM-dd%` and `%Node.widget%` in a file name's prefix.

For Save Image, the page fills these in as it queues the prompt. Doing it here as well gives the
same names to a prompt that comes through the API, and to a prefix that arrives by a link.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

_DATE_FIELDS = {"d": "day", "M": "month", "h": "hour", "m": "minute", "s": "second"}
_NOT_IN_NAMES = re.compile(r'[/\\?<>:*|"\x00-\x1f\x7f]')
_SEARCH_NAME = "Node name for S&R"  # a node's property, which begins as its type


def expand_prefix(prefix: str, prompt: Mapping[str, Any], workflow: object, now: datetime) -> str:
    """What is not known stays as it is; `%width%` and its kin are the host's to fill in."""

    def replacement(match: re.Match[str]) -> str:
        name, *widget = match[1].split(".")
        if len(widget) != 1:
            return _date(name.removeprefix("date:"), now) if name.startswith("date:") else match[0]
        node: Mapping[str, Any] = next(_nodes_called(name, prompt, workflow), {})
        value = node.get("inputs", {}).get(widget[0])
        if not isinstance(value, str | int | float):  # absent, or a link
            return match[0]
        return _NOT_IN_NAMES.sub("_", _as_on_the_page(value))

    return re.sub(r"%([^%]+)%", replacement, prefix)


def _date(pattern: str, now: datetime) -> str:
    def field(match: re.Match[str]) -> str:
        letter, digits = match[0][0], len(match[0])
        if letter == "y":
            return str(now.year)[-digits:]
        return str(getattr(now, _DATE_FIELDS[letter])).zfill(digits)

    return re.sub(r"yyyy|yy|([dMhms])\1?", field, pattern)


def _nodes_called(name: str, prompt: Mapping[str, Any], workflow: object) -> Iterator[Any]:
    """In the page's order: first by the name for search and replace, and then by title."""
    names = {key: node.get("class_type") for key, node in prompt.items()}
    drawn = workflow.get("nodes") if isinstance(workflow, dict) else None
    for node in drawn if isinstance(drawn, list) else ():
        match node:
            case {"id": key, "properties": {**properties}} if _SEARCH_NAME in properties:
                names[str(key)] = properties[_SEARCH_NAME]
    yield from (node for key, node in prompt.items() if names[key] == name)
    yield from (node for node in prompt.values() if (node.get("_meta") or {}).get("title") == name)


def _as_on_the_page(value: str | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
