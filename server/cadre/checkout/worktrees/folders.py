"""Where worktrees are. No path comes from the database, which may have come with a clone."""

import os
from pathlib import Path
from urllib.parse import quote, unquote

from cadre.checkout.access import real
from cadre.config.settings import data_folder
from cadre.store.blobs import digest


def folder_of(root: Path, session_id: str) -> Path:
    return _home() / (_prefix(root) + quote(session_id, safe=""))


def owners(root: Path) -> list[str]:
    """The sessions that have a worktree of this workspace on the disk, or the remains of one."""
    prefix = _prefix(root)
    names = {path.stem for path in _home().glob(f"{prefix}*") if path.suffix in ("", ".db")}
    return sorted(unquote(name.removeprefix(prefix)) for name in names)


def left_behind(root: Path) -> dict[str, Path]:
    """By session, the worktrees of other paths. This workspace may have been at one of them."""
    prefix = _prefix(root)
    others = (path.with_suffix("") for path in _home().glob("*-*.db"))
    return {unquote(p.name.partition("-")[2]): p for p in others if not p.name.startswith(prefix)}


def _home() -> Path:
    return real(data_folder() / "worktrees")


def _prefix(root: Path) -> str:
    return f"{digest(os.fsencode(root))[:12]}-"
