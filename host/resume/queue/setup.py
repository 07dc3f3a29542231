"""Starting the journal with the host, and resuming unasked where the settings say so."""

import asyncio
import atexit
import logging
import socket
import time
from typing import Any

from aiohttp import web
from comfy.cli_args import args
from server import PromptServer

from ....cache_backend import journal
from ....cache_backend.keys import digest_json
from ...http.routes import add_routes
from ...patches import queue
from ...runtime import Runtime, log
from .recorder import Recorder, current_user
from .routes import QueueRoutes
from .unfinished import Unfinished
from .writer import JournalWriter

_DISK_SECONDS = 10
_LISTEN_SECONDS = 30  # in case a later host no longer records its address


class QueueResuming:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        host = digest_json([socket.gethostname(), args.listen, args.port])
        files = journal.Journal(runtime.home, host)
        self._writer = JournalWriter(files)
        self._recorder = Recorder(files, self._writer, self._open_if_on)
        self._unfinished = Unfinished(files, self._recorder)
        self._is_open = False
        self._greeting: asyncio.Task[None] | None = None

    def switch_on(self) -> None:
        routes = QueueRoutes(self._unfinished, self._is_ready)
        add_routes(self._runtime, routes.reads, routes.changes)
        self._runtime.on_clear.append(self._clear)
        changes, starts = queue.patches(self._recorder.queue_changed, self._recorder.job_starts)
        self._runtime.patches += (changes, starts)
        if not changes.install():
            log("this ComfyUI's queue is unknown to Encore, and will not survive a crash.")
            return
        starts.install()
        app = PromptServer.instance.app
        if args.multi_user:
            app.middlewares.append(_note_user)
        app.on_startup.append(self._on_startup)
        atexit.register(self._recorder.process_exits)
        self._open_if_on()

    @property
    def _mode(self) -> str:
        """With settings that cannot be read it is off, since they may say so."""
        store = self._runtime.store
        return "off" if store is None or store.settings.read_only else store.settings.resume

    def _open_if_on(self) -> bool:
        if self._mode != "off" and not self._is_open:
            self._is_open = True
            self._writer.add(self._unfinished.load)
        return self._mode != "off"

    def _is_ready(self) -> bool:
        return self._open_if_on() and self._writer.wait(_DISK_SECONDS)

    def _clear(self) -> None:
        self._writer.wait(_DISK_SECONDS)
        journal.clear(self._runtime.home)

    async def _on_startup(self, _: object) -> None:
        self._greeting = asyncio.create_task(self._greet())

    async def _greet(self) -> None:
        """Wait until the server has its port. A second copy of this host never gets that far."""
        deadline = time.monotonic() + _LISTEN_SECONDS
        while not hasattr(PromptServer.instance, "address") and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await asyncio.to_thread(self._take_stock)

    def _take_stock(self) -> None:
        chosen = self._unfinished.select() if self._is_ready() else []
        if chosen and self._mode == "auto":
            resumed = self._unfinished.resume(chosen, {}, is_asked=False)
            log(f"resumed {len(resumed)} of {len(chosen)} unfinished jobs.")
            for left in chosen:
                if reason := left.problem or left.held:
                    log(f"job {left.job.id} was not resumed: {reason}.", logging.WARNING)
            self._runtime.announce_change()
        elif chosen:
            log(f"unfinished jobs: {len(chosen)}. Resume or discard them on the page.")


@web.middleware
async def _note_user(request: web.Request, handler: Any) -> Any:
    current_user.set(request.headers.get("comfy-user", "default"))
    return await handler(request)
