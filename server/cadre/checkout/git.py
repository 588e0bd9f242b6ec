"""What git knows about the checkout. Without a repository it knows nothing."""

import hashlib
import os
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cadre.checkout.access import Access, find_repository, git_environment
from cadre.checkout.disk import LARGEST_FILE, Version
from cadre.config.stamps import stamp_of
from cadre.errors import Code, Refusal

BLOB = "git "
"""Starts the digest of a version whose content is left with git."""

MOST_PATHSPECS = 50
PATIENCE_SECONDS = 60
INERT = ("--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
REFTABLES = "reftable/tables.list"


class Indexed(Struct, frozen=True):
    blob: str
    clean: bool
    size: int | None
    """Filters and line-end conversion make a clean file differ from its blob, and so in size."""


class Git:
    """Methods that give or take many files run git for long, so they belong in a thread."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._folder: Path | None = None
        self._in_reftables: tuple[object, str | None] = (None, None)

    def folder(self) -> Path | None:
        if not (self._folder and self._folder.exists()):
            found = find_repository(self._access.root)
            self._folder = found[1] if found else None
        return self._folder

    def branch(self) -> str | None:
        """The branch's name, or the commit if HEAD is detached."""
        with suppress(OSError):
            if folder := self.folder():
                head = (folder / "HEAD").read_bytes().decode(errors="replace").strip()
                if head == "ref: refs/heads/.invalid":
                    return self._branch_in_reftables(stamp_of(folder / REFTABLES))
                return head.removeprefix("ref: ").removeprefix("refs/heads/")
        return None

    def head(self) -> str | None:
        """The commit, if there is one yet."""
        return _line(self._run("rev-parse", "--quiet", "--verify", "HEAD"))

    def has_stash(self) -> bool:
        return bool(self._run("rev-parse", "--quiet", "--verify", "refs/stash"))

    def head_moved(self) -> int:
        """When the last commit, checkout, pull, stash or reset ended, in nanoseconds."""
        return max(map(self._modified, ("logs/HEAD", "HEAD", REFTABLES)))

    def is_busy(self) -> bool:
        """Git rewrites files under its index lock, and moves HEAD just after it lets go."""
        now = time.time_ns()
        locked, written = self._modified("index.lock"), self._modified("index")
        return abs(now - locked) < 10**10 or (
            abs(now - written) < 10**8 and self.head_moved() < written
        )

    def tracked(self) -> list[str]:
        return _names(self._run("ls-files", "-z"))

    def blobs(self, commit: str) -> dict[str, str]:
        """The id of each of the workspace's files in a commit."""
        entries = (entry.split("\t", 1) for entry in _names(self._run("ls-tree", "-rz", commit)))
        return {file: details.split()[2] for details, file in entries}

    def removed(self) -> set[str]:
        """The files that the last move of HEAD took away."""
        options = ("-r", "--name-only", "--diff-filter=D", "--relative", "-z")
        return set(_names(self._run("diff-tree", *options, "HEAD@{1}", "HEAD")))

    def index(self, files: Collection[str]) -> dict[str, Indexed]:
        """The entries of those of these files that git tracks."""
        pathspecs = files if len(files) <= MOST_PATHSPECS else ()
        blobs = {}
        for entry in _names(self._run("ls-files", "--stage", "-v", "-z", "--", *pathspecs)):
            details, file = entry.split("\t", 1)
            tag, _, blob, _ = details.split()
            if tag == "H" and file in files:  # Git does not look at files with other tags.
                blobs[file] = blob
        if not blobs:
            return {}

        options = ("--name-only", "--relative", "--ignore-submodules", "-z")
        changed = self._run("diff-files", *options, "--", *pathspecs)
        dirty = blobs.keys() if changed is None else set(_names(changed))
        sizes = self._sizes(list(blobs.values()))
        return {
            file: Indexed(blob, file not in dirty, sizes.get(blob)) for file, blob in blobs.items()
        }

    def contents(self, objects: Sequence[str]) -> dict[str, bytes]:
        """Blobs by id or as `HEAD:./file`, without those that are missing or too large."""
        sizes = self._sizes([name for name in objects if "\n" not in name])
        wanted = [name for name, size in sizes.items() if size <= LARGEST_FILE]
        output = (wanted and self._run("cat-file", "--batch", lines=wanted)) or b""
        contents, at = {}, 0
        for name in wanted if output else ():
            at = output.index(b"\n", at) + 1
            contents[name] = output[at : at + sizes[name]]
            at += sizes[name] + 1
        return contents

    def require(self, *arguments: str, given: Sequence[str] = ()) -> None:
        """Runs a command that must succeed. Names are given to git as `-z` has them."""
        try:
            self._call(arguments, "".join(f"{name}\0" for name in given), None)
        except subprocess.CalledProcessError as error:
            cause = error.stderr.decode(errors="replace").strip()
            raise Refusal(Code.INVALID_STATE, f"`git {arguments[0]}` failed: {cause}") from None

    def _branch_in_reftables(self, tables: object) -> str | None:
        """Only git can read them, so it is asked again only when they have changed."""
        if self._in_reftables[0] != tables:
            name = _line(self._run("symbolic-ref", "--quiet", "HEAD")) or self.head()
            self._in_reftables = (tables, name and name.removeprefix("refs/heads/"))
        return self._in_reftables[1]

    def _sizes(self, objects: Sequence[str]) -> dict[str, int]:
        check = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
        answers = ((objects and self._run(*check, lines=objects)) or b"").split(b"\n")
        pairs = zip(objects, answers, strict=False)
        return {name: int(size) for name, size in pairs if size.isdigit()}

    def _modified(self, name: str) -> int:
        with suppress(OSError):
            if folder := self.folder():
                return os.stat(folder / name).st_mtime_ns
        return 0

    def _run(self, *arguments: str, lines: Sequence[str] = ()) -> bytes | None:
        with suppress(OSError, subprocess.SubprocessError):
            if self.folder():
                given = "".join(f"{line}\n" for line in lines)
                return self._call(arguments, given, PATIENCE_SECONDS)
        return None

    def _call(self, arguments: Sequence[str], given: str, timeout: float | None) -> bytes:
        if not (git := self._access.program("git")):
            raise FileNotFoundError("git is not installed")
        return subprocess.run(
            [git, *INERT, *arguments],
            cwd=self._access.root,
            env=git_environment() | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"},
            input=given.encode(),
            capture_output=True,
            timeout=timeout,
            check=True,
        ).stdout


def is_same(known: Version | None, found: Version | None) -> bool:
    """Compares versions, of which the first may be one of git's."""
    if not (known and found and known.digest.startswith(BLOB) and found.content is not None):
        return known == found
    return known.mode == found.mode and is_blob(found.content, known.digest.removeprefix(BLOB))


def is_blob(content: bytes, blob: str) -> bool:
    return blob_id(content, "sha1" if len(blob) == 40 else "sha256") == blob


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest()


def _line(output: bytes | None) -> str | None:
    return output.decode(errors="replace").strip() if output else None


def _names(output: bytes | None) -> list[str]:
    return (output or b"").decode(errors="replace").split("\0")[:-1]
