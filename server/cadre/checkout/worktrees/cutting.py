"""Makes a git worktree that is a copy of the checkout, and takes it away. It belongs in a thread.

Files are copied, not checked out: so uncommitted work comes along, byte for byte.
"""

import os
import posixpath
import shutil
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from anyio.from_thread import check_cancelled

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.disk import Version
from cadre.checkout.git import Git
from cadre.checkout.tracking.tree import Tree
from cadre.errors import Code, Refusal

_registering = threading.Lock()
"""Git fails to add a worktree while its record of another is half written."""


def require_commit(access: Access) -> None:
    if not access.program("git"):
        problem = "git, which is not installed. Install it"
    elif not access.git().top:
        problem = f"a git repository, and {access.root} is not in one. Run `git init` and commit"
    elif not Git(access).head():
        problem = "a commit to start from, and this repository has none. Make one"
    else:
        return
    message = f"A worktree needs {problem}, or work without a worktree."
    raise Refusal(Code.INVALID_STATE, message)


def cut(origin: Access, copy: Access, unsaved: Mapping[str, Version]) -> None:
    """`copy` is the workspace's counterpart in the worktree."""
    top, folder = origin.git().top, copy.worktree
    assert top and folder
    whole = origin.at(top)
    git = Git(whole)
    with _registering:
        git.change("worktree", "add", "--detach", "--no-checkout", str(folder), "HEAD")
    copy.root.mkdir(parents=True, exist_ok=True)

    _copy(Tree(origin, Git(origin)).survey({}).changed, origin.root, copy.root)
    for file, version in unsaved.items():
        with disk.staging(copy.root / file, version) as (prepare, commit):
            prepare()
            commit()

    inside = origin.root.relative_to(top).as_posix() + "/" if origin.root != top else ""

    def is_around(file: str) -> bool:
        return not file.startswith(inside)

    def is_secret(file: str) -> bool:
        return (whole if is_around(file) else origin).is_secret(file.removeprefix(inside))

    # Around a workspace that is a subfolder there may be a whole home folder: only what is tracked.
    _copy((file for file in git.tracked() if is_around(file) and not is_secret(file)), top, folder)

    # Nobody has worked in it yet. This is the last time that Cadre runs git there.
    there = Git(origin.at(folder))
    there.change("read-tree", "HEAD")
    left_out = list(filter(is_secret, there.tracked()))
    there.change("update-index", "--skip-worktree", "-z", "--stdin", given=left_out)
    there.change("update-index", "-q", "--ignore-submodules", "--refresh")


def remove(origin: Access, folder: Path) -> None:
    """`git worktree remove` balks at a half-made one, and `prune` would take the user's too."""
    for shared in origin.git().folders[1:]:
        with _registering, suppress(FileNotFoundError):
            shutil.rmtree(shared / "worktrees" / folder.name)
    with suppress(FileNotFoundError):
        _open_up(folder)
        shutil.rmtree(folder)


def _copy(files: Iterable[str], source: Path, target: Path) -> None:
    for folder, names in groupby(files, posixpath.dirname):
        check_cancelled()
        if not (disk.is_real(source / folder) and os.path.isdir(source / folder)):
            continue
        (target / folder).mkdir(parents=True, exist_ok=True)
        for file in names:
            with suppress(FileNotFoundError, PermissionError):
                if disk.is_file(disk.status(old := f"{source}/{file}")):
                    shutil.copy2(old, f"{target}/{file}", follow_symlinks=False)


def _open_up(folder: Path) -> None:
    """Package managers, Go's for one, leave folders that cannot be emptied as they are."""
    for parent, names, _ in os.walk(folder):
        for name in names:
            if not os.path.islink(path := os.path.join(parent, name)):
                os.chmod(path, 0o700)
