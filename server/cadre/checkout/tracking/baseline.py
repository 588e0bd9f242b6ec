"""Each file as it was last seen, so that what a command destroys can be brought back.

Every server shares it, and whoever moves an entry on is the one who records that change.
"""

import posixpath
from collections.abc import Iterable

import anyio
from msgspec import Struct

from cadre.checkout.disk import Version, places_of
from cadre.store.database import Store
from cadre.wire.stored import pack

LARGEST_COPY = 2**20
PAGE = 2000


class Entry(Struct, frozen=True):
    seq: int
    stamp: str
    version: Version


class Baseline:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamps: dict[str, dict[str, str]] = {}
        self._position = 0
        self._ignored: set[str] = set()

    async def stamps(self) -> dict[str, dict[str, str]]:
        """By folder and file. It may still name files whose entries are gone."""
        first = self._store.value("SELECT min(seq) FROM baseline")
        if first is None or first > self._position:
            self._stamps, self._position = {}, 0

        sql = "SELECT seq, file, stamp FROM baseline WHERE seq > ? ORDER BY seq LIMIT ?"
        while rows := self._store.rows(sql, self._position, PAGE):
            for _, file, stamp in rows:
                self._stamps.setdefault(posixpath.dirname(file), {})[file] = stamp
            self._position = rows[-1]["seq"]
            await anyio.lowlevel.checkpoint()
        return self._stamps

    def known_stamp(self, file: str) -> str | None:
        """As of the last call of `stamps`."""
        return self._stamps.get(posixpath.dirname(file), {}).get(file)

    def forget_stamp(self, file: str) -> None:
        self._stamps.get(posixpath.dirname(file), {}).pop(file, None)

    def entries(self, files: Iterable[str], content: bool = False) -> dict[str, Entry]:
        rows = self._store.rows(
            "SELECT file, seq, stamp, digest, mode, iif(?, content, NULL) FROM baseline "
            "WHERE file IN (SELECT value FROM json_each(?))",
            *(content, pack(list(files))),
        )
        return {file: Entry(seq, stamp, Version(*version)) for file, seq, stamp, *version in rows}

    async def note_ignored(self, names: set[str], complete: bool) -> None:
        """Once what a survey found has been recorded."""
        if names == self._ignored or (not complete and names <= self._ignored):
            return
        given, among = pack(list(names)), "SELECT value FROM json_each(?)"
        async with self._store.transaction():
            if complete:
                self._store.execute(f"DELETE FROM ignored WHERE name NOT IN ({among})", given)
            self._store.execute(f"INSERT OR IGNORE INTO ignored {among}", given)
        self._ignored = names if complete else self._ignored | names

    def was_ignored(self, file: str) -> bool:
        """If so, it may well have existed without an entry."""
        sql = "SELECT 1 FROM ignored WHERE name IN (SELECT value FROM json_each(?))"
        return bool(self._store.row(sql, pack(list(places_of(file)))))

    def put(self, file: str, stamp: str, version: Version | None) -> None:
        """Inside a transaction."""
        if version is None:
            self._store.execute("DELETE FROM baseline WHERE file = ?", file)
            return
        self._store.execute(
            "REPLACE INTO baseline (file, stamp, digest, mode, content) VALUES (?, ?, ?, ?, ?)",
            *(file, stamp, version.digest, version.mode, version.content),
        )
