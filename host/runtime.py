"""What there is one of in a running host: the store, its runs, and the provider."""

import logging
import sys
from functools import cache
from pathlib import Path
from typing import Any

import folder_paths
from server import PromptServer

from ..cache_backend import settings
from ..cache_backend.runs import Runs
from ..cache_backend.store import Store
from ..upscaler.cached.outcome import printable
from . import internals

_log = logging.getLogger("encore")

provider: Any = None
obstacle: str | None = None  # why results of the executor are not being kept


def log(line: str, level: int = logging.INFO) -> None:
    _log.log(level, "Encore: %s", printable(line, getattr(sys.stderr, "encoding", None)))


def announce_change() -> None:
    """An open panel answers by fetching what it shows. A closed one does nothing."""
    PromptServer.instance.send_sync("encore.changed", {})


def home() -> Path:
    return Path(folder_paths.get_system_user_directory("cache")) / "encore"


@cache
def store() -> Store | None:
    """None if the settings make no sense: a guess at a limit could evict what the user keeps."""
    global obstacle
    try:
        opened = Store(settings.load(home()), internals.cache_policy())
    except settings.SettingError as error:
        obstacle = f"{error} Fix it and restart ComfyUI"
        log(f"nothing is cached. {obstacle}.", logging.ERROR)
        return None
    opened.start()
    if opened.remote is not None:
        opened.remote.on_change = announce_change
    return opened


@cache
def runs() -> Runs:
    return Runs(store())
