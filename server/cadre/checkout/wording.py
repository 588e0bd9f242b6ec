"""Lists in messages, kept short."""

from collections.abc import Sequence


def name_some(names: Sequence[str], most: int = 4) -> str:
    """Such as `a`, `a and b`, or `a, b and 7 more`."""
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
