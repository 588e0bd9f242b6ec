"""Reads, transactions and the change feed of one workspace's database."""

import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import anyio

from cadre.errors import StoreFailure
from cadre.store.connection import connect

Row: TypeAlias = sqlite3.Row

WRITE_PATIENCE_SECONDS = 20
RETRY_SECONDS = 0.005
FLUSH_SECONDS = 0.03
READ_TRIES = 1000
FAILURES = (sqlite3.OperationalError, sqlite3.DatabaseError, OSError)
BUGS = (sqlite3.IntegrityError, sqlite3.ProgrammingError)


class Store:
    """Creates nothing until the first transaction. Until then every read comes back empty."""

    def __init__(self, root: Path) -> None:
        self.folder = root / ".cadre"
        self.file = self.folder / "state.db"
        self.on_lost: Callable[[StoreFailure], None] = lambda _: None
        self.barred: StoreFailure | None = None
        """While it is set, transactions fail with it."""
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._data_version = 0
        self._touched: dict[tuple[str, str], None] = {}
        self._after_commit: list[Callable[[], object]] = []
        self._changed: anyio.Event | None = None
        self._queue = anyio.Lock()

    @property
    def exists(self) -> bool:
        return self._connection is not None or os.path.lexists(self.file)

    def rows(self, sql: str, *params: object) -> list[Row]:
        if not self.exists:
            return []
        tries = 0
        while True:
            try:
                return self._connect().execute(sql, params).fetchall()
            except FAILURES as error:
                if _code(error) != sqlite3.SQLITE_BUSY or (tries := tries + 1) == READ_TRIES:
                    raise self._failure(error) from error
            time.sleep(RETRY_SECONDS)  # Only while another process opens or closes the log.

    def row(self, sql: str, *params: object) -> Row | None:
        return next(iter(self.rows(sql, *params)), None)

    def value(self, sql: str, *params: object) -> Any:
        row = self.row(sql, *params)
        return None if row is None else row[0]

    def execute(self, sql: str, *params: object) -> sqlite3.Cursor:
        """Changes the database, inside a transaction."""
        assert self._connection and self._connection.in_transaction
        try:
            return self._connection.execute(sql, params)
        except FAILURES as error:
            raise self._failure(error) from error

    def touch(self, kind: str, key: str) -> None:
        """Puts a thing on the feed when this transaction commits."""
        self._touched[kind, key] = None

    def after_commit(self, action: Callable[[], object]) -> None:
        """Memory follows the database: the action is dropped if this transaction fails."""
        self._after_commit.append(action)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """The body must not await. Entering yields only while another process is writing."""
        deadline = time.monotonic() + WRITE_PATIENCE_SECONDS
        if self._queue.locked() or not self._begin(last_try=False):
            async with self._queue:  # Waiting writers keep their order.
                await anyio.lowlevel.checkpoint_if_cancelled()  # Perhaps by the writer before it.
                while not self._begin(last_try=time.monotonic() > deadline):
                    await anyio.sleep(RETRY_SECONDS)

        try:
            yield
            for kind, key in self._touched:
                self.execute("REPLACE INTO feed (kind, key) VALUES (?, ?)", kind, key)
            self.execute("COMMIT")
            actions = self._after_commit
        except BaseException:
            if self._connection:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
            raise
        finally:
            self._touched, self._after_commit = {}, []

        for action in actions:
            action()
        self.announce()

    async def flush(self) -> None:
        """Returns once every commit so far would survive a power cut."""
        try:
            with anyio.CancelScope(shield=True):  # What has been committed must get its receipt.
                await anyio.to_thread.run_sync(_sync, f"{self.file}-wal")
        except OSError as error:
            raise self._failure(error) from error

    async def flush_behind(self) -> None:
        """Keeps little unflushed, since a checkpoint flushes the rest on the event loop."""
        while True:
            await self.changed()
            await anyio.sleep(FLUSH_SECONDS)
            if self._connection:
                await self.flush()

    def reclaim(self) -> None:
        """Gives the space of deleted rows back, and wipes them from the write-ahead log."""
        with suppress(sqlite3.OperationalError):  # Another server is busy with it: next time, then.
            self._connect().executescript(
                "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
            )

    def size(self) -> int:
        return (self.value("PRAGMA page_count") or 0) * (self.value("PRAGMA page_size") or 0)

    def position(self) -> int:
        """The feed's end: where a reader starts who wants only what happens from now on."""
        return self.value("SELECT max(seq) FROM feed") or 0

    def changes(self, position: int) -> tuple[int, dict[str, list[str]]]:
        """The new position, and the keys of each kind that changed since the given one."""
        keys: dict[str, list[str]] = {}
        for row in self.rows("SELECT * FROM feed WHERE seq > ? ORDER BY seq", position):
            keys.setdefault(row["kind"], []).append(row["key"])
            position = row["seq"]
        return position, keys

    async def changed(self) -> None:
        """Waits for the next commit by any process. Look first, with no await in between."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def announce(self) -> None:
        """Has everyone who waits look again."""
        if self._changed:
            self._changed.set()
            self._changed = None

    def changed_elsewhere(self) -> bool:
        """Whether another process has committed since the last call."""
        if self._connection:
            self._check_file()
        version = self.value("PRAGMA data_version") or 0
        previous, self._data_version = self._data_version, version
        return version != previous

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._data_version = None, 0

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self.file)
            self._inode = os.stat(self.file).st_ino
        return self._connection

    def _begin(self, last_try: bool) -> bool:
        if self.barred:
            raise StoreFailure(str(self.barred))
        try:
            connection = self._connect()
            assert not connection.in_transaction, "a transaction awaited, or was nested"
            self._check_file()
            connection.execute("BEGIN IMMEDIATE")
        except FAILURES as error:
            if _code(error) == sqlite3.SQLITE_BUSY and not last_try:
                return False
            if _code(error) == sqlite3.SQLITE_READONLY:
                self.close()  # The next connection can write, once the folder is mended.
            raise self._failure(error) from error
        return True

    def _check_file(self) -> None:
        """SQLite would go on writing to a deleted file."""
        with suppress(OSError):
            if os.stat(self.file).st_ino == self._inode:
                return
        self.close()
        failure = StoreFailure(
            f"{self.file} was deleted or replaced while in use, so the work was stopped. "
            "Put it back to resume that work, or start a new session."
        )
        self.on_lost(failure)
        raise failure

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, BUGS):
            return error
        fix = {
            sqlite3.SQLITE_BUSY: "Close the program that keeps it locked, then try again.",
            sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
            sqlite3.SQLITE_IOERR: "Check that the disk works and has space, then try again.",
            sqlite3.SQLITE_CORRUPT: f"It is damaged. Move {self.folder} away to start afresh.",
            sqlite3.SQLITE_NOTADB: f"It is damaged. Move {self.folder} away to start afresh.",
        }.get(_code(error), f"Check that {self.folder.parent} is writable and has space.")
        cause = getattr(error, "strerror", None) or error
        return StoreFailure(f"Cannot use {self.file}: {cause}. {fix}")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _sync(file: str) -> None:
    with open(file, "rb+") as log:
        os.fsync(log.fileno())
