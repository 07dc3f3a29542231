"""Reasons as codes with parameters. The catalogues in `locales/<language>/` put them into words.

A catalogue maps a code to a sentence with named places: `{name}`, or with a format,
`{name:seconds}`, `{name:bytes}`, `{name:number}` and `{name:clauses}`. A parameter may be another
reason, or a list. Where the parameter `count` is 1, `<code>.one` is used if there is such a code.
`web/words.js` reads the same catalogues in the same way.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

_LOCALES = Path(__file__).parents[1] / "locales"
_READ_BY_THE_HOST = ("main", "nodeDefs", "settings", "commands")
_LISTS = (list, tuple)
_PLACE = re.compile(r"\{(\w+)(?::(\w+))?\}")


class Reason:
    """Why something happened. Its parameters are plain JSON values, and never a prompt's text."""

    def __init__(self, code: str, /, **parameters: Any) -> None:
        self.code = code
        self.parameters = parameters

    def __str__(self) -> str:
        words = catalogue("en")
        singular = self.parameters.get("count") == 1 and words.get(f"{self.code}.one")
        text, places = _split(singular or words.get(self.code, self.code))
        for name, style, rest in places:
            text += _fill(self.parameters.get(name, ""), style) + rest
        return text

    def __repr__(self) -> str:
        return f"Reason({self.code!r}, **{self.parameters!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reason) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.code)

    def to_json(self) -> dict[str, Any]:
        parameters = {name: _to_json(value) for name, value in self.parameters.items()}
        return {"code": self.code, "parameters": parameters}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Reason":
        parameters = {name: _from_json(value) for name, value in data["parameters"].items()}
        return cls(data["code"], **parameters)


def languages() -> list[str]:
    return sorted(folder.name for folder in _LOCALES.iterdir() if folder.is_dir())


@cache
def catalogue(language: str) -> Mapping[str, str]:
    """The sentences of all the catalogues of one language."""
    words: dict[str, str] = {}
    for file in sorted((_LOCALES / language).glob("*.json")):
        if file.stem not in _READ_BY_THE_HOST:
            words |= json.loads(file.read_bytes())
    return words


@cache
def _split(sentence: str) -> tuple[str, list[tuple[str, str | None, str]]]:
    """The text before the first place, and each place's name, format and following text."""
    first, *rest = _PLACE.split(sentence)
    return first, list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))


def _fill(value: Any, style: str | None) -> str:
    if not isinstance(value, _LISTS):
        return _formats()[style](value) if style else str(value)
    words, items = catalogue("en"), [str(item) for item in value]
    if style == "clauses":
        return words["list.clauses"].join(items)
    return words["list.last"].join(filter(None, (words["list.next"].join(items[:-1]), *items[-1:])))


@cache
def _formats() -> Mapping[str, Callable[[Any], str]]:
    from .units import format_seconds, format_size  # it refuses values with reasons of its own

    return {"seconds": format_seconds, "bytes": format_size, "number": "{:,}".format}


def _to_json(value: Any) -> Any:
    if isinstance(value, _LISTS):
        return [_to_json(item) for item in value]
    return value.to_json() if isinstance(value, Reason) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    return Reason.from_json(value) if isinstance(value, dict) else value
