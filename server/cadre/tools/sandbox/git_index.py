"""A copy of git's index in which hidden files count as unchanged.

With the real one, `git status` would list every tracked secret as modified, and `git diff` would
print its committed text as removed lines.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from cadre.checkout.access import Access
from cadre.checkout.git import INERT
from cadre.config.stamps import stamp_of


class IndexCopy:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._lock = threading.Lock()
        self._made_from: object = None
        self._needed = False

    def swap(self, hidden: list[Path], folder: Path, env: dict[str, str]) -> dict[Path, Path]:
        """Blocks. Maps the index to its copy in `folder`, if any hidden file is tracked."""
        layout = self._access.git()
        if not layout.top or self._access.worktree:  # Its index passes over secrets already.
            return {}
        names = [str(path) for path in hidden if path.is_relative_to(layout.top)]
        index, copy = layout.folders[0] / "index", folder / "index"

        with self._lock:
            made_from = (stamp_of(index), names, folder)
            if made_from != self._made_from:
                env = env | {"GIT_DIR": str(index.parent), "GIT_WORK_TREE": str(layout.top)}
                self._needed = bool(names) and self._write(index, copy, names, env)
                self._made_from = made_from
            return {index: copy} if self._needed else {}

    def _write(self, index: Path, copy: Path, names: list[str], env: dict[str, str]) -> bool:
        if not (tracked := self._git(["ls-files", "-z", "--", *names], b"", env)):
            return False

        with tempfile.TemporaryDirectory(dir=copy.parent) as folder:
            draft = shutil.copy2(index, folder)
            mark = ["update-index", "--no-split-index", "--assume-unchanged", "-z", "--stdin"]
            self._git(mark, tracked, env | {"GIT_INDEX_FILE": draft})
            os.replace(draft, copy)
        return True

    def _git(self, arguments: list[str], given: bytes, env: dict[str, str]) -> bytes:
        if not (git := self._access.program("git")):
            return b""
        command, root = [git, *INERT, *arguments], self._access.root
        return subprocess.run(command, cwd=root, env=env, input=given, capture_output=True).stdout
