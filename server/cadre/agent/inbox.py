"""Each session's one queue of input. Taking a message and logging it is one transaction."""

from typing import Literal, TypeAlias, cast

from cadre.agent.events import KINDS, Input
from cadre.errors import Code, Refusal
from cadre.store.database import Row, Store
from cadre.store.holds import WITHIN
from cadre.wire.stored import pack, unpack

Delivery: TypeAlias = Literal["steer", "queue"]

MOST_UNREAD = 1000
MOST_UNREAD_CHARACTERS = 16_000_000

PENDING = "session_id = ? AND data IS NOT NULL"
PENDING_WITHIN = (
    "SELECT inbox.number, session_id FROM inbox INDEXED BY pending_input "
    "CROSS JOIN sessions ON sessions.id = session_id "
    f"WHERE data IS NOT NULL AND NOT parked AND {WITHIN}"
)


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, id: str, input: Input, delivery: Delivery, wake: bool, parked: bool) -> None:
        self._store.execute(
            "INSERT INTO inbox (session_id, message_id, kind, delivery, wake, parked, data) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(id, input.id, input.kind, delivery, wake, parked, pack(input)),
        )
        self._store.touch("session", id)

    def require_room(self, id: str) -> None:
        messages = f"FROM inbox WHERE {PENDING} AND kind = 'message'"
        [(count, size)] = self._store.rows(f"SELECT count(*), total(length(data)) {messages}", id)
        if count >= MOST_UNREAD or size >= MOST_UNREAD_CHARACTERS:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"Session {id} has not yet read {count:,} messages of {size:,.0f} characters, "
                "and its inbox is full. Wait until it has, or resume it if it has stopped.",
            )

    def status(self, id: str, message_id: str) -> Literal["queued", "delivered"] | None:
        sql = "SELECT data IS NULL FROM inbox WHERE session_id = ? AND message_id = ?"
        taken = self._store.value(sql, id, message_id)
        return None if taken is None else "delivered" if taken else "queued"

    def never_messaged(self, id: str) -> bool:
        sql = "SELECT 1 FROM inbox WHERE session_id = ? AND kind = 'message' LIMIT 1"
        return not self._store.value(sql, id)

    def pending(self, id: str) -> list[Input]:
        rows = self._store.rows(f"SELECT * FROM inbox WHERE {PENDING} ORDER BY number", id)
        return [_input(row) for row in rows]

    def has_waking(self, id: str) -> bool:
        return self._any(id, "wake AND NOT parked")

    def has_steering(self, id: str) -> bool:
        return self._any(id, "delivery = 'steer'")

    def has_urgent(self, id: str, notices: bool) -> bool:
        """Whether something has come that should end a wait."""
        return self._any(
            id, "delivery = 'steer' AND wake" + ("" if notices else " AND kind = 'message'")
        )

    def waking_within(self, path: str) -> list[str]:
        """The sessions of a subtree that have waking input, the longest waiting first."""
        rows = self._store.rows(f"{PENDING_WITHIN} AND wake ORDER BY inbox.number", path)
        return list(dict.fromkeys(row["session_id"] for row in rows))

    def take(self, id: str, new_turn: bool) -> list[Input]:
        """All steering input, and for a new turn the oldest queued message, if it is next."""
        next_waking = f"SELECT min(number) FROM inbox WHERE {PENDING} AND wake"
        rows = self._store.rows(
            f"SELECT * FROM inbox WHERE {PENDING} "
            f"AND (delivery = 'steer' OR (? AND number = ({next_waking}))) ORDER BY number",
            *(id, new_turn, id),
        )
        for row in rows:
            self._store.execute("UPDATE inbox SET data = NULL WHERE number = ?", row["number"])
        return [_input(row) for row in rows]

    def park(self, id: str, parked: bool = True) -> None:
        """Parked input wakes nobody. It stays, and goes in with the next waking message."""
        sql = f"UPDATE inbox SET parked = ? WHERE {PENDING} AND parked != ?"
        self._store.execute(sql, parked, id, parked)

    def park_within(self, path: str) -> None:
        numbers = f"SELECT number FROM ({PENDING_WITHIN})"
        self._store.execute(f"UPDATE inbox SET parked = 1 WHERE number IN ({numbers})", path)

    def _any(self, id: str, condition: str) -> bool:
        sql = f"SELECT 1 FROM inbox WHERE {PENDING} AND {condition} LIMIT 1"
        return bool(self._store.value(sql, id))


def _input(row: Row) -> Input:
    return cast(Input, unpack(row["data"], KINDS[row["kind"]]))
