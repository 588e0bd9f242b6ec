"""Glob patterns, matched in time that no pattern can make explode."""

import fnmatch
import re
from itertools import islice, takewhile

from cadre.checkout.braces import alternatives
from cadre.errors import Code, Refusal

MOST_ALTERNATIVES = 64


class Glob:
    """`*`, `?` and `[...]` stay within a name, `**` is any number of folders, `{a,b}` is either."""

    def __init__(self, pattern: str) -> None:
        self._alternatives = [
            [_compile(name) for name in names if name not in ("", ".")]
            for names in (alternative.split("/") for alternative in _expand(pattern))
        ]

    def matches(self, path: str) -> bool:
        names = path.split("/")
        return any(_matches(parts, names) for parts in self._alternatives)


def split_base(pattern: str) -> tuple[str, str]:
    """The folder that the pattern names outright, and the rest of it."""
    names = pattern.split("/")
    literal = list(takewhile(lambda name: not re.search(r"[*?\[{]", name), names[:-1]))
    return "".join(f"{name}/" for name in literal), "/".join(names[len(literal) :])


def _expand(pattern: str) -> list[str]:
    patterns = list(islice(alternatives(pattern), MOST_ALTERNATIVES + 1))
    if len(patterns) > MOST_ALTERNATIVES:
        message = f"The pattern has over {MOST_ALTERNATIVES} alternatives. Use fewer braces."
        raise Refusal(Code.LIMIT_EXCEEDED, message)
    return patterns


def _compile(name: str) -> re.Pattern[str] | None:
    """None stands for `**`. A name also matches itself, for folders such as `[id]`."""
    if name == "**":
        return None
    return re.compile(rf"{re.escape(name)}\Z|{fnmatch.translate(name)}")


def _matches(parts: list[re.Pattern[str] | None], names: list[str]) -> bool:
    if not parts or (parts[-1] and not parts[-1].match(names[-1])):
        return False

    reached = [0]
    for part in parts:
        if part:
            reached = [at + 1 for at in reached if at < len(names) and part.match(names[at])]
        else:
            # At the end, `**` must take at least the file's own name.
            reached = list(range(reached[0], len(names)))
        if not reached:
            return False
    return parts[-1] is None or reached[-1] == len(names)
