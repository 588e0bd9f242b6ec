"""The hook calls of a run: what each began, what it gave, and in which order."""

import json

from msgspec import Struct

from cadre.store.database import Store
from cadre.wire.fields import Json


class HookResult(Struct, frozen=True):
    value: Json = None
    failure: str | None = None
    """A failed agent's script gets the value. Any other hook raises this, unless it has a value."""
    mark: int | None = None


class JournalEntry(Struct, frozen=True):
    child_id: str | None
    current: bool
    batch: int | None
    """Missing until the call has ended."""
    result: HookResult


class Journal:
    """Methods that change it work inside the caller's transaction."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id

    def find(self, key: str) -> JournalEntry | None:
        sql = "SELECT * FROM journal WHERE run_id = ? AND key = ?"
        if not (row := self._store.row(sql, self._run_id, key)):
            return None
        result = HookResult(json.loads(row["value"] or "null"), row["failure"], row["mark"])
        return JournalEntry(row["child_id"], bool(row["current"]), row["batch"], result)

    def begin(self, key: str, hook: str, child_id: str | None = None) -> None:
        sql = "REPLACE INTO journal (run_id, key, hook, child_id) VALUES (?, ?, ?, ?)"
        self._change(sql, key, hook, child_id)

    def forget(self, key: str) -> None:
        self._change("DELETE FROM journal WHERE run_id = ? AND key = ?", key)

    def end(self, key: str, hook: str, batch: int, result: HookResult) -> None:
        self._change(
            "INSERT INTO journal (run_id, key, hook, batch, mark, failure, value) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) "
            "ON CONFLICT DO UPDATE SET batch = ?4, mark = ?5, failure = ?6, value = ?7",
            *(key, hook, batch, result.mark, result.failure, json.dumps(result.value)),
        )

    def keep(self, key: str) -> None:
        """Counts a call of an earlier script as one of the present script's."""
        self._change("UPDATE journal SET current = 1 WHERE run_id = ? AND key = ?", key)

    def reopen(self, retry_failed: bool) -> None:
        """For a script that may take another way. Nested ones are replayed, to find theirs."""
        self._change("DELETE FROM journal WHERE run_id = ? AND hook = 'workflow'")
        self._change("UPDATE journal SET current = 0 WHERE run_id = ?")
        if retry_failed:  # Their rows stay under keys that no call has, for what they spent.
            self._change(
                "UPDATE journal SET key = 'retried ' || rowid "
                "WHERE run_id = ? AND failure IS NOT NULL"
            )

    def last_batch(self) -> int:
        return self._value("max(batch)", "batch") or 0

    def last_agent_batch(self, key: str) -> int:
        """Among the agents of the nested script with this key."""
        within = "hook = 'agent' AND key > ?2 AND key < ?2 || '~'"
        return self._value("max(batch)", within, key) or 0

    def agents(self) -> int:
        return self._value("count(*)", "hook = 'agent' AND current") or 0

    def last_failure(self) -> str | None:
        failed = "hook = 'agent' AND current AND failure IS NOT NULL ORDER BY batch DESC LIMIT 1"
        failure: str | None = self._value("failure", failed)
        return failure

    def children(self, unfinished: bool = False) -> list[str]:
        sql = "SELECT child_id FROM journal WHERE run_id = ? AND child_id IS NOT NULL"
        rows = self._store.rows(sql + " AND batch IS NULL" * unfinished, self._run_id)
        return [row[0] for row in rows]

    def _value(self, what: str, where: str, *params: object) -> Json:
        sql = f"SELECT {what} FROM journal WHERE run_id = ? AND {where}"
        return self._store.value(sql, self._run_id, *params)

    def _change(self, sql: str, *params: object) -> None:
        self._store.execute(sql, self._run_id, *params)
        self._store.touch("run", self._run_id)
