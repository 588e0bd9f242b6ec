"""The runs table: what each run was asked to do, and how far it has come."""

import json
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from cadre.agent.budgets import covering
from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.store.database import Row
from cadre.store.holds import WITHIN
from cadre.wire.codec import dumps
from cadre.wire.fields import Json
from cadre.wire.stored import pack, unpack
from cadre.wire.text import one_line
from cadre.workflows.protocol import Counts, Kind, Meta, Run, RunInFull, RunStop, Verdict

MOST_LISTED = 200

TOTALS = """
SELECT
    total(current) AS started,
    total(current AND holds.id IS NOT NULL) AS running,
    total(current AND failure IS NULL AND (batch OR stop_reason = 'completed')) AS completed,
    total(current AND failure IS NOT NULL) AS failed,
    total(input_tokens) AS input, total(cached_tokens) AS cached, total(output_tokens) AS output,
    sum(usd) AS usd
FROM journal LEFT JOIN sessions ON sessions.id = child_id LEFT JOIN holds ON holds.id = child_id
WHERE run_id = ? AND hook = 'agent'
"""
VERDICT = """
SELECT CASE
    WHEN json_extract(value, '$.status') != 'complete' THEN json_extract(value, '$.status')
    WHEN json_extract(value, '$.verified') THEN 'verified' ELSE 'self-reported'
END FROM run_contents WHERE run_id = ?
"""


class Plan(Struct, frozen=True):
    script: str
    args: str
    """As JSON."""
    provider: str = "spawn"
    max_total_agents: int | None = None


class StoredRun(Struct, frozen=True):
    """What it takes to execute a run."""

    id: str
    parent: Header
    kind: Kind
    name: str
    plan: Plan
    mark: int
    created_at: float
    stop_reason: RunStop | None
    stalled: bool
    by_model: bool

    @property
    def budgets(self) -> tuple[str, ...]:
        return (*covering(self.parent), self.id)


class Ending(Struct, frozen=True):
    stop_reason: RunStop
    value: str | None = None
    """As JSON."""
    error: str | None = None
    stalled: bool = False
    """By a budget or an outage: its children stay as they are, and it goes on with its parent."""


