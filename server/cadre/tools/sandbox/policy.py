"""What one command may see and write, worked out from the workspace."""

import os
from pathlib import Path

from msgspec import Struct

from cadre.checkout.access import Access, real
from cadre.tools.sandbox.scratch import Scratch, is_placeholder
from cadre.tools.sandbox.survey import Found


class Policy(Struct, frozen=True):
    """Every path is real. All that is not named here can be read, but not written."""

    root: Path
    scratch: Scratch
    writable: bool = False
    network: bool = False
    hidden: list[Path] = []
    protected: list[Path] = []
    """Read-only, although they are in the workspace."""
    repository: list[Path] = []
    """Folders outside the workspace that git needs."""
    worktree: Path | None = None
    """The one that holds the workspace. It can be read, although Cadre's data is hidden."""
    swapped: dict[Path, Path] = {}
    """For Linux only: files, and what the command sees in their place."""

    def pinned(self) -> list[Path]:
        """Folders that must not be renamed, which would carry a path away from its protection."""
        inside = (path for path in (*self.hidden, *self.protected) if self.root in path.parents)
        depth = len(self.root.parts)
        parents = {parent for path in inside for parent in path.parents[:-depth]}
        return sorted(parents) if self.writable else []


def hidden_paths(access: Access, found: Found) -> list[Path]:
    named = (*found.secrets, *access.private_paths())
    return [real(path) for path in named if os.path.exists(path) and not is_placeholder(path)]


def protected_paths(access: Access, found: Found, hidden: list[Path]) -> list[Path]:
    """Only the topmost: one that was mounted below a hidden folder would show through."""
    root = access.root
    named = [*(root / name for name in access.git().protected), *access.own_paths()]
    inside = {path for path in (*named, *found.protected) if root in path.parents}
    covered = {*inside, *(path for path in hidden if root in path.parents)}
    return sorted(path for path in inside if covered.isdisjoint(path.parents))


def repository_folders(access: Access) -> list[Path]:
    git = access.git()
    folders = [git.top, *git.folders] if git.top else []
    return [*folders, access.origin.root] if access.origin else folders
