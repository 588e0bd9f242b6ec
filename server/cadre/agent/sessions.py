"""The sessions table: each session's header, and the state that its log adds up to."""

import secrets
import time
from functools import lru_cache

from cadre.agent.events import Outcome
from cadre.agent.header import Header
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.store.database import Store
from cadre.store.holds import WITHIN, lineage
from cadre.wire.stored import pack, unpack
from cadre.wire.text import one_line


def new_id() -> str:
    return secrets.token_hex(6)


@lru_cache(maxsize=256)
def parse_header(text: str) -> Header:
    """An unchanged header comes back as the same object."""
    return unpack(text, Header)


def not_found(id: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"There is no session {one_line(id)} in this workspace.")


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def insert(self, header: Header, origin: str | None = None) -> None:
        self._store.execute(
            "INSERT INTO sessions "
            "(id, parent_id, path, origin, lifecycle, header, created_at, updated_at) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)",
            *(header.id, header.parent_id, header.path, origin, header.lifecycle),
            *(pack(header), time.time()),
        )
        self._store.touch("session", header.id)

    def find(self, id: str) -> Header | None:
        text = self._store.value("SELECT header FROM sessions WHERE id = ?", id)
        return parse_header(text) if text else None

    def header(self, id: str) -> Header:
        if header := self.find(id):
            return header
        raise not_found(id)

    def started_by(self, origin: str) -> Header | None:
        text = self._store.value("SELECT header FROM sessions WHERE origin = ?", origin)
        if not text and self._store.value("SELECT 1 FROM deleted_origins WHERE origin = ?", origin):
            raise Refusal(Code.NOT_FOUND, "The user deleted the agent that this call had started.")
        return parse_header(text) if text else None

    def starting_with(self, prefix: str) -> list[str]:
        sql = "SELECT id FROM sessions WHERE id >= ?1 AND id < ?1 || '~' LIMIT 10"
        return [row[0] for row in self._store.rows(sql, prefix)]

    def children(self, id: str | None) -> list[Header]:
        """Without an id, the roots."""
        sql = "SELECT header FROM sessions WHERE parent_id IS ? ORDER BY number"
        return [parse_header(row[0]) for row in self._store.rows(sql, id)]

    def newest_jobs(self, parent_id: str | None, limit: int) -> list[str]:
        rows = self._store.rows(
            "SELECT id FROM sessions WHERE lifecycle = 'job' AND (?1 IS NULL OR parent_id = ?1) "
            "ORDER BY number DESC LIMIT ?2",
            *(parent_id, limit),
        )
        return [row[0] for row in rows]

    def out_of_budget(self, path: str) -> list[Header]:
        """The sessions of a subtree that stopped at a budget, children first."""
        sql = f"SELECT header FROM sessions WHERE {WITHIN} AND stop_reason = 'budget'"
        return [parse_header(row[0]) for row in self._store.rows(f"{sql} ORDER BY path DESC", path)]

    def finished_before(self, root: Header, moment: float) -> bool:
        """Whether a tree has been left alone since, with nothing cut short or unread in it."""
        return not self._store.value(
            f"SELECT 1 FROM sessions WHERE {WITHIN} "
            "AND (updated_at >= ?2 OR stop_reason = 'budget' "
            "OR (stop_reason IN ('cancelled', 'error') AND lifecycle IN ('root', 'continuable')) "
            "OR EXISTS (SELECT 1 FROM inbox WHERE session_id = sessions.id "
            "AND data IS NOT NULL AND kind = 'message')) LIMIT 1",
            *(root.path, moment),
        )

    def outcome(self, id: str) -> Outcome | None:
        text = self._store.value("SELECT outcome FROM sessions WHERE id = ?", id)
        return unpack(text, Outcome) if text else None

    def is_held(self, id: str) -> bool:
        return bool(self._store.value("SELECT held FROM sessions WHERE id = ?", id))

    def was_asked(self, id: str) -> bool:
        return bool(self._store.value("SELECT asked FROM sessions WHERE id = ?", id))

    def set_header(self, header: Header) -> None:
        self._set(header.id, header=pack(header))

    def set_held(self, id: str, held: bool) -> None:
        self._set(id, held=held)

    def set_asked(self, id: str, asked: bool) -> None:
        self._set(id, asked=asked)

    def set_woken(self, id: str) -> None:
        self._set(id, woken_at=time.time())

    def set_activity(self, id: str, activity: str | None) -> None:
        self._set(id, activity=activity)

    def set_outcome(self, id: str, outcome: Outcome) -> None:
        self._set(id, stop_reason=outcome.stop_reason, outcome=pack(outcome), activity=None)

    def add_usage(self, header: Header, usage: Usage) -> None:
        for id in lineage(header.path):
            self._store.execute(
                "UPDATE sessions SET input_tokens = input_tokens + ?1, "
                "cached_tokens = cached_tokens + ?2, output_tokens = output_tokens + ?3, "
                "usd = coalesce(usd + ?4, usd, ?4) WHERE id = ?5",
                *(usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.usd, id),
            )
            self._store.touch("session", id)
        for run in header.runs:
            self._store.touch("run", run)

    def delete(self, header: Header) -> None:
        """Removes a subtree. What other tables keep for it follows by their foreign keys."""
        self._store.execute(
            "INSERT INTO deleted_origins SELECT origin, parent_id FROM sessions "
            "WHERE id = ? AND origin IS NOT NULL",
            header.id,
        )
        sql = f"DELETE FROM sessions WHERE {WITHIN} RETURNING id"
        deleted = [row[0] for row in self._store.execute(sql, header.path)]
        for id in (*lineage(header.path), *deleted):
            self._store.touch("session", id)

    def _set(self, id: str, **columns: object) -> None:
        assignments = "".join(f"{column} = ?, " for column in columns)
        sql = f"UPDATE sessions SET {assignments}updated_at = ? WHERE id = ?"
        self._store.execute(sql, *columns.values(), time.time(), id)
        self._store.touch("session", id)
