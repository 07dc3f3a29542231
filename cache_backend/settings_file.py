"""The lines of settings.ini: `name = value`, with or without a comment after the value."""

import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from .reasons import Reason
from .units import QUOTES, unquoted

FILE_NAME = "settings.ini"
_ASSIGNMENT = re.compile(r"([^=:\uff1d\uff1a]+)[=:\uff1d\uff1a]\s*(.*)")
_COMMENT = r"\s*(?:#|;|//).*"
_QUOTED = re.compile(rf"([{QUOTES}].*?[{QUOTES}])({_COMMENT})?")
# These values may hold the marks themselves, so their comment has to follow a space.
_FREE_TEXT = ("cache_dir", "remote", "always_run")
_SPACED_COMMENT = re.compile(r"(?:^|\s+)[#;].*|\s+//.*|;$")


class SettingError(ValueError):
    """A setting that makes no sense. The message names it, and where it came from."""

    def __init__(self, code: str, /, **parameters: object) -> None:
        self.reason = Reason(f"setting.{code}", **parameters)
        super().__init__(str(self.reason))


@dataclass(frozen=True)
class _Line:
    name: str
    value: str
    comment: str


def normal_name(text: str) -> str:
    return re.sub(r"[\s-]+", "_", unquoted(text).lower().lstrip("-"))


def read(file: Path) -> dict[str, str]:
    """Each name in the file, and its value as it was typed."""
    if not file.exists() and (misnamed := file.with_name(f"{FILE_NAME}.txt")).exists():
        raise SettingError("misnamed_file", file=str(misnamed))
    values: dict[str, str] = {}
    for number, text in enumerate(_lines(file), 1):
        if not text.strip() or re.match(rf"{_COMMENT}|\s*\[", text):
            continue
        if (line := _parse(text, file.parent)) is None:
            raise SettingError("bad_line", line=number, file=str(file))
        if line.name in values:
            raise SettingError("twice", name=line.name, file=str(file))
        if line.name == "cache_dir" and _may_be_part_of_the_folder(line):
            raise SettingError("comment_or_folder", text=line.comment.strip(), file=str(file))
        values[line.name] = line.value
    return values


def names(file: Path) -> set[str]:
    """The names in the file, even if `read` would refuse it."""
    return {line.name for text in _lines(file) if (line := _parse(text, file.parent))}


def write(file: Path, name: str, value: str | None) -> None:
    """Set one name, or remove it. Every other line stays as it is, and so does its own comment."""
    if value is not None and name in _FREE_TEXT and _SPACED_COMMENT.search(value):
        value = f'"{value}"'
    lines = []
    for text in _lines(file):
        line = _parse(text, file.parent)
        if line is None or line.name != name:
            lines.append(text)
        elif value is not None:
            comment = line.comment.strip()
            is_kept = comment and not _may_be_part_of_the_folder(line)
            lines.append(f"{name} = {value}  {comment}" if is_kept else f"{name} = {value}")
            value = None
    if value is not None:
        lines.append(f"{name} = {value}")
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    staged = file.with_name(f"{FILE_NAME}.{uuid.uuid4().hex}")
    staged.write_text("".join(f"{text}\n" for text in lines), encoding="utf-8")
    staged.replace(file)


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8-sig").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except UnicodeDecodeError:
        raise SettingError("not_utf8", file=str(file)) from None
    except OSError as error:
        raise SettingError("unreadable_file", file=str(file), problem=error.strerror) from None


def _parse(text: str, home: Path) -> _Line | None:
    if (assignment := _ASSIGNMENT.fullmatch(text.strip())) is None:
        return None
    name, rest = normal_name(assignment[1]), assignment[2]
    if quoted := _QUOTED.fullmatch(rest):
        return _Line(name, quoted[1], quoted[2] or "")
    comment = _SPACED_COMMENT.search(rest) if name in _FREE_TEXT else re.search(_COMMENT, rest)
    if comment is None or (name == "cache_dir" and _is_folder(rest, home)):
        return _Line(name, rest, "")
    return _Line(name, rest[: comment.start()], comment[0])


def _is_folder(text: str, home: Path) -> bool:
    """A path that exists with its comment mark in it is taken whole, so its store is not lost."""
    return os.path.isdir(home / os.path.expanduser(os.path.expandvars(text)))


def _may_be_part_of_the_folder(line: _Line) -> bool:
    """As in `D:\\Cache #2`. A comment that begins with "# " is not in doubt."""
    is_bare = line.name == "cache_dir" and line.value[:1] not in QUOTES
    return is_bare and re.match(r"\s*[#;][^\s#]", line.comment) is not None
