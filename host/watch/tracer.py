"""Turning the events of a running node into what it read, and why it cannot be keyed."""

import contextlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .generators import Draws
from .objects import Snapshot
from .owners import Home, Owner, Owners, Pack
from .reads import Answers, Read

_MOST_READS = 20_000
WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "\\\\.\\")
_NETWORK = ("socket.", "http.")
_CHANGING = {"os.remove": 0, "os.truncate": 0, "os.rename": 1, "os.link": 1, "os.symlink": 1}
# What these do is no input of a node: they import, report, or compile kernels into a cache.
_BYSTANDERS = (
    *("<frozen importlib", "/importlib/", "/logging/", "/linecache.py", "/warnings.py"),
    *("/triton/", "/torch/_inductor/", "/torch/_dynamo/", "/ctypes/util.py", "/platform.py"),
    *("/tqdm/", "/psutil/"),
)
_OWN_PLUMBING = ("/host/patches/", "/host/watch/")
_SERVER_THREADS = ("MainThread", "asyncio_", "encore")


@dataclass
class Observation:
    """What was seen while one node ran."""

    packs: frozenset[Pack]  # whose code may run in it
    queued: Mapping[str, Any]
    draws: Draws
    snapshot: Snapshot | None = None
    reads: Answers = field(default_factory=dict)
    resolved: set[str] = field(default_factory=set)  # paths that a portable read stands for
    opened: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    places: dict[tuple[Any, ...], None] = field(default_factory=dict)  # of the workflow
    hazards: dict[str, None] = field(default_factory=dict)  # reason codes, in the order seen
    # Generators that entropy has seeded, each with the state that it gave them.
    fresh_dice: dict[random.Random, object] = field(default_factory=dict)
    deleted: bool = False
    edited_workflow: bool = False
    read_clock: bool = False
    imported: bool = False
    thread: threading.Thread = field(default_factory=threading.current_thread)
    older_threads: list[threading.Thread] = field(default_factory=threading.enumerate)

    def read(self, read: Read) -> None:
        if len(self.reads) >= _MOST_READS:
            self.hazards["too_many_files"] = None
        elif read not in self.reads:
            answer = self.reads[read] = read.ask(self.queued)
            self.resolved.update(os.path.abspath(state.path) for state in answer.files)

    @property
    def wrote(self) -> bool:
        """A temporary file that is gone again does not count."""
        return self.deleted or any(map(os.path.lexists, self.written))


class _Caller(NamedTuple):
    nearest: Owner  # the first that is not Python's own library
    files: list[str]  # the sources on the way from the event to the code of the host or a pack
    author: Owner  # that host or pack


