"""A worktree's files as they were handed over, or last applied. What differs is unapplied.

It lies beside the worktree, out of its agents' reach, and outlives the workspace's own database.
Its methods belong in a thread.
"""

import posixpath
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from cadre.checkout.disk import Version

Record: TypeAlias = tuple[str, str, Version | None]
"""A file, its stamp while it is known to be unchanged, and its version."""

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE cut (branch TEXT);
CREATE TABLE files (file TEXT PRIMARY KEY, stamp TEXT, digest TEXT, mode INTEGER, content BLOB);
"""


class Base:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._draft = file.with_name(f"{file.name}.draft")

    @property
    def exists(self) -> bool:
        return self._file.exists()

    def create(self, branch: str | None, records: Iterable[Record]) -> None:
        """It appears whole, or not at all."""
        with closing(sqlite3.connect(self._draft)) as database, database:
            database.executescript(SCHEMA)
            database.execute("INSERT INTO cut VALUES (?)", (branch,))
            _put(database, records)
        self._draft.replace(self._file)

    def delete(self) -> None:
        for file in (self._file, self._draft, Path(f"{self._file}-journal")):
            file.unlink(missing_ok=True)

    def branch(self) -> str | None:
        with self._open() as database:
            branch: str | None = database.execute("SELECT branch FROM cut").fetchone()[0]
        return branch

    def stamps(self) -> dict[str, dict[str, str]]:
        """By folder and file."""
        stamps: dict[str, dict[str, str]] = {}
        with self._open() as database:
            for file, stamp in database.execute("SELECT file, stamp FROM files"):
                stamps.setdefault(posixpath.dirname(file), {})[file] = stamp
        return stamps

    def versions(self, files: Iterable[str]) -> Iterator[tuple[str, Version | None]]:
        sql = "SELECT digest, mode, content FROM files WHERE file = ? AND digest IS NOT NULL"
        with self._open() as database:
            for file in files:
                row = database.execute(sql, (file,)).fetchone()
                yield file, row and Version(*row)

    def advance(self, versions: Iterable[tuple[str, Version | None]]) -> None:
        with self._open() as database:
            _put(database, ((file, "?", version) for file, version in versions))

    def follow(self, file: str) -> None:
        """From now on this file counts, even if git ignores it."""
        with self._open() as database:
            database.execute("INSERT OR IGNORE INTO files (file, stamp) VALUES (?, '')", (file,))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        # Creating it here would make a worktree that is being removed look ready.
        address = f"{self._file.as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True, timeout=60)) as database, database:
            yield database


def _put(database: sqlite3.Connection, records: Iterable[Record]) -> None:
    rows = (
        (file, stamp, *((found.digest, found.mode, found.content) if found else (None,) * 3))
        for file, stamp, found in records
    )
    database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)
