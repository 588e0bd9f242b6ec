"""Reads a file as it is at one moment, and replaces it in one step."""

import errno
import os
import re
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import field, frozen

from cadre.store.blobs import digest

LARGEST_FILE = 16 * 2**20
"""What tools read and edit, and the ledger holds."""

LARGE = "large "
"""Starts the digest of a version that was too large to read."""

UNSEEN = "unseen"
"""The digest of a version from when the file was ignored, or not yet followed."""

STAGED = ".cadre-staged-"
NEW_FILE = stat.S_IFREG
"""The mode of a file whose permissions are left to the umask."""

_CAREFULLY = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


@frozen
class Version:
    """A file's content, or a link's target. A file that is absent has no version."""

    digest: str
    mode: int
    content: bytes | None = field(default=None, eq=False, repr=False)
    """`None` if it was too large to keep, or has not been loaded."""

    @staticmethod
    def of(content: bytes, mode: int) -> "Version":
        return Version(digest(content), mode, content)


def content_of(version: Version | None) -> bytes:
    return (version and version.content) or b""


def name_of(path: Path, root: Path) -> str:
    """Relative to the workspace, with forward slashes. Absolute if it is outside."""
    return path.as_posix().removeprefix(root.as_posix().rstrip("/") + "/")


def folders_of(file: str) -> list[str]:
    """Those that hold it below the workspace, innermost first."""
    names = file.split("/")
    return ["/".join(names[:depth]) for depth in range(len(names) - 1, 0, -1)]


def places_of(file: str) -> set[str]:
    """The file and every folder that holds it."""
    return {file, *folders_of(file), "."}


def is_inside(file: str) -> bool:
    return not os.path.isabs(file)


def is_database(path: Path) -> bool:
    """It must never be opened: closing any descriptor of a file drops the process's locks on it."""
    return path.name.lower().startswith("state.db") and path.parent.name.lower() == ".cadre"


def is_real(folder: Path) -> bool:
    """Whether no link leads to it. A command may put one in a folder's place at any time."""
    return os.path.realpath(folder) == str(folder)


def status(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def is_file(found: os.stat_result | None) -> bool:
    """Links count."""
    return found is not None and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode))


def stamp(found: os.stat_result | None) -> str:
    """Changes whenever the file does. A move keeps the part before the slash."""
    if found is None:
        return ""
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}/{found.st_ctime_ns}"


def time_of(stamp: str) -> int:
    return int(stamp.partition("/")[2].removesuffix("?"))


def settled_stamp(found: os.stat_result) -> str:
    """Matches nothing while the file could change again within the same tick of its clock."""
    tick = 20_000_000 if found.st_ctime_ns % 10**9 else 2 * 10**9
    return stamp(found) + "?" * (time.time_ns() - found.st_ctime_ns < tick)


def load(path: Path, found: os.stat_result | None, limit: int = LARGEST_FILE) -> Version | None:
    """Folders, pipes, devices and our own database count as absent."""
    if found is None:
        return None
    if stat.S_ISLNK(found.st_mode):
        return Version.of(os.fsencode(os.readlink(path)), found.st_mode)
    if not stat.S_ISREG(found.st_mode) or is_database(path):
        return None
    if found.st_size > limit:
        return Version(f"{LARGE}{found.st_size} {found.st_mtime_ns}", found.st_mode)
    return Version.of(read(path), found.st_mode)


def read(path: Path | str) -> bytes:
    """Neither follows a link nor waits for a pipe, should one have taken the file's place."""
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | _CAREFULLY)) as file:
        return file.read()


@contextmanager
def staging(
    path: Path, version: Version | None, server: str = ""
) -> Iterator[tuple[Callable[[], os.stat_result | None], Callable[[], None]]]:
    """Gives a slow step that prepares this version, and a quick one that puts it in place."""
    staged = path.with_name(f"{STAGED}{server}-{secrets.token_hex(4)}")

    def require_real() -> None:
        if not is_real(path.parent):
            raise OSError(errno.ELOOP, "Its folder has been replaced by a link")

    def prepare() -> os.stat_result | None:
        require_real()
        if version:
            path.parent.mkdir(parents=True, exist_ok=True)
            _create(staged, version, status(path))
        return status(staged)

    def commit() -> None:
        require_real()
        if version:
            os.replace(staged, path)
        else:
            path.unlink()

    try:
        yield prepare, commit
    finally:
        with suppress(OSError):
            staged.unlink()


def stager_of(file: str) -> str | None:
    """The server that staged this file, if it is a staged one."""
    found = re.fullmatch(rf"{re.escape(STAGED)}([0-9a-f]+)-[0-9a-f]+", file.rpartition("/")[2])
    return found[1] if found else None


def _create(path: Path, version: Version, replaced: os.stat_result | None) -> None:
    if stat.S_ISLNK(version.mode):
        path.symlink_to(os.fsdecode(content_of(version)))
        return

    with open(path, "xb") as file:
        if replaced and hasattr(os, "fchown"):
            with suppress(PermissionError):
                os.fchown(file.fileno(), replaced.st_uid, replaced.st_gid)
        if version.mode != NEW_FILE:
            path.chmod(stat.S_IMODE(version.mode))
        file.write(content_of(version))
        file.flush()
        os.fsync(file.fileno())
