"""The record of changes to files: who made each, and the content before and after."""

import time
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from cadre.checkout.disk import Version
from cadre.checkout.writers import Author
from cadre.store.blobs import get_blob, put_blob
from cadre.store.database import Row, Store
from cadre.store.holds import WITHIN
from cadre.wire.stored import pack, unpack


class Change(Struct, frozen=True):
    file: str
    author: Author
    before: Version | None
    after: Version | None
    session_id: str
    """Whom it is kept for: its writer, or the agent that it concerns."""
    branch: str | None = None
    in_buffer: bool = False
    revert: str | None = None
    twin: str | None = None
    """The file's other name, if this is half of a rename. It is not stored."""
    seq: int = 0
    at: float = 0


class Ledger:
    """Changes come back oldest first, and without their content until `load` adds it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, change: Change) -> int | None:
        """Inside a transaction. Nothing is kept for a session that has been deleted."""
        if not self._store.row("SELECT 1 FROM sessions WHERE id = ?", change.session_id):
            return None
        sides: list[object] = []
        for version in (change.before, change.after):
            sides += (version.digest, version.mode) if version else (None, None)
            if version and version.content is not None:
                put_blob(self._store, version.content, change.session_id)

        author = change.author
        path = author.agent.path if author.agent else "" if author.agents else None
        self._touch(change)
        return self._store.execute(
            "INSERT INTO changes (session_id, file, author, path, before, before_mode, after, "
            "after_mode, in_buffer, branch, revert, at) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
            *(change.session_id, change.file, pack(author), path, *sides),
            *(change.in_buffer, change.branch, change.revert, time.time()),
        ).lastrowid

    def mark_undone(self, changes: Iterable[Change], revert: str) -> None:
        """Inside a transaction. Undoing a revert brings back what that had undone."""
        for change in changes:
            self._store.execute(
                "UPDATE changes SET undone_by = ? WHERE seq = ?", revert, change.seq
            )
            self._touch(change)
            if change.revert:
                sql = "UPDATE changes SET undone_by = NULL WHERE file = ? AND undone_by = ?"
                rows = self._store.execute(f"{sql} RETURNING *", change.file, change.revert)
                for row in rows.fetchall():
                    self._touch(parse_change(row))
        self._store.touch("finding", "")

    def note_folders(self, names: Iterable[str], session_id: str) -> None:
        """Inside a transaction. These folders were made for that session."""
        sql = "REPLACE INTO new_folders SELECT ?, id FROM sessions WHERE id = ?"
        for name in names:
            self._store.execute(sql, name, session_id)

    def forget_folder(self, name: str) -> None:
        """Inside a transaction."""
        self._store.execute("DELETE FROM new_folders WHERE name = ?", name)

    def is_new_folder(self, name: str) -> bool:
        return bool(self._store.row("SELECT 1 FROM new_folders WHERE name = ?", name))

    def load(self, version: Version | None) -> Version | None:
        if version is None or version.content is not None:
            return version
        return Version(version.digest, version.mode, get_blob(self._store, version.digest))

    def steps(self, changes: Sequence[Change]) -> list[tuple[Version | None, Version | None]]:
        """One file's changes as loaded pairs of before and after, joining those that follow on."""
        pairs: list[tuple[Version | None, Version | None]] = []
        for change in changes:
            if pairs and pairs[-1][1] == change.before:
                pairs[-1] = (pairs[-1][0], change.after)
            else:
                pairs.append((change.before, change.after))
        return [(self.load(before), self.load(after)) for before, after in pairs if before != after]

    def position(self) -> int:
        return self._store.value("SELECT max(seq) FROM changes") or 0

    def since(self, seq: int) -> list[Change]:
        return self._select("seq > ?", seq)

    def history(self, file: str, since: int) -> list[Change]:
        return self._select("file = ? AND seq > ?", file, since)

    def last(self, file: str) -> Change | None:
        newest = "seq = (SELECT max(seq) FROM changes WHERE file = ?)"
        return next(iter(self._select(newest, file)), None)

    def made_within(self, path: str) -> list[Change]:
        """What this agent and those below it certainly did, and nobody has reverted."""
        certain = self._select(f"{WITHIN} AND undone_by IS NULL", path)
        shared = [change for change in self._uncertain(path) if _is_within(change.author, path)]
        return sorted(certain + shared, key=lambda change: change.seq)

    def perhaps_within(self, path: str) -> list[Change]:
        """What either they or someone else did."""
        return [change for change in self._uncertain(path) if not _is_within(change.author, path)]

    def made_by(self, session_ids: Iterable[str], file: str) -> list[Change]:
        return self._select(
            "file = ? AND path > '' AND undone_by IS NULL "
            "AND +session_id IN (SELECT value FROM json_each(?))",
            *(file, pack(list(session_ids))),
        )

    def touched_by(self, path: str) -> list[str]:
        sql = "SELECT DISTINCT file FROM changes WHERE path = ? AND undone_by IS NULL"
        return [row[0] for row in self._store.rows(sql, path)]

    def last_revert(self, session_id: str) -> list[Change]:
        return self._select(
            "session_id = ?1 AND undone_by IS NULL AND revert = (SELECT revert FROM changes WHERE "
            "session_id = ?1 AND revert IS NOT NULL AND undone_by IS NULL ORDER BY seq DESC)",
            session_id,
        )

    def undone_by(self, change: Change) -> list[Change]:
        """What this part of a revert took back."""
        return self._select("file = ? AND undone_by = ?", change.file, change.revert)

    def writers(self) -> list[tuple[Author, int]]:
        """Each agent that has changes, and in how many files."""
        rows = self._store.rows(
            "SELECT author, count(DISTINCT file) FROM changes "
            "WHERE path > '' AND undone_by IS NULL GROUP BY path ORDER BY min(seq)"
        )
        return [(_author(author), count) for author, count in rows]

    def _uncertain(self, path: str) -> list[Change]:
        return self._select("path = '' AND undone_by IS NULL AND instr(author, ?)", f'"{path}')

    def _select(self, condition: str, *params: object) -> list[Change]:
        sql = f"SELECT * FROM changes WHERE {condition} ORDER BY seq"
        return [parse_change(row) for row in self._store.rows(sql, *params)]

    def _touch(self, change: Change) -> None:
        for session_id in {change.session_id, *(a.session_id for a in change.author.agents)}:
            self._store.touch("change", session_id)


def by_file(changes: Iterable[Change]) -> dict[str, list[Change]]:
    files: dict[str, list[Change]] = {}
    for change in changes:
        files.setdefault(change.file, []).append(change)
    return dict(sorted(files.items()))


def parse_change(row: Row) -> Change:
    before, after = (
        row[side] and Version(row[side], row[f"{side}_mode"]) for side in ("before", "after")
    )
    return Change(
        *(row["file"], _author(row["author"]), before, after, row["session_id"]),
        branch=row["branch"],
        in_buffer=bool(row["in_buffer"]),
        revert=row["revert"],
        seq=row["seq"],
        at=row["at"],
    )


@lru_cache(maxsize=1024)
def _author(stored: str) -> Author:
    return unpack(stored, Author)


def _is_within(author: Author, path: str) -> bool:
    return not author.other and all(agent.path.startswith(path) for agent in author.agents)
