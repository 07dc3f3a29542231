"""What a request gave: its fields, checked, and the refusal of one that makes no sense."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
Given = Mapping[str, Any]
Handler = Callable[[Given], object]


class Refusal(Exception):
    """`why` is a sentence where only a script can earn it, and a reason where a user can."""

    def __init__(self, status: int, why: object) -> None:
        super().__init__(str(why))
        self.status = status
        self.reason = None if isinstance(why, str) else why


def field(given: Given, name: str, kind: type[T]) -> T:
    if not isinstance(value := given.get(name), kind):
        raise ValueError(f"{name} must be {'true or false' if kind is bool else 'a string'}.")
    return value


def key(given: Given) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", text := field(given, "key", str)):
        raise ValueError("key must be 32 hexadecimal digits.")
    return text


def keys(given: Given) -> list[str]:
    """The one `key`, or each of `keys`."""
    if not isinstance(several := given.get("keys", [given.get("key")]), list):
        raise ValueError("keys must be a list.")
    return [key({"key": one}) for one in several]


def number(given: Given, name: str, default: int, most: int) -> int:
    text = given.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > most:
        raise ValueError(f"{name} must be a whole number from 0 to {most}.")
    return int(text)


def choice(given: Given, name: str, choices: Collection[str]) -> str:
    """The first choice is the default."""
    if not isinstance(value := given.get(name, next(iter(choices))), str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}.")
    return value
