"""`encore config`."""

import argparse
import math
from pathlib import Path

from ..cache_backend import settings
from .console import answer, complain
from .home import flags, home


def run(args: argparse.Namespace) -> None:
    name = settings.normal_name(args.name or "")
    changes = bool(args.value or args.unset)
    if changes:
        settings.save(home(), name, None if args.unset else " ".join(args.value))
    elif name:
        settings.check_name(name)
    choices = settings.choose(home(), flags(args))
    shown = {name: choices[name]} if name in choices else choices
    file = str(home() / settings.FILE_NAME)
    data = {
        key: {"value": _plain(choice.value), "text": choice.text, "origin": choice.origin}
        for key, choice in shown.items()
    }
    lines = [
        f"{key:<14} {choice.text or '-':<10} ({choice.origin})" for key, choice in shown.items()
    ]
    answer(args, data, "\n".join(lines if name else [*lines, f"Settings file: {file}"]))
    if args.value and choices[name].origin != file:
        complain(f"Saved, but {choices[name].origin} overrides it.")


def _plain(value: object) -> object:
    return str(value) if isinstance(value, Path) else None if value == math.inf else value
