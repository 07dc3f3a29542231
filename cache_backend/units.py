"""Sizes, durations and switches, as people type and read them.

A limit that is read too low empties the store, so whatever has two readings is refused.
"""

import configparser
import math
import re
import unicodedata

import humanfriendly

from .reasons import Reason

QUOTES = "\"'\u201c\u201d\u2018\u2019"
_DAY = 86400
_SECONDS = {
    word: seconds
    for words, seconds in {
        "ms millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": _DAY,
        "w wk wks week weeks": 7 * _DAY,
        "mo mos mon mth mths month months": 30 * _DAY,
        "y yr yrs year years": 365 * _DAY,
    }.items()
    for word in words.split()
}
_NUMBER = r"[0-9]{1,3}(?:[,. _'][0-9]{3})+|[0-9]*[.,]?[0-9]+"
_QUANTITY = re.compile(rf"({_NUMBER}) *([a-zA-Z]*)")
# The library goes by a unit's first letter, and would take "5 meters" for megabytes.
_SIZE_UNIT = re.compile(r"([kmgtp]i?|kilo|mega|giga|tera)?(b|bytes?)?", re.IGNORECASE)
_UNLIMITED = ("unlimited", "no limit", "never", "none", "forever", "inf", "infinite", "infinity")
# A bare number below this may well be meant as gigabytes or megabytes.
_SMALLEST_BARE_SIZE = 1_000_000
# "6m" may well be meant as months. "30m" and "90m" are not.
_MOST_MONTHS = 24


class Unreadable(ValueError):
    """Why a value is refused."""

    def __init__(self, code: str, **parameters: str) -> None:
        self.reason = Reason(f"value.{code}", **parameters)
        super().__init__(str(self.reason))


def parse_size(text: str) -> float:
    match = _QUANTITY.fullmatch(_plain(text))
    if match is None or not _SIZE_UNIT.fullmatch(match[2]):
        raise Unreadable("size")
    number = _number(match[1], match[2])
    if not match[2] and 0 < number < _SMALLEST_BARE_SIZE:
        raise Unreadable("no_unit", example=f"{match[1]}GB")
    size: float = number * humanfriendly.parse_size(f"1 {match[2]}")
    if math.isinf(size):
        raise Unreadable("size")
    return round(size)


def parse_duration(text: str) -> float:
    """In seconds. Several parts add up, as in "1 day 12 hours"."""
    text, seconds = _plain(text), 0.0
    parts = _QUANTITY.findall(text)
    if not parts or _QUANTITY.sub("", text).replace("and", "").strip(" ,"):
        raise Unreadable("duration")
    for at, (digits, unit) in enumerate(parts):
        number = _number(digits, unit)
        if not unit and number:
            raise Unreadable("no_unit", example=f"{digits} days")
        follows_hours = at > 0 and parts[at - 1][1].lower().startswith("h")
        if not follows_hours and (unit == "M" or (unit == "m" and 0 < number <= _MOST_MONTHS)):
            raise Unreadable("months_or_minutes", number=digits)
        if unit and unit.lower() not in _SECONDS:
            raise Unreadable("duration")
        seconds += number * _SECONDS.get(unit.lower(), 0)
    return seconds


def parse_count(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,18}|[1-9][0-9]{0,2}([,. _'][0-9]{3}){1,5}", text := _plain(text)):
        raise Unreadable("count")
    return int(re.sub(r"\D", "", text))


def parse_share(text: str) -> float:
    match = re.fullmatch(r"([0-9]*[.,]?[0-9]+) *(%?)", _plain(text))
    share = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else math.nan
    if not 0 <= share <= 1:
        raise Unreadable("share")
    return share


def parse_switch(text: str) -> bool:
    if (word := _plain(text).lower()) not in configparser.ConfigParser.BOOLEAN_STATES:
        raise Unreadable("switch")
    return configparser.ConfigParser.BOOLEAN_STATES[word]


def parse_choice(text: str, choices: tuple[str, ...]) -> str:
    if (word := _plain(text).lower()) not in choices:
        raise Unreadable("choice", choices=", ".join(choices))
    return word


def parse_names(text: str) -> tuple[str, ...]:
    """A name may hold spaces and brackets, so brackets are dropped only around quoted names."""
    if text.lower() in ("none", "[]"):
        return ()
    if re.fullmatch(r"""\[\s*["'].*\]""", text):
        text = text[1:-1]
    names = re.split("[,;\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}]", text)
    return tuple(dict.fromkeys(filter(None, map(unquoted, names))))


def is_unlimited(text: str) -> bool:
    return _plain(text).lower() in _UNLIMITED


def unquoted(text: str) -> str:
    """Without the quotes that Windows' "Copy as path" and `set NAME="value"` leave on."""
    return text.strip().strip(QUOTES).strip()


def _plain(text: str) -> str:
    """With the full-width digits and the special spaces of other keyboards made ordinary."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _number(digits: str, unit: str) -> float:
    """A comma or a point may mark either decimals or thousands, depending on the country."""
    if unit and re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", digits):
        decimals = digits.replace(",", ".").rstrip("0").rstrip(".")
        decimals += "0" if len(decimals) == len(digits) else ""
        thousands = re.sub(r"\D", "", digits)
        raise Unreadable(
            "thousands_or_decimals", thousands=f"{thousands} {unit}", decimals=f"{decimals} {unit}"
        )
    if re.fullmatch(r"[0-9]*[.,]?[0-9]+", digits):
        return float(digits.replace(",", "."))
    return float(re.sub(r"\D", "", digits))


def format_size(size: float) -> str:
    return "unlimited" if size == math.inf else str(humanfriendly.format_size(size))


def format_seconds(seconds: float) -> str:
    if abs(seconds) < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
