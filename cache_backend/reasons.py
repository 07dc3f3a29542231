"""Reasons as codes with parameters. The files in `locales/<language>/` put them into words."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

_LOCALES = Path(__file__).parents[1] / "locales"


class Reason:
    """Why something happened. Its parameters are plain JSON values, and never a prompt's text."""

    def __init__(self, code: str, /, **parameters: Any) -> None:
        self.code = code
        self.parameters = parameters

    def __str__(self) -> str:
        return _english()[self.code].format_map(self.parameters)

    def __repr__(self) -> str:
        return f"Reason({self.code!r}, **{self.parameters!r})"


@cache
def _english() -> Mapping[str, str]:
    words: dict[str, str] = json.loads((_LOCALES / "en" / "reasons.json").read_bytes())
    return words