class Runs:
    """Methods that change a run work inside the caller's transaction."""

    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store

    def insert(
        self, parent: Header, kind: Kind, meta: Meta, plan: Plan, mark: int, origin: str | None
    ) -> str:
        id = new_id()
        self._store.execute(
            "INSERT INTO runs (id, session_id, path, origin, kind, name, description, mark, "
            "created_at, updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
            *(id, parent.id, parent.path, origin, kind, one_line(meta.name, 200)),
            *(meta.description, mark, time.time()),
        )
        self._store.execute("INSERT INTO run_contents (run_id, plan) VALUES (?, '')", id)
        self.set_plan(id, plan)
        return id

    def set(self, id: str, **columns: object) -> None:
        assignments = "".join(f"{column} = ?, " for column in columns)
        sql = f"UPDATE runs SET {assignments}updated_at = ? WHERE id = ?"
        self._store.execute(sql, *columns.values(), time.time(), id)
        self._store.touch("run", id)

    def warn_once(self, id: str, warning: str) -> None:
        """Keeps any warning that is there, since editors announce each new text."""
        if self._store.value("SELECT warning IS NULL FROM runs WHERE id = ?", id):
            self.set(id, warning=warning)

    def set_plan(self, id: str, plan: Plan) -> None:
        sql = "UPDATE run_contents SET plan = ? WHERE run_id = ?"
        self._store.execute(sql, pack(plan), id)

    def set_value(self, id: str, value: str) -> None:
        self._store.execute("UPDATE run_contents SET value = ? WHERE run_id = ?", value, id)

    def reopen(self, id: str) -> None:
        """Its script will say again, as it is replayed, what it said before."""
        self.set(id, stop_reason=None, stalled=False, error=None, warning=None)
        self.set(id, phase=None, log="[]", logged=0)

    def end(self, id: str, ending: Ending) -> None:
        if ending.value is not None:
            self.set_value(id, ending.value)
        if ending.stop_reason != "budget":
            self.set(id, warning=None)
        self.set(id, stop_reason=ending.stop_reason, stalled=ending.stalled, error=ending.error)

    def delete(self, id: str) -> None:
        self._store.execute("DELETE FROM runs WHERE id = ?", id)

    def stored(self, id: str) -> StoredRun:
        row = self._whole(id)
        return StoredRun(
            id=id,
            parent=self._services.sessions.header(row["session_id"]),
            kind=row["kind"],
            name=row["name"],
            plan=unpack(row["plan"], Plan),
            mark=row["mark"],
            created_at=row["created_at"],
            stop_reason=row["stop_reason"],
            stalled=bool(row["stalled"]),
            by_model=bool(row["origin"]),
        )

    def in_full(self, id: str) -> RunInFull:
        row = self._whole(id)
        run, plan = self._view(row), unpack(row["plan"], Plan)
        return RunInFull(
            **asdict(run),
            script=plan.script,
            args=json.loads(plan.args),
            value=_value(run, json.loads(row["value"])),
        )

    def views(self, ids: Sequence[str]) -> list[Run]:
        """Those that still exist, oldest first."""
        sql = "SELECT * FROM runs WHERE id IN (SELECT value FROM json_each(?)) ORDER BY number"
        return [self._view(row) for row in self._store.rows(sql, dumps(ids))]

    def usage_of(self, child_id: str) -> Usage:
        sql = "SELECT input_tokens, cached_tokens, output_tokens, usd FROM sessions WHERE id = ?"
        return Usage(*self._store.row(sql, child_id) or ())

    def newest(self, parent_id: str | None) -> list[str]:
        where = "session_id = ?1" if parent_id else "?1 IS NULL"
        return self._ids(f"{where} ORDER BY number DESC LIMIT {MOST_LISTED}", parent_id)

    def started_by(self, origin: str) -> str | None:
        return next(iter(self._ids("origin = ?", origin)), None)

    def last_called(self, parent_id: str, name: str) -> list[str]:
        """The latest run of this name that the session's model started, if there is one."""
        where = "session_id = ? AND name = ? AND kind = 'workflow' AND origin IS NOT NULL"
        return self._ids(f"{where} ORDER BY number DESC LIMIT 1", parent_id, one_line(name, 200))

    def starting_with(self, prefix: str) -> list[str]:
        return self._ids("id >= ?1 AND id < ?1 || '~' LIMIT 10", prefix)

    def stalled_within(self, path: str) -> list[str]:
        return self._ids(f"{WITHIN} AND stalled", path)

    def unfinished_within(self, path: str) -> list[str]:
        """Those whose failed agents could be tried again are among them."""
        failed = "run_id = runs.id AND hook = 'agent' AND current AND failure IS NOT NULL"
        retry = f"EXISTS (SELECT 1 FROM journal WHERE {failed})"
        return self._ids(f"{WITHIN} AND (stop_reason IS NOT 'completed' OR {retry})", path)

    def _ids(self, where: str, *params: object) -> list[str]:
        return [row[0] for row in self._store.rows(f"SELECT id FROM runs WHERE {where}", *params)]

    def _whole(self, id: str) -> Row:
        sql = "SELECT * FROM runs JOIN run_contents ON run_id = id WHERE id = ?"
        if row := self._store.row(sql, id):
            return row
        message = f"There is no run {one_line(id)} in this workspace. `workflow/list` lists them."
        raise Refusal(Code.NOT_FOUND, message)

    def _view(self, row: Row) -> Run:
        held = self._services.holds.status(row["id"])
        status = "running" if held == "waiting" else held
        [(*totals, usd)] = self._store.rows(TOTALS, row["id"])
        started, running, completed, failed, input, cached, output = map(int, totals)
        return Run(
            id=row["id"],
            parent_id=row["session_id"],
            kind=row["kind"],
            name=row["name"],
            description=row["description"],
            status=status,
            stop_reason=row["stop_reason"],
            error=row["error"],
            phase=row["phase"],
            round=row["round"],
            verdict=self._verdict(row),
            counts=Counts(started, running if status == "running" else 0, completed, failed),
            log=tuple(json.loads(row["log"])),
            logged=row["logged"],
            warning=row["warning"],
            usage=Usage(input, cached, output, usd),
            budget=self._services.budgets.allowance(row["id"]),
            created_at=row["created_at"],
            updated_at=row["updated_at"],
        )

    def _verdict(self, row: Row) -> Verdict | None:
        """A loop that gave up has completed as a script, so its value has the last word."""
        if (row["kind"], row["stop_reason"]) != ("ralph", "completed"):
            return None
        verdict: Verdict = self._store.value(VERDICT, row["id"])
        return verdict


def _value(run: Run, stored: Json) -> Json:
    """A Ralph loop that was stopped from outside keeps its last good handoff."""
    statuses = {"budget": "budget-limited", "error": "failed", "cancelled": "cancelled"}
    if run.kind == "ralph" and stored and run.stop_reason in statuses:
        return stored | {"status": statuses[run.stop_reason]}
    return stored
