"""The state of Encore in one running host. The entry point makes it, and passes it to the rest."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

import folder_paths
from server import PromptServer

from ..cache_backend import settings
from ..cache_backend.entries import StoreError
from ..cache_backend.reasons import Reason
from ..cache_backend.runs import Runs
from ..cache_backend.store import Store
from ..upscaler.cached.outcome import printable
from . import internals
from .patches.patch import Patch
from .report.record import Record

_log = logging.getLogger("encore")


def log(line: str, level: int = logging.INFO) -> None:
    _log.log(level, "Encore: %s", printable(line, getattr(sys.stderr, "encoding", None)))


class Runtime:
    def __init__(self) -> None:
        self.home = Path(folder_paths.get_system_user_directory("cache")) / "encore"
        self.obstacle: Reason | None = None  # why the results of workflow nodes are not kept
        self.store = self._open_store()
        self.runs = Runs(self.store)
        # Other parts add themselves to these lists, to be told when the thing happens.
        self.on_clear: list[Callable[[], None]] = [self.runs.forget]
        self.on_memory_shortage: list[Callable[[], None]] = []
        self.patches: list[Patch] = []
        self._record: Record | None = None

    def require_store(self) -> Store:
        if self.store is None:
            raise StoreError(str(self.obstacle))
        return self.store

    def record_of(self, prompt_id: str) -> Record:
        """The record of a running prompt. The first call for each prompt starts a new one."""
        if self._record is None or self._record.id != prompt_id:
            self._record = Record(prompt_id, self)
            if self.store is not None:
                self.store.enter_prompt(prompt_id)
        return self._record

    def stop_persisting(self, reason: Reason) -> None:
        if self.obstacle is None:
            self.obstacle = reason
            log(f"workflow results are not kept, because {reason}. Upscales still are.")

    def announce_change(self) -> None:
        """An open panel answers by fetching what it shows. A closed one does nothing."""
        PromptServer.instance.send_sync("encore.changed", {})

    def _open_store(self) -> Store | None:
        """None if the settings make no sense: a guess at a limit could evict what a user keeps."""
        try:
            store = Store(settings.load(self.home), internals.cache_policy())
        except settings.SettingError as error:
            self.obstacle = Reason("off.bad_setting", problem=str(error))
            log(f"nothing is cached. {self.obstacle}.", logging.ERROR)
            return None
        store.start()
        if store.remote is not None:
            store.remote.on_change = self.announce_change
        return store
