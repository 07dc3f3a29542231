"""Settings: a flag beats ENCORE_<NAME>, which beats the settings file, which beats the default."""

import difflib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from . import settings_file, units
from .reasons import Reason
from .settings_file import FILE_NAME, SettingError, normal_name
from .units import Unreadable, unquoted

__all__ = ["DEFINITIONS", "FILE_NAME", "SettingError", "Settings", "normal_name"]

RESUME = ("ask", "auto", "off")
# A settings file may still have these, which no longer mean anything.
RETIRED = {"trusted_packs"}

Names = tuple[str, ...]


class BadValue(SettingError):
    """A value that one setting cannot have. `problem` says why, without naming the setting."""

    def __init__(self, name: str, text: str, origin: str | None, problem: Unreadable) -> None:
        shown = "that" if name == "remote" else repr(text)  # an address may hold a password
        code = "bad_value" if origin is None else "bad_value_from"
        super().__init__(code, name=name, text=shown, origin=origin, problem=problem.reason)
        self.name = name
        self.problem = problem


def _limit(parse: Callable[[str], float]) -> Callable[[str], float]:
    def parse_limit(text: str) -> float:
        limit = math.inf if units.is_unlimited(text) else parse(text)
        if limit <= 0:
            raise Unreadable("not_positive")
        return limit

    return parse_limit


def _folder(text: str) -> Path:
    expanded = os.path.expanduser(os.path.expandvars(text))
    if variable := re.match(r"%\w+%|\$\w+|\$\{\w+\}", expanded):
        raise Unreadable("unset_variable", variable=variable[0])
    is_foreign_drive = os.name != "nt" and re.match(r"[a-zA-Z]:[\\/]", expanded)
    if is_foreign_drive or re.search(r'^\w\w+://|["\x00]', expanded):
        raise Unreadable("folder")
    return Path(expanded)


def _remote(text: str) -> str:
    if text.lower() in ("none", "off"):
        return ""
    if not re.fullmatch(r"s3://[^/:@?#]+(/[^@?#]*)?|file://[^@?#]+", text):
        raise Unreadable("remote")
    return text


def _resume(text: str) -> str:
    return units.parse_choice(text, RESUME)


@dataclass(frozen=True)
class Definition:
    default: str
    parse: Callable[[str], Any]
    meaning: str
    choices: tuple[str, ...] = ()


_size_limit, _count_limit = _limit(units.parse_size), _limit(units.parse_count)
_time_limit, _switch, _names = _limit(units.parse_duration), units.parse_switch, units.parse_names


@dataclass(frozen=True)
class Settings:
    """Each setting, with its default. The command and the page take theirs from here."""

    cache_dir: Annotated[Path, Definition(".", _folder, "the folder of the store")]
    max_size: Annotated[float, Definition("20GB", _size_limit, "the most disk space to use")]
    min_free: Annotated[float, Definition("5GB", units.parse_size, "disk space to leave free")]
    max_entries: Annotated[float, Definition("1000000", _count_limit, "the most results to keep")]
    ttl: Annotated[float, Definition("7d", _time_limit, "how long an unused result is kept")]
    memory_size: Annotated[float, Definition("256MB", units.parse_size, "the most RAM to use")]
    read_only: Annotated[bool, Definition("off", _switch, "use the store, but never change it")]
    audit: Annotated[float, Definition("0", units.parse_share, "the share of hits to recompute")]
    persist: Annotated[bool, Definition("on", _switch, "keep the results of workflow nodes")]
    always_run: Annotated[Names, Definition("none", _names, "nodes or packs never to restore")]
    resume: Annotated[str, Definition("ask", _resume, "what to do with unfinished jobs", RESUME)]
    remote: Annotated[str, Definition("none", _remote, "s3://bucket/prefix or file:///folder")]
    remote_read_only: Annotated[bool, Definition("off", _switch, "publish nothing to the remote")]


DEFINITIONS: dict[str, Definition] = {
    name: get_args(hint)[1] for name, hint in get_type_hints(Settings, include_extras=True).items()
}


@dataclass(frozen=True)
class Choice:
    """One setting's value, as typed and as understood, and where it came from."""

    text: str
    value: Any
    origin: str


def choose(
    home: Path, flags: Mapping[str, str] | None = None, environ: Mapping[str, str] = os.environ
) -> dict[str, Choice]:
    """Resolve every setting. `home` holds the settings file and, by default, the store."""
    file, flags = home / FILE_NAME, flags or {}
    saved = settings_file.read(file)
    for name in sorted(saved.keys() - RETIRED):
        check_name(name, file)
    choices = {}
    for name, definition in DEFINITIONS.items():
        variable = f"ENCORE_{name.upper()}"
        candidates = (
            (flags.get(name), f"--{name.replace('_', '-')}", Path.cwd()),
            (environ.get(variable), variable, Path.cwd()),
            (saved.get(name), str(file), home),
            (definition.default, "default", home),
        )
        text, origin, base = next(found for found in candidates if unquoted(found[0] or ""))
        text = unquoted(text or "")
        value = _parse(name, text, origin)
        if isinstance(value, Path):
            value = Path(os.path.abspath(base / value))
            text = str(value)
        choices[name] = Choice(text, value, origin)
    return choices


def load(
    home: Path, flags: Mapping[str, str] | None = None, environ: Mapping[str, str] = os.environ
) -> Settings:
    return Settings(**{name: c.value for name, c in choose(home, flags, environ).items()})


def save(home: Path, name: str, text: str | None) -> None:
    """Write one setting to the file, or remove it. A misspelt name in the file can be removed."""
    file = home / FILE_NAME
    if text is not None or name not in settings_file.names(file):
        check_name(name)
    if text is not None:
        value = _parse(name, unquoted(text), None)
        text = os.path.abspath(value) if isinstance(value, Path) else text.strip()
    settings_file.write(file, name, text)


def check_name(name: str, file: Path | None = None) -> None:
    if name not in DEFINITIONS:
        hint = Reason("setting.hint_all", names=", ".join(DEFINITIONS))
        if close := difflib.get_close_matches(name, DEFINITIONS, n=1):
            hint = Reason("setting.hint_close", name=close[0])
        if file is None:
            raise SettingError("unknown", name=name, hint=hint)
        raise SettingError("unknown_in_file", name=name, hint=hint, file=str(file))


def _parse(name: str, text: str, origin: str | None) -> Any:
    try:
        if len(text.splitlines()) != 1:
            raise Unreadable("several_lines")
        return DEFINITIONS[name].parse(text)
    except Unreadable as problem:
        raise BadValue(name, text, origin, problem) from None
