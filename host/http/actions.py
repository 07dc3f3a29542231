"""What a user can change from the page. Each raises ValueError, with a sentence, if it cannot."""

import dataclasses
import threading
import time
from typing import Any

from server import PromptServer

from ...cache_backend import settings
from ...cache_backend.local import maintenance
from ...cache_backend.local.database import FAILURES
from ..runtime import Runtime

JOBS = {"prune": maintenance.prune, "verify": maintenance.verify, "clear": maintenance.clear}
# Whoever can reach the server must not be able to point the store at a folder or a bucket.
_NOT_OVER_HTTP = ("cache_dir", "remote", "remote_read_only")
_PROGRESS_SECONDS = 0.2


class Actions:
    def __init__(self, runtime: Runtime) -> None:
        self.job: dict[str, Any] | None = None  # the one that is running, or the last
        self._runtime = runtime
        self._changing_settings = threading.Lock()
        self._one_job = threading.Lock()

    def visible_settings(self) -> dict[str, dict[str, str]]:
        choices = settings.choose(self._runtime.home).items()
        shown = ((name, choice) for name, choice in choices if name not in _NOT_OVER_HTTP)
        return {name: {"text": choice.text, "origin": choice.origin} for name, choice in shown}

    def change_setting(self, name: str, text: str | None) -> None:
        store = self._runtime.require_store()
        if name in _NOT_OVER_HTTP:
            raise ValueError(
                f"{name} cannot be set over HTTP; use the command or the settings file."
            )
        settings.check_name(name)
        with self._changing_settings:
            origin = settings.choose(self._runtime.home)[name].origin
            if origin.startswith("ENCORE_"):
                raise ValueError(f"{name} is set by the environment variable {origin}.")
            settings.save(self._runtime.home, name, text)
            value = settings.choose(self._runtime.home)[name].value
            store.configure(dataclasses.replace(store.settings, **{name: value}))

    def start_job(self, name: str) -> bool:
        """False if another is still running."""
        store, last_report = self._runtime.require_store(), 0.0

        def report(**news: object) -> None:
            self.job = {"name": name, **news}
            PromptServer.instance.send_sync("encore.job", self.job)

        def progress(done: int, total: int) -> None:
            nonlocal last_report
            if time.monotonic() - last_report > _PROGRESS_SECONDS:
                last_report = time.monotonic()
                report(state="running", share=done / max(total, 1))

        def run() -> None:
            try:
                store.flush()
                result = JOBS[name](store.disk, progress=progress)  # type: ignore[operator]
                if name == "clear":
                    for listener in self._runtime.on_clear:
                        listener()
                ending = {"state": "done", "result": dataclasses.asdict(result)}
            except FAILURES as error:
                ending = {"state": "failed", "error": str(error)}
            finally:
                self._one_job.release()
            report(**ending)
            self._runtime.announce_change()

        if not self._one_job.acquire(blocking=False):
            return False
        report(state="running", share=0)
        threading.Thread(target=run, name=f"encore-{name}", daemon=True).start()
        return True
