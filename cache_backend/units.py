"""Sizes, durations and switches, as people type and read them."""

import configparser
import math
import re

import humanfriendly

# The library goes by a unit's first letter, and would take "5 meters" for megabytes.
_SIZE_UNIT = re.compile(r"\d\s*([kmgtp]i?|kilo|mega|giga|tera)?(b|bytes?)?$", re.IGNORECASE)
_UNLIMITED = ("unlimited", "never", "none")
# A bare "20" may mean gigabytes and a bare "7" days; nobody means a size this large in those.
_SMALLEST_BARE_SIZE = 100_000


def parse_size(text: str) -> float:
    try:
        size = humanfriendly.parse_size(text if _SIZE_UNIT.search(text) else "")
    except (humanfriendly.InvalidSize, OverflowError):
        raise ValueError("it must be a size, such as 20GB or 512 MiB") from None
    if not text[-1].isalpha() and 0 < float(text) < _SMALLEST_BARE_SIZE:
        raise ValueError(f"it needs a unit, such as {text}GB")
    return int(size)


def parse_duration(text: str) -> float:
    try:
        seconds = humanfriendly.parse_timespan(text)
    except humanfriendly.InvalidTimespan:
        raise ValueError("it must be a duration, such as 7d or 12 hours") from None
    if seconds and not text[-1].isalpha():
        raise ValueError(f"it needs a unit, such as {text}d")
    return float(seconds)


def parse_count(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        raise ValueError("it must be a whole number, such as 5000") from None


def parse_share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise ValueError("it must be a share from 0 to 1, such as 0.05 or 5%")
    return share


def parse_switch(text: str) -> bool:
    if text.lower() not in configparser.ConfigParser.BOOLEAN_STATES:
        raise ValueError("it must be on or off")
    return configparser.ConfigParser.BOOLEAN_STATES[text.lower()]


def parse_names(text: str) -> tuple[str, ...]:
    names = () if text.lower() == "none" else (name.strip(" \"'") for name in text.split(","))
    return tuple(filter(None, names))


def is_unlimited(text: str) -> bool:
    return text.lower() in _UNLIMITED


def format_size(size: float) -> str:
    return "unlimited" if size == math.inf else str(humanfriendly.format_size(size))


def format_seconds(seconds: float) -> str:
    if abs(seconds) < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
