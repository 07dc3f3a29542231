"""What a user can change from the page. Each raises ValueError, with a sentence, if it cannot."""

import dataclasses
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from server import PromptServer

from ...cache_backend import settings
from ...cache_backend.local import maintenance
from ...cache_backend.local.database import FAILURES
from ..runtime import Runtime
from .overview import unusable

_JOBS: dict[str, Callable[..., Any]] = {
    "prune": maintenance.prune,
    "verify": maintenance.verify,
    "clear": maintenance.clear,
    "fit": partial(maintenance.prune, stale=False),  # after a limit was made stricter
}
# Whoever can reach the server must not be able to point the store at a folder or a bucket.
_NOT_OVER_HTTP = ("cache_dir", "remote", "remote_read_only")
_PROGRESS_SECONDS = 0.2


class Actions:
    def __init__(self, runtime: Runtime) -> None:
        self.job: dict[str, Any] | None = None  # the one that is running, or the last
        self._runtime = runtime
        self._changing_settings = threading.Lock()
        self._one_job = threading.Lock()

    def visible_settings(self) -> dict[str, dict[str, Any]]:
        choices = settings.choose(self._runtime.home).items()
        return {name: _described(name, one) for name, one in choices if name not in _NOT_OVER_HTTP}

    def change_setting(self, name: str, text: str | None) -> None:
        store = self._runtime.require_store()
        if name in _NOT_OVER_HTTP:
            raise ValueError(
                f"{name} cannot be set over HTTP; use the command or the settings file."
            )
        settings.check_name(name)
        with self._changing_settings:
            if variable := _variable(settings.choose(self._runtime.home)[name]):
                raise ValueError(f"{name} is set by the environment variable {variable}.")
            settings.save(self._runtime.home, name, text)
            value = settings.choose(self._runtime.home)[name].value
            before = store.settings
            store.configure(dataclasses.replace(before, **{name: value}))
        if _is_stricter(store.settings, before) and not before.read_only:
            self.start_job("fit")  # if another job is running, idle clean-up applies the limit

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
                result = _JOBS[name](store.disk, progress=progress)
                if name == "clear":
                    for listener in self._runtime.on_clear:
                        listener()
                ending = {"state": "done", "result": dataclasses.asdict(result)}
            except FAILURES as error:
                ending = {"state": "failed", "error": str(error)}
                ending["reason"] = unusable(error).to_json()
            finally:
                self._one_job.release()
            report(**ending)
            self._runtime.announce_change()

        if not self._one_job.acquire(blocking=False):
            return False
        report(state="running", share=0)
        threading.Thread(target=run, name=f"encore-{name}", daemon=True).start()
        return True


def _described(name: str, choice: settings.Choice) -> dict[str, Any]:
    """With `value` for a switch, a choice or a list, which the dialog does not show as typed."""
    definition = settings.DEFINITIONS[name]
    return {
        "text": choice.text,
        "origin": choice.origin,
        "value": choice.value if isinstance(choice.value, bool | str | tuple) else None,
        "default": definition.default,
        "choices": definition.choices,
        "variable": _variable(choice),
    }


def _variable(choice: settings.Choice) -> str | None:
    return choice.origin if choice.origin.startswith("ENCORE_") else None


def _is_stricter(new: settings.Settings, old: settings.Settings) -> bool:
    is_lower = new.max_size < old.max_size or new.max_entries < old.max_entries or new.ttl < old.ttl
    return is_lower or new.min_free > old.min_free
