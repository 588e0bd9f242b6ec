"""Walks through a whole folder: to list what git does not ignore, or to make it removable."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def unignored(top: Path, **options: Any) -> Iterator[str]:
    """The paths of `top` and of what is below it, hidden ones too. The options are rignore's."""
    import rignore

    entries = rignore.walk(top, ignore_hidden=False, **options)
    while True:
        try:
            yield str(next(entries))
        except StopIteration:
            return
        except (OSError, ValueError):  # An unreadable folder, a bad rule or a non-UTF-8 name.
            continue


def open_up(top: Path) -> None:
    """Package managers, Go's for one, leave folders that cannot be emptied as they are."""
    for parent, names, _ in os.walk(top):
        for name in names:
            with suppress(OSError):
                if not os.path.islink(path := os.path.join(parent, name)):
                    os.chmod(path, 0o700)
