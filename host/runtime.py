"""The host's one store."""

import logging
import sys
from functools import cache
from pathlib import Path

import folder_paths

from ..cache_backend import settings
from ..cache_backend.store import Store
from ..upscaler.outcome import printable
from . import internals

_log = logging.getLogger("encore")


def log(line: str, level: int = logging.INFO) -> None:
    _log.log(level, "Encore: %s", printable(line, getattr(sys.stderr, "encoding", None)))


def home() -> Path:
    return Path(folder_paths.get_system_user_directory("cache")) / "encore"


@cache
def store() -> Store | None:
    """None if the settings make no sense: a guess at a limit could evict what the user keeps."""
    try:
        opened = Store(settings.load(home()), internals.cache_policy())
    except settings.SettingError as error:
        log(f"nothing is cached until this is fixed and ComfyUI restarted. {error}", logging.ERROR)
        return None
    opened.start()
    return opened
