"""The `{a,b}` of write scopes and globs."""

import re
from collections.abc import Iterator

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def alternatives(pattern: str) -> Iterator[str]:
    """In order. A short pattern can have billions, so take only as many as are allowed."""
    pending = [pattern]
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            head, tail = text[: braces.start()], text[braces.end() :]
            pending += [head + choice + tail for choice in reversed(braces[1].split(","))]
        else:
            yield text
