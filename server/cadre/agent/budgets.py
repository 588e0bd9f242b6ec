"""Limits on what a subtree or a run may spend, checked before each model request."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated

from msgspec import Struct

from cadre.agent.header import Header
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.store.database import Row, Store
from cadre.store.holds import lineage
from cadre.wire.fields import Count, Within

CACHED_WEIGHT = 0.1
NOTHING = Usage()


class Budget(Struct, frozen=True):
    """A total, which includes what has been spent already. Cached input counts a tenth."""

    tokens: Count | None = None
    usd: Annotated[float, Within(0)] | None = None

    def __post_init__(self) -> None:
        if self.tokens is None and self.usd is None:
            raise ValueError("needs `tokens` or `usd`")


class Allowance(Struct, frozen=True):
    """A budget, and how much of it is gone."""

    spent_tokens: int
    spent_usd: float
    renews: Annotated[bool, "It is the default, which starts afresh when the user writes."]
    tokens: int | None = None
    usd: float | None = None


class OutOfBudget(Refusal):
    """Work that meets this stops with `budget`, and can be resumed where it was."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.BUDGET_EXHAUSTED, message)


def counted_tokens(usage: Usage) -> float:
    return usage.input_tokens + usage.output_tokens - usage.cached_tokens * (1 - CACHED_WEIGHT)


def covering(header: Header) -> tuple[str, ...]:
    """The ids of every session and run whose budget may cover this session."""
    return (*lineage(header.path), *header.runs)


class Budgets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_flight: dict[str, tuple[int, int]] = {}
        """Tokens and microdollars, by budget."""

    def set(
        self, id: str, session_id: str, budget: Budget, spent: Usage = NOTHING, renews: bool = False
    ) -> None:
        """`id` is a session's or a run's. `spent` counts if it had no budget before."""
        self._store.execute(
            "INSERT INTO budgets (id, session_id, tokens, usd, renews, spent_tokens, spent_usd) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) "
            "ON CONFLICT DO UPDATE SET tokens = ?3, usd = ?4, renews = ?5",
            *(id, session_id, budget.tokens, budget.usd, renews),
            *(counted_tokens(spent), spent.usd or 0),
        )

    def renew(self, id: str, tokens: int) -> None:
        self._store.execute(
            "UPDATE budgets SET tokens = ?, usd = NULL, spent_tokens = 0, spent_usd = 0 "
            "WHERE id = ? AND renews",
            *(tokens, id),
        )

    def allowance(self, id: str) -> Allowance | None:
        row = self._store.row("SELECT * FROM budgets WHERE id = ?", id)
        return _allowance(row) if row else None

    def binding(self, ids: tuple[str, ...]) -> list[Allowance]:
        return list(map(_allowance, self._rows(ids)))

    def check(self, ids: tuple[str, ...]) -> None:
        self._require_room(self._rows(ids))

    def allows(self, ids: tuple[str, ...]) -> bool:
        return not any(_limit_reached(row) for row in self._rows(ids))

    async def wait_for_room(
        self, ids: tuple[str, ...], unpriced_model: str | None
    ) -> tuple[str, ...]:
        """Waits while the requests in flight might use up what is left. Gives the ids that bind."""
        while True:
            rows = self._rows(ids)
            self._require_room(rows, unpriced_model)
            if not any(map(self._spoken_for, rows)):
                return tuple(row["id"] for row in rows)
            await self._store.changed()

    @contextmanager
    def reserving(self, ids: tuple[str, ...], estimate: Usage) -> Iterator[None]:
        """Counts a request as in flight. One server runs a whole tree, so it is not stored."""
        tokens, microdollars = round(counted_tokens(estimate)), round((estimate.usd or 0) * 1e6)
        self._add_in_flight(ids, tokens, microdollars)
        try:
            yield
        finally:
            self._add_in_flight(ids, -tokens, -microdollars)
            self._store.announce()

    def charge(self, ids: tuple[str, ...], usage: Usage) -> None:
        self._store.execute(
            "UPDATE budgets SET spent_tokens = spent_tokens + ?1, spent_usd = spent_usd + ?2 "
            f"WHERE {_binding(len(ids), first=3)}",
            *(counted_tokens(usage), usage.usd or 0, *ids),
        )

    def _require_room(self, rows: list[Row], unpriced_model: str | None = None) -> None:
        for row in rows:
            if limit := _limit_reached(row):
                raise _used_up(row, limit)
            if unpriced_model and row["tokens"] is None:
                raise Refusal(
                    Code.INVALID_CONFIG,
                    f"A budget in dollars cannot be kept, because the prices of {unpriced_model} "
                    "are unknown. Set its endpoint's `prices`, or give a budget in tokens.",
                )

    def _add_in_flight(self, ids: tuple[str, ...], tokens: int, microdollars: int) -> None:
        for id in ids:
            before = self._in_flight.pop(id, (0, 0))
            if any(after := (before[0] + tokens, before[1] + microdollars)):
                self._in_flight[id] = after

    def _spoken_for(self, row: Row) -> bool:
        tokens, microdollars = self._in_flight.get(row["id"], (0, 0))
        return bool(_limit_reached(row, tokens, microdollars / 1e6))

    def _rows(self, ids: tuple[str, ...]) -> list[Row]:
        return self._store.rows(f"SELECT * FROM budgets WHERE {_binding(len(ids))}", *ids)


@cache
def _binding(count: int, first: int = 1) -> str:
    """Of the listed budgets, a root's default binds only if the user gave none of the others."""
    listed = f"id IN ({', '.join(f'?{first + number}' for number in range(count))})"
    return f"{listed} AND renews = (SELECT min(renews) FROM budgets WHERE {listed})"


def _allowance(row: Row) -> Allowance:
    spent = round(row["spent_tokens"]), row["spent_usd"]
    return Allowance(*spent, bool(row["renews"]), row["tokens"], row["usd"])


def _limit_reached(row: Row, more_tokens: int = 0, more_usd: float = 0) -> str | None:
    if row["tokens"] is not None and row["spent_tokens"] + more_tokens >= row["tokens"]:
        return f"{row['tokens']:,} tokens"
    if row["usd"] is not None and row["spent_usd"] + more_usd >= row["usd"]:
        return f"${row['usd']:g}"
    return None


def _used_up(row: Row, limit: str) -> OutOfBudget:
    owner = f"{'session' if row['id'] == row['session_id'] else 'run'} {row['id']}"
    renewal = ", or write to it, which starts its budget afresh" if row["renews"] else ""
    return OutOfBudget(
        f"The budget of {owner}, {limit}, is used up. Nothing is lost: "
        f"resume it with a larger budget{renewal}."
    )
