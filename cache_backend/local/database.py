"""Connections to the index. An index that is ruined or deleted is replaced by an empty one."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..entries import LockedError, Phrase, StoreError
from . import schema

FAILURES = (OSError, sqlite3.Error, StoreError)
_RETRY_SECONDS = 0.02


class _Connection:
    """One connection, used by one thread at a time, and the file that it was opened on."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.db: sqlite3.Connection | None = None
        self.file: tuple[int, int] | None = None
        self.timeout: float | None = None

    def close(self) -> None:
        with self.lock:
            if self.db is not None:
                self.db.close()
            self.db = self.file = self.timeout = None


class Database:
    """Lookups, reports and writes each have a connection, so that none queues behind another."""

    def __init__(
        self,
        folder: Path,
        *,
        read_only: bool,
        lock_seconds: float,
        was_used: Callable[[], bool],
        on_rebuild: Callable[[], None],
    ) -> None:
        """`was_used` says whether the folder shows that an earlier index was there."""
        self.path = folder / "encore.sqlite"
        self.read_only = read_only
        # Once a lock has outlasted `lock_seconds`, it is only tried briefly until a write succeeds.
        self.is_locked = False
        self._is_asking = False
        self._lock_seconds = lock_seconds
        self._was_used = was_used
        self._on_rebuild = on_rebuild
        self._had_index = False
        self._lookups, self._reports, self._writes = _Connection(), _Connection(), _Connection()
        self._known: tuple[int, int] | None = None

    @contextlib.contextmanager
    def reading(self, *, report: bool = False) -> Iterator[sqlite3.Connection]:
        """Reading creates nothing: where there is no index yet, it sees an empty one."""
        connection = self._reports if report else self._lookups
        with self._healing(), connection.lock:
            yield self._connect(connection, create=False)

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction. It excludes every other writer, in this process and in others."""
        if self.read_only:
            raise StoreError(Phrase("store.read_only"))
        with self._healing(), self._writes.lock:
            db = self._connect(self._writes, create=True)
            self._is_asking = True
            try:
                with _transaction(db):
                    self.is_locked = self._is_asking = False
                    _refuse_newer(db)  # another process may have upgraded it since it was opened
                    yield db
            finally:
                self._is_asking = False

    def compact(self) -> None:
        """Give the index's free pages, and the names that were on them, back to the disk."""
        with self._healing(), self._writes.lock:
            db = self._connect(self._writes, create=True)
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def is_contended(self) -> bool:
        """Whether the last write is still waiting for the lock, or never got it."""
        return self.is_locked or self._is_asking

    def exists(self) -> bool:
        return self._identity() is not None

    def close(self) -> None:
        for connection in (self._lookups, self._reports, self._writes):
            connection.close()

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_dev, status.st_ino

    def _connect(self, connection: _Connection, *, create: bool) -> sqlite3.Connection:
        file = self._identity()
        if connection.db is None or connection.file != file:
            self._reopen(connection, file, create=create)
        assert connection.db is not None
        if connection.timeout != (timeout := self._timeout):
            connection.db.execute(f"PRAGMA busy_timeout = {int(timeout * 1000)}")
            connection.timeout = timeout
        return connection.db

    @property
    def _timeout(self) -> float:
        return _RETRY_SECONDS if self.is_locked else self._lock_seconds

    def _reopen(
        self, connection: _Connection, file: tuple[int, int] | None, *, create: bool
    ) -> None:
        connection.close()
        if file is None and create:
            self._create()
            file = self._identity()
        if file is None:
            connection.db = sqlite3.connect(":memory:", check_same_thread=False)
            schema.migrate(connection.db)
        else:
            self._known = file
            connection.db = self._open()
        connection.file = file

    def _open(self) -> sqlite3.Connection:
        # On a read-only disk SQLite cannot make its shared-memory file, and needs none.
        frozen = not os.access(self.path.parent, os.W_OK) and not os.path.exists(f"{self.path}-shm")
        db = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?immutable=1" if frozen else self.path,
            timeout=self._timeout,
            isolation_level=None,
            check_same_thread=False,
            uri=frozen,
        )
        # A flipped bit must reach the seal check, not fail while it is being decoded.
        db.text_factory = lambda text: text.decode(errors="replace")
        try:
            _refuse_newer(db)
            if schema.version_of(db) < len(schema.STEPS):
                if self.read_only:
                    raise StoreError(Phrase("store.needs_upgrade"))
                with self._file_lock():
                    # Asked first: the moment the new index is committed, others start to use it.
                    had_one = self._had_index or self._was_used()
                    if _upgrade(db) == 0 and had_one:
                        self._on_rebuild()
            self._had_index = True
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA secure_delete = FAST")
            db.execute("PRAGMA journal_size_limit = 16777216")
        except BaseException:
            db.close()
            raise
        return db

    def _file_lock(self) -> FileLock:
        return FileLock(self.path.with_name("encore.lock"), timeout=self._timeout)

    def _create(self) -> None:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self._file_lock():
            if self.exists():
                return
            self._delete()  # the log of a deleted index must not be replayed into the new one
            self.path.touch(0o600)

    @contextlib.contextmanager
    def _healing(self) -> Iterator[None]:
        try:
            yield
        except (Timeout, sqlite3.DatabaseError) as error:
            if isinstance(error, Timeout) or str(error) == "database is locked":
                self.is_locked = True
                raise LockedError from None
            if _is_ruin(error) and not self.read_only:
                self._remove(self._known)
            raise

    def _remove(self, ruined: tuple[int, int] | None) -> None:
        self.close()  # Windows deletes no file that is open
        with self._file_lock():
            if ruined is not None and self._identity() == ruined:  # else already replaced
                self._delete()
                self._had_index = True

    def _delete(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)


def _is_ruin(error: sqlite3.DatabaseError) -> bool:
    # Python raises the base class for SQLITE_CORRUPT and SQLITE_NOTADB, and for nothing else.
    return type(error) is sqlite3.DatabaseError or str(error).startswith(
        ("no such table", "no such column", "unsupported file format")
    )


@contextlib.contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def _refuse_newer(db: sqlite3.Connection) -> None:
    if (version := schema.version_of(db)) > len(schema.STEPS):
        raise StoreError(Phrase("store.newer", version=version))


def _upgrade(db: sqlite3.Connection) -> int:
    """Returns the format that it found."""
    if schema.version_of(db) == 0:  # there is nothing to lose yet, and a sync can take seconds
        db.execute("PRAGMA synchronous = OFF")
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.execute("PRAGMA journal_mode = WAL")
    with _transaction(db):
        found = schema.version_of(db)
        schema.migrate(db)
    return found
