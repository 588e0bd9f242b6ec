"""The append-only event log."""

import time
from bisect import bisect_left
from itertools import accumulate
from typing import Annotated, Literal, TypeAlias

from msgspec import Struct

from cadre.agent.events import KINDS, Event
from cadre.store.database import Row, Store
from cadre.wire.stored import pack, unpack

Landmark: TypeAlias = Literal["setup", "compaction", "end"]
LANDMARKS = "kind IN ('setup', 'compaction', 'end')"
"""Repeats the condition of the index, which SQLite would not use otherwise."""

END_OF_LOG = 2**62
PAGE_CHARACTERS = 8_000_000


class Entry(Struct, frozen=True):
    seq: Annotated[int, "Grows with each event of the workspace."]
    at: Annotated[float, "Seconds since 1970."]
    event: Event


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store

    def append(self, session_id: str, event: Event) -> int:
        self._store.touch("session", session_id)
        seq = self._store.execute(
            "INSERT INTO events (session_id, kind, at, data) VALUES (?, ?, ?, ?)",
            *(session_id, event.kind, time.time(), pack(event)),
        ).lastrowid
        assert seq
        return seq

    def between(self, session_id: str, first: int, last: int) -> list[tuple[int, Event]]:
        rows = self._store.rows(
            "SELECT seq, kind, data FROM events "
            "WHERE session_id = ? AND seq BETWEEN ? AND ? ORDER BY seq",
            *(session_id, first, last),
        )
        return [(seq, unpack(data, KINDS[kind])) for seq, kind, data in rows]

    def page(self, session_id: str, past: int, limit: int, backwards: bool = False) -> list[Entry]:
        """The entries next to `past`, nearest first. Large ones make a shorter page."""
        where = f"FROM events WHERE {_beyond(backwards)} LIMIT ?"
        sizes = self._store.rows(f"SELECT length(data) {where}", session_id, past, limit)
        fitting = bisect_left(list(accumulate(size for (size,) in sizes)), PAGE_CHARACTERS) + 1
        rows = sizes and self._store.rows(
            f"SELECT * {where}", session_id, past, min(limit, fitting)
        )
        return [_entry(row) for row in rows]

    def next_seq(self, session_id: str, past: int, backwards: bool = False) -> int | None:
        sql = f"SELECT seq FROM events WHERE {_beyond(backwards)} LIMIT 1"
        seq: int | None = self._store.value(sql, session_id, past)
        return seq

    def latest(self, session_id: str, kind: Landmark, last: int = END_OF_LOG) -> Entry | None:
        # With the kind as a parameter, SQLite would plan this anew each time.
        row = self._store.row(
            f"SELECT * FROM events WHERE session_id = ? AND {LANDMARKS} AND kind = '{kind}' "
            "AND seq <= ? ORDER BY seq DESC LIMIT 1",
            *(session_id, last),
        )
        return _entry(row) if row else None

    def last_completed_turn(self, session_id: str) -> int | None:
        seq: int | None = self._store.value(
            f"SELECT seq FROM events WHERE session_id = ? AND {LANDMARKS} AND kind = 'end' "
            "AND json_extract(data, '$.stop_reason') = 'completed' ORDER BY seq DESC LIMIT 1",
            session_id,
        )
        return seq


def _beyond(backwards: bool) -> str:
    return "session_id = ? AND " + (
        "seq < ? ORDER BY seq DESC" if backwards else "seq > ? ORDER BY seq"
    )


def _entry(row: Row) -> Entry:
    return Entry(row["seq"], row["at"], unpack(row["data"], KINDS[row["kind"]]))
