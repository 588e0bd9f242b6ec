"""Limits on what a subtree or a run may spend, checked before each model request."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from attrs import frozen

from cadre.agent.header import Header
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.store.database import Row, Store
from cadre.store.holds import lineage
from cadre.wire.fields import Count, Within

CACHED_WEIGHT = 0.1


@frozen
class Budget:
    """A total, which includes what has been spent already. Cached input counts a tenth."""

    tokens: Count | None = None
    usd: Annotated[float, Within(0)] | None = None

    def __attrs_post_init__(self) -> None:
        if self.tokens is None and self.usd is None:
            raise ValueError("needs `tokens` or `usd`")


@frozen
class Allowance:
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
    """The ids of every session and run whose budget this session spends from."""
    return (*lineage(header.path), *header.runs)


class Budgets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tokens_in_flight: Counter[str] = Counter()
        self._microdollars_in_flight: Counter[str] = Counter()

    def set(self, id: str, session_id: str, budget: Budget, renews: bool = False) -> None:
        """`id` is a session's or a run's. Raising a budget keeps what was spent from it."""
        self._store.execute(
            "INSERT INTO budgets (id, session_id, tokens, usd, renews) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET tokens = excluded.tokens, usd = excluded.usd",
            *(id, session_id, budget.tokens, budget.usd, renews),
        )

    def renew(self, id: str, tokens: int) -> None:
        self._store.execute(
            "UPDATE budgets SET tokens = ?, usd = NULL, spent_tokens = 0, spent_usd = 0 "
            "WHERE id = ? AND renews",
            *(tokens, id),
        )

    def allowance(self, id: str) -> Allowance | None:
        for row in self._rows((id,)):
            spent = round(row["spent_tokens"]), row["spent_usd"]
            return Allowance(*spent, bool(row["renews"]), row["tokens"], row["usd"])
        return None

    def check(self, ids: tuple[str, ...], unpriced_model: str | None = None) -> None:
        """Requests in flight count as spent."""
        for row in self._rows(ids):
            id, tokens, usd = row["id"], row["tokens"], row["usd"]
            if tokens is not None and row["spent_tokens"] + self._tokens_in_flight[id] >= tokens:
                raise _used_up(row, f"{tokens:,} tokens")
            if usd is None:
                continue
            if row["spent_usd"] + self._microdollars_in_flight[id] / 1e6 >= usd:
                raise _used_up(row, f"${usd:g}")
            if unpriced_model and tokens is None:
                raise Refusal(
                    Code.INVALID_CONFIG,
                    f"A budget in dollars cannot be kept, because the prices of {unpriced_model} "
                    "are unknown. Set its endpoint's `prices`, or give a budget in tokens.",
                )

    def allows(self, ids: tuple[str, ...]) -> bool:
        try:
            self.check(ids)
        except OutOfBudget:
            return False
        return True

    @contextmanager
    def reserve(self, ids: tuple[str, ...], estimate: Usage) -> Iterator[None]:
        """One server runs a whole tree, so requests in flight need not be stored."""
        tokens = Counter(dict.fromkeys(ids, round(counted_tokens(estimate))))
        microdollars = Counter(dict.fromkeys(ids, round((estimate.usd or 0) * 1e6)))
        self._tokens_in_flight += tokens
        self._microdollars_in_flight += microdollars
        try:
            yield
        finally:
            self._tokens_in_flight -= tokens
            self._microdollars_in_flight -= microdollars

    def charge(self, ids: tuple[str, ...], usage: Usage) -> None:
        self._store.execute(
            "UPDATE budgets SET spent_tokens = spent_tokens + ?, spent_usd = spent_usd + ? "
            f"WHERE id IN ({_marks(ids)})",
            *(counted_tokens(usage), usage.usd or 0, *ids),
        )

    def _rows(self, ids: tuple[str, ...]) -> list[Row]:
        return self._store.rows(f"SELECT * FROM budgets WHERE id IN ({_marks(ids)})", *ids)


def _marks(ids: tuple[str, ...]) -> str:
    return ",".join("?" * len(ids))


def _used_up(row: Row, limit: str) -> OutOfBudget:
    owner = f"{'session' if row['id'] == row['session_id'] else 'run'} {row['id']}"
    renewal = ", or write to it, which starts its budget afresh" if row["renews"] else ""
    return OutOfBudget(
        f"The budget of {owner}, {limit}, is used up. Nothing is lost: "
        f"resume it with a larger budget{renewal}."
    )
