"""Which paths of a workspace agents may read and write."""

import os
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from cadre.config.settings import Settings
from cadre.errors import Code, Refusal

PROTECTED = frozenset({".git", ".cadre", ".vscode", ".envrc"})


class Access:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = Path(os.path.realpath(root))
        self._settings = settings

    def resolve(self, given: str, *, write: bool = False, anywhere: bool = False) -> Path:
        """The real path that a tool may use. `anywhere` is for `full-access` sessions."""
        path = Path(os.path.realpath(self.root / given))
        if not path.is_relative_to(self.root):
            if anywhere:
                return path
            raise Refusal(Code.UNAUTHORIZED, f"{given} is outside the workspace {self.root}.")

        relative = path.relative_to(self.root).as_posix()
        if self.is_secret(relative):
            raise Refusal(Code.UNAUTHORIZED, f"{given} is hidden by the `secret_files` setting.")
        if write and self.is_protected(relative):
            raise Refusal(Code.UNAUTHORIZED, f"{given} is read-only to agents.")
        return path

    def is_secret(self, relative: str) -> bool:
        return _spec(self._settings.current().secret_files).match_file(relative)

    def is_protected(self, relative: str) -> bool:
        return not PROTECTED.isdisjoint(PurePosixPath(relative.lower()).parts)


@cache
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)
