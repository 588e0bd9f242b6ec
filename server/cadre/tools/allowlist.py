"""Decides whether `allow_commands` covers a command.

Only a small, literal part of the shell's grammar is understood. Anything else, such as a variable,
a substitution, a wildcard or a redirection to a file, is not covered.
"""

import re
import shlex
from collections.abc import Sequence

# PowerShell takes typographic quotes for real ones.
QUOTES = "\u2018-\u201e"
WORD = rf"""(?:[\w./:=+,@%^-]|'[^'{QUOTES}]*'|"[^"$`\\{QUOTES}]*")++"""
TOKEN = re.compile(
    r"(?P<blank>[ \t]++|(?<=[ \t])(?:2>&1|2?> ?/dev/null)(?![^ \t\n;&|]))"
    r"|(?P<separator>&&|\|\||[;|\n])"
    rf"|(?P<word>{WORD})"
)


def is_listed(command: str, entries: Sequence[str]) -> bool:
    """Whether it is an entry, or each of its parts begins with all the words of one."""
    if command.strip() in entries:
        return True

    prefixes = [parts[0] for parts in map(_parts, entries) if len(parts) == 1]
    parts = _parts(command) if prefixes else []
    return bool(parts) and all(
        any(part[: len(prefix)] == prefix for prefix in prefixes) for part in parts
    )


def _parts(command: str) -> list[list[str]]:
    """The words of each simple command. Empty if anything in it is not literal."""
    parts: list[list[str]] = [[]]
    position = 0
    while position < len(command):
        if not (token := TOKEN.match(command, position)):
            return []
        if token["separator"]:
            parts.append([])
        elif token["word"]:
            parts[-1] += shlex.split(token["word"])
        position = token.end()
    return [part for part in parts if part]
