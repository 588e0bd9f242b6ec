"""Tells when a file of settings must be read again."""

import os
from pathlib import Path


def stamp_of(path: Path) -> object:
    """A value that changes when the file does. Links are followed."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
