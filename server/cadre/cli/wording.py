"""The few words in which the terminal describes work."""

from cadre.agent.views import Session
from cadre.models.messages import Usage
from cadre.workflows.protocol import Run

FAILURES = ("error", "max-tokens", "refusal", "budget")
GAVE_UP = {"blocked": "blocked", "budget-limited": "max-rounds"}


def state(work: Session | Run) -> str:
    if isinstance(work, Run) and work.verdict in GAVE_UP:
        return GAVE_UP[work.verdict]
    return work.stop_reason or work.status


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spending(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    if tokens < 1000:
        text = count(tokens, "token")
    else:
        text = f"{tokens / 1e3:.1f}k tokens" if tokens < 999_950 else f"{tokens / 1e6:.2f}M tokens"
    if not usage.usd:
        return text
    return f"{text}, ${usage.usd:.{2 if usage.usd >= 0.1 else 4}f}"


def unseen_log(run: Run, before: Run | None) -> list[str]:
    """A run keeps only its latest lines, and counts from nought again when it is resumed."""
    fresh = run.logged - (before.logged if before and before.logged <= run.logged else 0)
    kept = run.log[-fresh:] if fresh else ()
    gap = [f"({count(fresh - len(kept), 'earlier line')} not kept)"] if fresh > len(kept) else []
    return [*gap, *(line for entry in kept for line in entry.splitlines())]
