"""The files that each pack read outside its nodes, such as wildcards that it loads at start-up."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...cache_backend.keys import digest_file, digest_json
from .memos import Memos
from .owners import Pack
from .reads import Read, listing
from .tracer import WRITING, Tracer, is_servers_thread

_MOST_HASHED_BYTES = 32_000_000


class PackFiles:
    """Each file counts with the content that it had when the pack read it."""

    def __init__(self, tracer: Tracer, memos: Memos, unlisted: Iterable[str]) -> None:
        """Listings in the `unlisted` folders only fill a pack's menus, and do not count."""
        self._tracer = tracer
        self._memos = memos
        self._unlisted = tuple(os.path.abspath(folder) for folder in unlisted)
        self._lock = threading.Lock()
        self._digests: defaultdict[Pack, dict[str, str]] = defaultdict(dict)

    def hear(
        self, event: str, arguments: Sequence[Any], stack: list[str], *, at_start: bool = False
    ) -> None:
        """After start-up, a pack's own threads count, and any read that renews an earlier one.

        What it reads on the host's threads depends on the prompts so far, and so can be in no key.
        Its own data files, which a node may load as it is made, go to its nodes as memos instead.
        """
        if not isinstance(arguments[0], str | os.PathLike):
            return
        caller, path = self._tracer.caller(stack), os.path.abspath(arguments[0])
        if caller is None or not isinstance(pack := caller.author, Pack):
            return
        if not self._tracer.is_data(path):
            return
        is_read = event == "open" and not arguments[2] & WRITING
        if not at_start and path not in self._digests[pack] and self._tracer.is_hosts_thread(stack):
            if is_read and not is_servers_thread() and path.startswith(str(pack.path)):
                self._memos.of_packs[pack][Read("path", path)] = Read("path", path).ask({})
            return
        if is_read:
            self._note(pack, path, _content(path))
        elif event != "open" and (path.startswith(str(pack.path)) or not self._is_menu(path)):
            self._note(pack, path, digest_json(listing(path)))

    def digest(self, pack: Pack) -> str | None:
        """By the files' names and not their folders, so that it is the same on another worker."""
        with self._lock:
            files = [(os.path.basename(path), it) for path, it in self._digests[pack].items()]
        return digest_json(sorted(files)) if files else None

    def _is_menu(self, path: str) -> bool:
        return any(path == root or path.startswith(root + os.sep) for root in self._unlisted)

    def _note(self, pack: Pack, path: str, content: str) -> None:
        with self._lock:
            self._digests[pack][path] = content


def _content(path: str) -> str:
    if os.path.isfile(path) and os.path.getsize(path) <= _MOST_HASHED_BYTES:
        return digest_file(path)
    return Read("status", path).ask({}).facts
