"""Reads and writes files for agents, so that no update is lost."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.disk import LARGEST_FILE, Version, content_of
from cadre.checkout.editing.writes import Revise
from cadre.checkout.ledger import Change
from cadre.checkout.text import edit
from cadre.checkout.text.encoding import decode, fingerprint, is_binary
from cadre.checkout.writers import Writer
from cadre.errors import Code, Refusal
from cadre.store.database import Store

IN_BUFFER = " It is unsaved in the editor, so commands still see the saved text."


class _Unseen(Exception):
    """The file is not as its writer last saw it."""

    def __init__(self, current: Version | None) -> None:
        self.current = current


class Backend(Protocol):
    """Where the files are: in the shared checkout, or in a worktree."""

    async def current(self, file: str) -> Version | None: ...

    async def write(
        self, file: str, writer: Writer, revise: Revise, alongside: Callable[[Change], None]
    ) -> Change: ...

    def changers(self, writer: Writer, file: str, since: int, current: Version | None) -> str:
        """Who else has changed a file since that place in the ledger."""


class Files:
    """`anywhere` lets a path leave the workspace."""

    def __init__(self, access: Access, store: Store, backend: Backend) -> None:
        self._access = access
        self._store = store
        self._backend = backend

    async def read(self, given: str, reader: Writer | None, anywhere: bool) -> str:
        with _explained("read", given):
            path = self._access.resolve(given, anywhere=anywhere)
            file = disk.name_of(path, self._access.root)
            version = await self._backend.current(file)
            if reader and self._seen(reader, file)[0] != (seen := _fingerprint(version)):
                async with self._store.transaction():
                    self._note(reader, file, seen)
            return decode(_text_of(path, file, version))

    async def write(self, given: str, content: str, writer: Writer, anywhere: bool) -> str:
        with _explained("write", given):
            path, file = self._target(given, anywhere)
            seen, since = self._seen(writer, file)

            def revise(current: Version | None) -> Version:
                old = _text_of(path, file, current) if current or path.exists() else b""
                revised = _revised(file, current, edit.rewrite(file, old, content))
                if _fingerprint(current) != seen:  # Last, as a read would not mend those faults.
                    raise _Unseen(current)
                return revised

            try:
                change = await self._apply(file, writer, revise, seen)
            except _Unseen as unseen:
                names = seen and self._backend.changers(writer, file, since, unseen.current)
                if unseen.current:
                    raise _read_first(file, names) from None
                async with self._store.transaction():
                    self._note(writer, file, None)
                if names:
                    message = f"{file} was deleted by {names}. Write again only to bring it back."
                    raise Refusal(Code.STALE_REVISION, message) from None
                return await self.write(given, content, writer, anywhere)
        return f"{'Wrote' if change.before else 'Created'} {file}.{IN_BUFFER * change.in_buffer}"

    async def edit(
        self, given: str, old: str, new: str, everywhere: bool, writer: Writer, anywhere: bool
    ) -> str:
        if old == new:
            raise Refusal(Code.INVALID_PARAMS, "old_string and new_string are the same.")
        count = 0
        with _explained("edit", given):
            path, file = self._target(given, anywhere)

            def revise(current: Version | None) -> Version:
                nonlocal count
                content = _text_of(path, file, current)
                content, count = edit.replace(file, content, old, new, everywhere)
                return _revised(file, current, content)

            change = await self._apply(file, writer, revise, self._seen(writer, file)[0])
        places = f" in {count} places" if count > 1 else ""
        return f"Edited {file}{places}.{IN_BUFFER * change.in_buffer}"

    def _target(self, given: str, anywhere: bool) -> tuple[Path, str]:
        path = self._access.resolve(given, write=True, anywhere=anywhere)
        if given.endswith(("/", os.sep)):
            raise Refusal(Code.INVALID_PARAMS, f"{given} names a folder. Give a file's path.")
        if path.exists() and not os.access(path, os.W_OK):  # A rename would get past that.
            raise Refusal(Code.UNAUTHORIZED, f"{given} is read-only. Tell the user.")
        return path, disk.name_of(path, self._access.root)

    async def _apply(self, file: str, writer: Writer, revise: Revise, seen: str | None) -> Change:
        def note(change: Change) -> None:
            # An edit does not show its writer the parts of the file that it has not read.
            if seen == _fingerprint(change.before):
                self._note(writer, file, _fingerprint(change.after))

        return await self._backend.write(file, writer, revise, note)

    def _seen(self, reader: Writer, file: str) -> tuple[str | None, int]:
        sql = "SELECT fingerprint, seq FROM reads WHERE session_id = ? AND file = ?"
        row = self._store.row(sql, reader.session_id, file)
        return (row[0], row[1]) if row else (None, 0)

    def _note(self, reader: Writer, file: str, seen: str | None) -> None:
        if seen is None:
            sql = "DELETE FROM reads WHERE session_id = ? AND file = ?"
            self._store.execute(sql, reader.session_id, file)
        else:
            sql = "REPLACE INTO reads SELECT ?, ?, ?, ifnull(max(seq), 0) FROM changes"
            self._store.execute(sql, reader.session_id, file, seen)


def _fingerprint(version: Version | None) -> str | None:
    return fingerprint(content_of(version)) if version else None


def _text_of(path: Path, file: str, version: Version | None) -> bytes:
    if version is None or not stat.S_ISREG(version.mode):
        if path.is_dir():
            raise Refusal(Code.INVALID_PARAMS, f"{file} is a folder. List it with glob.")
        if os.path.lexists(path):
            raise Refusal(Code.INVALID_PARAMS, f"{file} is not a regular file.")
        raise Refusal(Code.NOT_FOUND, f"{file} does not exist. Look for it with glob.")
    if version.content is None:
        raise _too_large(file, "is")
    if is_binary(version.content):
        raise Refusal(Code.INVALID_PARAMS, f"{file} is binary or UTF-16, not UTF-8 text. Use bash.")
    return version.content


def _revised(file: str, current: Version | None, content: bytes) -> Version:
    if len(content) > LARGEST_FILE:
        raise _too_large(file, "would be")
    return Version.of(content, current.mode if current else disk.NEW_FILE)


def _too_large(file: str, verb: str) -> Refusal:
    limit = f"{LARGEST_FILE // 2**20} MB"
    return Refusal(Code.LIMIT_EXCEEDED, f"{file} {verb} over {limit}. Use grep or bash on it.")


def _read_first(file: str, names: str | None) -> Refusal:
    if names is None:
        return Refusal(Code.STALE_REVISION, f"{file} exists. Read it first, or use edit.")
    return Refusal(
        Code.STALE_REVISION,
        f"{file} was changed by {names or 'your own command'} since you read it, so nothing was "
        "written. Read it again, or use edit.",
    )


@contextmanager
def _explained(verb: str, given: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        blocked = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "part of its path is a file" if blocked else error.strerror
        raise Refusal(Code.INVALID_STATE, f"Cannot {verb} {given[:300]}: {cause}.") from error
