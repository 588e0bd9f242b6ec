"""Makes a git worktree that is a copy of the checkout, and takes it away. It belongs in a thread.

Files are copied, not checked out: so uncommitted work comes along, byte for byte.
"""

import os
import posixpath
import shutil
import stat
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from anyio.from_thread import check_cancelled

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.disk import Version
from cadre.checkout.git import Git, is_blob
from cadre.checkout.tracking.tree import Tree
from cadre.checkout.walks import open_up
from cadre.errors import Code, Refusal

_registering = threading.Lock()
"""Git fails to add a worktree while its record of another is half written."""


def require_commit(access: Access) -> None:
    if not access.program("git"):
        problem = "git, which is not installed. Install it"
    elif not access.git().top:
        problem = f"a git repository, and {access.root} is not in one. Run `git init` and commit"
    elif not (git := Git(access)).head():
        git.require("rev-parse", "--git-dir")  # It may refuse the whole repository, and say why.
        problem = "a commit to start from, and this repository has none. Make one"
    else:
        return
    message = f"A worktree needs {problem}, or work without a worktree."
    raise Refusal(Code.INVALID_STATE, message)


def cut(origin: Access, copy: Access, unsaved: Mapping[str, Version]) -> dict[str, str]:
    """`copy` is the workspace's counterpart in the worktree.

    Gives the blob of each file that is as it was committed, by the stamp of its copy.
    """
    top, folder = origin.git().top, copy.worktree
    assert top and folder
    whole = origin.at(top)
    git = Git(whole)
    with _registering:
        git.require("worktree", "add", "--detach", "--no-checkout", str(folder), "HEAD")
    copy.root.mkdir(parents=True, exist_ok=True)

    blobs = Git(origin).blobs(f"worktrees/{folder.name}/HEAD")
    files = Tree(origin, Git(origin)).survey({}).changed
    committed = _copy(files, origin.root, copy.root, blobs)
    for file, version in unsaved.items():
        with disk.staging(copy.root / file, version) as (prepare, commit):
            prepare()
            commit()

    inside = origin.root.relative_to(top).as_posix() + "/" if origin.root != top else ""

    def visible(files: list[str]) -> tuple[list[str], list[str]]:
        """Those around the workspace and those in it, each by its own `secret_files`."""
        around = whole.without_secrets(file for file in files if not file.startswith(inside))
        own = (file.removeprefix(inside) for file in files if file.startswith(inside))
        return around, [inside + file for file in origin.without_secrets(own)]

    # Around a workspace that is a subfolder there may be a whole home folder: only what is tracked.
    if inside:
        _copy(visible(git.tracked())[0], top, folder, {})

    # Nobody has worked in it yet. This is the last time that Cadre runs git there.
    there = Git(origin.at(folder))
    there.require("read-tree", "HEAD")
    tracked = there.tracked()
    left_out = sorted(set(tracked).difference(*visible(tracked)))
    there.require("update-index", "--skip-worktree", "-z", "--stdin", given=left_out)
    there.require("update-index", "-q", "--ignore-submodules", "--refresh")
    return committed


def remove(origin: Access, folder: Path) -> None:
    """`git worktree remove` balks at a half-made one, and `prune` would take the user's too."""
    for shared in origin.git().folders[1:]:
        with _registering, suppress(FileNotFoundError):
            shutil.rmtree(shared / "worktrees" / folder.name)
    with suppress(FileNotFoundError):
        open_up(folder)
        shutil.rmtree(folder)


def _copy(
    files: Iterable[str], source: Path, target: Path, blobs: Mapping[str, str]
) -> dict[str, str]:
    committed = {}
    for folder, names in groupby(files, posixpath.dirname):
        check_cancelled()
        if not (disk.is_real(source / folder) and os.path.isdir(source / folder)):
            continue
        (target / folder).mkdir(parents=True, exist_ok=True)
        for file in names:
            with suppress(FileNotFoundError, PermissionError):
                content = _copy_file(f"{source}/{file}", new := f"{target}/{file}")
                if content is not None and file in blobs and is_blob(content, blobs[file]):
                    committed[disk.stamp(disk.status(new))] = blobs[file]
    return committed


def _copy_file(old: str, new: str) -> bytes | None:
    """Gives the content of a plain file. For small ones `copy2` takes twice as long."""
    found = os.lstat(old)
    if not stat.S_ISREG(found.st_mode) or found.st_size > disk.LARGEST_FILE:
        if disk.is_file(found):
            shutil.copy2(old, new, follow_symlinks=False)
        return None
    content = disk.read(old)
    with open(new, "xb") as file:
        file.write(content)
    os.chmod(new, found.st_mode)
    os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))
    return content
