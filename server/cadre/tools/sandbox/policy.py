"""What one command may see and write, in terms that every system's sandbox can enforce."""

from pathlib import Path

from msgspec import Struct

from cadre.tools.sandbox.scratch import Scratch


class Policy(Struct, frozen=True):
    """Every path is real. All that is not named here can be read, but not written."""

    root: Path
    writable: bool
    network: bool
    scratch: Scratch
    hidden: list[Path]
    protected: list[Path]
    """Read-only, although they are in the workspace."""
    repository: list[Path]
    """Folders outside the workspace that git needs."""
    worktree: Path | None = None
    """The one that holds the workspace. It can be read, although Cadre's data is hidden."""

    def pinned(self) -> list[Path]:
        """Folders that must not be renamed, which would carry a path away from its protection."""
        inside = (path for path in (*self.hidden, *self.protected) if self.root in path.parents)
        depth = len(self.root.parts)
        parents = {parent for path in inside for parent in path.parents[:-depth]}
        return sorted(parents) if self.writable else []
