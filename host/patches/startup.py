"""Python's audit hook, added before the first pack is imported.

It replaces nothing. It tells of opened files, listed folders, sockets and subprocesses. If the
host did not run `prestartup_script.py`, what packs read at start-up is unknown, and the results of
workflow nodes are not kept.

This file is loaded on its own, before torch may be imported, so it imports nothing of Encore.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

EVENTS = frozenset(
    (
        *("open", "os.listdir", "os.scandir", "sqlite3.connect", "import"),
        *("os.remove", "os.rename", "os.truncate", "os.link", "os.symlink"),
        *("socket.connect", "socket.sendto", "socket.getaddrinfo", "http.client.send"),
        *("subprocess.Popen", "os.system", "os.spawn", "os.posix_spawn", "os.fork"),
        "_winapi.CreateProcess",
    )
)
_READS = ("open", "os.listdir", "os.scandir")
_MOST_FRAMES = 30
_PLAIN = (bool, int, float, str, type(None))


class Startup:
    def __init__(self) -> None:
        # Each read is an event, its arguments, and the source files of its callers.
        self.reads: list[tuple[str, tuple[Any, ...], list[str]]] = []
        self.constants: dict[tuple[str, str], object] | None = None
        self.listener: Callable[[str, tuple[Any, ...]], None] = self._note

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in EVENTS:
                with contextlib.suppress(Exception):  # an error here would abort the caller
                    self.listener(event, arguments)

        sys.addaudithook(hook)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READS or not isinstance(arguments[0], str | os.PathLike):
            return
        frame: Any = sys._getframe(2)
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        if frame.f_code.co_name == "init_external_custom_nodes" and self.constants is None:
            self.constants = host_constants()
            self.reads.clear()  # they were the host's own
        callers: list[str] = []
        while frame is not None and len(callers) < _MOST_FRAMES:
            callers.append(frame.f_code.co_filename)
            frame = frame.f_back
        self.reads.append((event, (os.path.abspath(arguments[0]), *arguments[1:]), callers))


def host_constants() -> dict[tuple[str, str], object]:
    """The plain values in the host's modules. Some packs change one as they are imported."""
    modules = [(name, m) for name, m in list(sys.modules.items()) if name.startswith("comfy.")]
    return {
        (module_name, name): value
        for module_name, module in modules
        for name, value in list(vars(module).items())
        if type(value) in _PLAIN
    }
