"""The few words in which the terminal describes work."""

from cadre.agent.views import Session
from cadre.models.messages import Usage

FAILURES = ("error", "max-tokens", "refusal", "budget")


def state(session: Session) -> str:
    return session.stop_reason or session.status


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