class Tracer:
    """The patches call these methods, from any thread. `current` is set while a node runs."""

    def __init__(self, owners: Owners) -> None:
        self.current: Observation | None = None
        self.on_idle_read: Callable[[str, tuple[Any, ...], list[str]], None] = lambda *_: None
        self._owners = owners
        self._local = threading.local()

    def is_listening(self) -> bool:
        return self.current is not None and not getattr(self._local, "is_deaf", False)

    @contextlib.contextmanager
    def deaf(self) -> Iterator[None]:
        """For Encore's own questions, and for the inside of a resolver that was already noted."""
        was, self._local.is_deaf = getattr(self._local, "is_deaf", False), True
        try:
            yield
        finally:
            self._local.is_deaf = was

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Takes the events of Python's audit hook."""
        if getattr(self._local, "is_deaf", False):
            return
        if event == "import":
            if seen := self.current:
                seen.imported = True
        elif (seen := self._observation()) is None:
            if event in ("open", "os.listdir", "os.scandir"):
                with self.deaf():
                    self.on_idle_read(event, arguments, list(_stack()))
        elif event == "open":
            is_write = arguments[2] & WRITING
            self.write(arguments[0]) if is_write else self.file("path", arguments[0])
            if arguments[2] & os.O_RDWR and not arguments[2] & (os.O_TRUNC | os.O_EXCL):
                self.hazard("writes_files")  # what it reads there is what it wrote earlier
        elif event in ("os.listdir", "os.scandir"):
            self.file("folder", arguments[0] or ".")
        elif event in _CHANGING:
            self.write(arguments[_CHANGING[event]], deletes=event == "os.remove")
        elif event == "sqlite3.connect":
            if arguments[0] != ":memory:":
                self.hazard("database")
        else:
            self.hazard("network" if event.startswith(_NETWORK) else "subprocess")

    def resolve(self, read: Read) -> None:
        if (seen := self._observation()) and self.caller(_stack()):
            self._read(seen, read)

    def file(self, kind: str, given: object) -> None:
        if not (seen := self._observation()) or not (path := self._path(given)):
            return
        if kind == "status" and self._owners.is_above_code(path):
            return  # `realpath(__file__)` looks at each such folder, and none can be missing
        if kind == "path":
            seen.opened.add(path)
        if path not in seen.resolved and path not in seen.written:
            if kind == "path":
                seen.reads.pop(Read("status", path), None)
            self._read(seen, Read(kind, path))

    def write(self, given: object, *, deletes: bool = False) -> None:
        if (seen := self._observation()) and (path := self._path(given)):
            seen.deleted |= deletes and path not in seen.written
            seen.written.add(path)

    def variable(self, name: object) -> None:
        """Only direct reads count. Libraries read many variables that just steer their logging."""
        seen, caller = self._observation(), self.caller(_stack())
        if seen and caller and caller.nearest == caller.author and isinstance(name, str):
            self._read(seen, Read("variable", name))

    def place(self, queued: Mapping[str, Any], place: tuple[Any, ...] | None) -> None:
        """A node has looked at a place in the workflow. With None, it has changed the workflow."""
        if (seen := self.current) is None or not self.is_listening():
            return
        if queued is not seen.queued:  # a value from an earlier prompt still holds that workflow
            seen.hazards["reads_workflow"] = None
        elif place is None:
            seen.edited_workflow = True
        else:
            seen.places[place] = None

    def hazard(self, code: str, *, is_certain: bool = False) -> None:
        """Unless it `is_certain`, it does not count when it is Encore's doing or a bystander's."""
        if (seen := self._observation()) and (is_certain or self.caller(_stack())):
            seen.hazards[code] = None

    def seeded(self, dice: random.Random, *, by_entropy: bool) -> None:
        """`random.Random()` starts from entropy, which does not count if a seed follows."""
        if (seen := self._observation()) and self.caller(_stack()):
            if by_entropy and dice in seen.fresh_dice:
                seen.hazards["unseeded"] = None
            elif by_entropy:
                seen.fresh_dice[dice] = dice.getstate()
            elif dice in seen.fresh_dice and seen.fresh_dice[dice] == dice.getstate():
                del seen.fresh_dice[dice]

    def entropy(self) -> None:
        """The host draws identifiers for its patches, and Python names for temporary files."""
        if caller := self.caller(_stack()):
            is_name = any(file.endswith("/tempfile.py") for file in caller.files) or (
                any(file.endswith("/uuid.py") for file in caller.files)
                and not isinstance(caller.nearest, Pack)
            )
            if not is_name:
                self.hazard("unseeded")

    def clock(self, frame: Any) -> None:
        seen = self.current
        # Not any pack: ComfyUI Manager reads the clock for each line that a node prints.
        if seen and self._owners.of_file(frame.f_code.co_filename) in seen.packs:
            seen.read_clock |= self._observation() is not None

    def draws(self) -> Draws | None:
        """None for torch's compiler, which saves the generators and puts them back as they were."""
        seen = self._observation()
        return seen.draws if seen and self.caller(_stack()) else None

    def _read(self, seen: Observation, read: Read) -> None:
        with self.deaf():
            seen.read(read)

    def _observation(self) -> Observation | None:
        """The running node's, if this thread works for it."""
        seen, thread = self.current, threading.current_thread()
        if seen is None or thread is seen.thread:
            return seen
        if is_servers_thread():
            return None
        if thread not in seen.older_threads:
            return seen
        return seen if any(self._owners.of_file(f) in seen.packs for f in _stack()) else None

    def _path(self, given: object) -> str | None:
        """None for a file that is covered by the versions in the key, or is nobody's input."""
        if not isinstance(given, str | bytes | os.PathLike) or self.caller(_stack()) is None:
            return None
        path = os.path.abspath(os.fsdecode(given))
        return path if self.is_data(path) else None

    def is_hosts_thread(self, stack: Iterable[str]) -> bool:
        return is_servers_thread() or Home.HOST in map(self._owners.of_file, stack)

    def is_data(self, path: str) -> bool:
        is_code = self._owners.of_path(path) in (Home.PYTHON, Home.LIBRARY, Home.HOST)
        return not (is_code or path.startswith(_SYSTEM_FOLDERS) or "\0" in path)

    def caller(self, stack: Iterable[str]) -> _Caller | None:
        """None if the event is Encore's own doing, or a bystander's."""
        files, nearest = list[str](), None
        for file in stack:
            # Windows' embedded Python names its own files with no folder: "uuid.py".
            owner, file = self._owners.of_file(file), "/" + file.replace("\\", "/")
            if owner is Home.ENCORE:
                if not any(folder in file for folder in _OWN_PLUMBING):
                    return None
                continue
            nearest = nearest or (None if owner is Home.PYTHON else owner)
            if owner is Home.HOST or isinstance(owner, Pack):
                return _Caller(nearest or owner, files, owner)
            if any(name in file for name in _BYSTANDERS):
                return None
            files.append(file)
        return _Caller(nearest or Home.PYTHON, files, Home.ELSEWHERE)


def is_servers_thread() -> bool:
    return threading.current_thread().name.startswith(_SERVER_THREADS)


def _stack() -> Iterator[str]:
    frame: Any = sys._getframe(2)
    while frame is not None:
        yield frame.f_code.co_filename
        frame = frame.f_back
