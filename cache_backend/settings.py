"""Settings: a flag beats ENCORE_<NAME>, which beats the settings file, which beats the default."""

import configparser
import difflib
import math
import os
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import units

FILE_NAME = "settings.ini"
_SECTION = "encore"


class SettingError(ValueError):
    """A setting that makes no sense. The message names it, and where it came from."""


@dataclass(frozen=True)
class Settings:
    cache_dir: Path
    max_size: float
    min_free: float
    max_entries: float
    ttl: float
    memory_size: float
    read_only: bool
    audit: float
    persist: bool
    trusted_packs: tuple[str, ...]
    remote: str
    remote_read_only: bool


def _limit(parse: Callable[[str], float]) -> Callable[[str], float]:
    def parse_limit(text: str) -> float:
        limit = math.inf if units.is_unlimited(text) else parse(text)
        if limit <= 0:
            raise ValueError("it must be above zero, or the word unlimited")
        return limit

    return parse_limit


def _folder(text: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(text)))


def _remote(text: str) -> str:
    if text.lower() == "none":
        return ""
    if not re.fullmatch(r"s3://[^/:@?#]+(/[^@?#]*)?|file://[^@?#]+", text):
        raise ValueError("it must be s3://bucket/prefix or file:///folder, with no credentials")
    return text


@dataclass(frozen=True)
class Definition:
    default: str
    parse: Callable[[str], Any]
    meaning: str


DEFINITIONS = {
    "cache_dir": Definition(".", _folder, "the folder of the store"),
    "max_size": Definition("20GB", _limit(units.parse_size), "the most disk space to use"),
    "min_free": Definition("5GB", units.parse_size, "disk space to leave free"),
    "max_entries": Definition("1000000", _limit(units.parse_count), "the most results to keep"),
    "ttl": Definition("7d", _limit(units.parse_duration), "how long an unused result is kept"),
    "memory_size": Definition("256MB", units.parse_size, "the most RAM for pending and hot data"),
    "read_only": Definition("off", units.parse_switch, "use the store, but never change it"),
    "audit": Definition("0", units.parse_share, "the share of hits to recompute and compare"),
    "persist": Definition("on", units.parse_switch, "keep the results of workflow nodes"),
    "trusted_packs": Definition("none", units.parse_names, "node packs to treat as pure"),
    "remote": Definition("none", _remote, "a shared tier: s3://bucket/prefix or file:///folder"),
    "remote_read_only": Definition(
        "off", units.parse_switch, "use the remote, but publish nothing"
    ),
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
    saved = _read(file)
    for name in saved:
        check_name(name, f" in {file}")
    choices = {}
    for name, definition in DEFINITIONS.items():
        variable = f"ENCORE_{name.upper()}"
        candidates = (
            (flags.get(name), f"--{name.replace('_', '-')}", Path.cwd()),
            (environ.get(variable), variable, Path.cwd()),
            (saved.get(name), str(file), home),
            (definition.default, "default", home),
        )
        text, origin, base = next((_bare(t), o, b) for t, o, b in candidates if t and _bare(t))
        value = _parse(name, text, f" (from {origin})")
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
    """Write one setting to the file, or remove it. Other lines, comments too, stay as they are."""
    file = home / FILE_NAME
    lines = _lines(file)
    kept = [line for line in lines if normal_name(line.replace(":", "=").partition("=")[0]) != name]
    if text is not None or kept == lines:
        check_name(name)
    if text is not None:
        value = _parse(name, _bare(text), "")
        kept.append(f"{name} = {os.path.abspath(value) if isinstance(value, Path) else text}")
    home.mkdir(0o700, parents=True, exist_ok=True)
    staged = file.with_name(f"{FILE_NAME}.{uuid.uuid4().hex}")
    staged.write_text("".join(f"{line}\n" for line in kept), encoding="utf-8")
    staged.replace(file)


def _bare(text: str) -> str:
    """Without the quotes that Windows' "Copy as path" and `set NAME="value"` leave on."""
    return text.strip().strip("\"'")


def normal_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def check_name(name: str, where: str = "") -> None:
    if name not in DEFINITIONS:
        close = difflib.get_close_matches(name, DEFINITIONS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(DEFINITIONS)}."
        raise SettingError(f"There is no setting called {name}{where}; {hint}")


def _parse(name: str, text: str, where: str) -> Any:
    try:
        if len(text.splitlines()) != 1:
            raise ValueError("it must be one line of text")
        return DEFINITIONS[name].parse(text)
    except ValueError as error:
        shown = "that" if name == "remote" else repr(text)  # it may hold a password
        raise SettingError(f"{name} cannot be {shown}{where}: {error}.") from None


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8-sig").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except UnicodeDecodeError:
        raise SettingError(f"{file} must be saved as UTF-8.") from None
    except OSError as error:
        raise SettingError(f"{file} cannot be read: {error.strerror}.") from None


def _read(file: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = normal_name  # type: ignore[method-assign, assignment]
    lines = [line.strip() for line in _lines(file) if not line.lstrip().startswith("[")]
    try:
        parser.read_file([f"[{_SECTION}]", *lines])
    except configparser.DuplicateOptionError as error:
        raise SettingError(f"{error.option} is set twice in {file}.") from None
    except configparser.ParsingError as error:
        line = error.errors[0][1]
        raise SettingError(f"The line {line} in {file} is not of the form name = value.") from None
    return dict(parser[_SECTION])
