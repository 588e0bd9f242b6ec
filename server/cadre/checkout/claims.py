"""Who means to write where. Claims warn: they never lock a file or grant a write."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from cadre.checkout.scopes import covers, normalise
from cadre.checkout.writers import Writer
from cadre.store.database import Store
from cadre.store.holds import Holds
from cadre.wire.fields import NoParams


class Claim(Struct, frozen=True):
    id: str
    session_id: str
    label: str
    path: str
    """The owner's `Writer.path`."""
    scopes: tuple[str, ...]
    task: str | None = None
    """Plain words that name the task."""

    @property
    def owner(self) -> Writer:
        return Writer(self.session_id, self.label, self.path)

    @property
    def title(self) -> str:
        return f"{self.label} ({self.task})" if self.task else self.label

    def covers(self, file: str, ignore_case: bool) -> bool:
        return any(covers(scope, file, ignore_case) for scope in self.scopes)


class ClaimList(Struct, frozen=True):
    claims: tuple[Claim, ...]


class Claims:
    def __init__(self, root: Path, store: Store, holds: Holds) -> None:
        self._root = root
        self._store = store
        self._holds = holds
        self._ignore_case: bool | None = None

    @property
    def ignore_case(self) -> bool:
        """Whether the file system does. The database tells, and no claim is older than that."""
        if self._ignore_case is None and self._store.exists:
            self._ignore_case = self._store.file.with_name(self._store.file.name.upper()).exists()
        return bool(self._ignore_case)

    def parse(self, scopes: Sequence[str]) -> tuple[str, ...]:
        return normalise(scopes, self._root)

    def put(self, id: str, owner: Writer, scopes: tuple[str, ...], task: str | None = None) -> None:
        """Inside a transaction. Without a task, it counts only while its owner is live."""
        if not scopes or owner.isolated:
            self.drop(id)
            return
        self._store.execute(
            "REPLACE INTO claims (id, session_id, label, path, scopes, task) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            *(id, owner.session_id, owner.label, owner.path, json.dumps(scopes), task),
        )
        self._store.touch("claim", id)

    def drop(self, id: str) -> None:
        if self._store.execute("DELETE FROM claims WHERE id = ?", id).rowcount:
            self._store.touch("claim", id)

    def live(self) -> list[Claim]:
        """Oldest first."""
        rows = self._store.rows(
            "SELECT claims.*, NULL AS server FROM claims WHERE task IS NOT NULL UNION ALL "
            "SELECT claims.*, server FROM holds CROSS JOIN claims ON session_id = holds.id "
            "WHERE task IS NULL ORDER BY number"
        )
        dead = {s for s in {row["server"] for row in rows} if s and not self._holds.alive(s)}
        return [_claim(*row[1:-1]) for row in rows if row["server"] not in dead]

    def covering(self, file: str, claims: Sequence[Claim]) -> list[Claim]:
        return [claim for claim in claims if claim.covers(file, self.ignore_case)]

    async def listing(self, params: NoParams) -> ClaimList:
        """Lists the live claims of every agent in the workspace."""
        return ClaimList(tuple(self.live()))


@lru_cache(maxsize=1024)
def _claim(id: str, session_id: str, label: str, path: str, scopes: str, task: str | None) -> Claim:
    return Claim(id, session_id, label, path, tuple(json.loads(scopes)), task)
