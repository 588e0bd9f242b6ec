"""The files that a request's `paths` stand for."""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from cadre.checkout import disk
from cadre.checkout.access import real
from cadre.errors import Code, Refusal


class Selector:
    """Without paths it takes every file."""

    def __init__(self, root: Path, paths: Sequence[str] | None = None) -> None:
        self._wanted = None if paths is None else {name_in(root, given): given for given in paths}

    def takes(self, file: str) -> bool:
        return self._wanted is None or not disk.places_of(file).isdisjoint(self._wanted)

    def require_among(self, files: Iterable[str], session_id: str) -> None:
        places = {place for file in files for place in disk.places_of(file)}
        for name, given in (self._wanted or {}).items():
            if name not in places:
                message = f"Session {session_id} has no changes in {given}. Its diff names them."
                raise Refusal(Code.NOT_FOUND, message)


def name_in(root: Path, given: str) -> str:
    path = Path(given)
    if path.is_absolute() and "\0" not in given:
        return "." if real(path) == root else disk.name_of(real(path.parent) / path.name, root)
    return posixpath.normpath(path.as_posix())
