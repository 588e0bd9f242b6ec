"""A policy as a bubblewrap command line, for Linux."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cadre.checkout.access import real
from cadre.tools.process import script
from cadre.tools.sandbox.policy import Policy
from cadre.tools.sandbox.scratch import is_placeholder

ISOLATION = (
    "--die-with-parent",
    "--unshare-pid",
    "--as-pid-1",  # Its own init outlives it, and stays a zombie in containers that reap nothing.
    "--unshare-ipc",
    "--unshare-uts",
    *("--cap-drop", "ALL"),  # Run as root, bubblewrap would keep them.
)

Mounts = dict[Path, tuple[str | Path, ...]]
"""For each place, the option that mounts something there."""


def command_line(program: str, policy: Policy) -> list[str]:
    line: list[str | Path] = [program, *ISOLATION, "--chdir", policy.root]
    if policy.network:
        line[:0] = script(Path(__file__).with_name("landlock.py"))
    else:
        line.append("--unshare-net")
    if sys.platform == "linux" and os.getuid() == 0 and policy.root.stat().st_uid != 0:
        line += ["--cap-add", "CAP_DAC_OVERRIDE"]  # Root in a container, on a user's checkout.

    root = policy.root
    mounts = _system(policy)
    if policy.worktree:
        mounts[policy.worktree] = ("--ro-bind", policy.worktree)
    mounts[root] = ("--bind" if policy.writable else "--ro-bind", root)
    for path in policy.protected:
        mounts[path] = ("--ro-bind", policy.scratch.blank if is_placeholder(path) else path)
    mounts |= {path: ("--ro-bind", source) for path, source in policy.swapped.items()}
    covers = _hide(mounts, policy)
    _frame(mounts, policy)

    # A mount point cannot be renamed, even once the workspace is mounted over it. Left on top,
    # these mounts would make every rename across them fail.
    line += ["--ro-bind", "/", "/"]
    for path in reversed(policy.pinned()):
        line += ["--tmpfs", path]

    # A mount covers what was mounted below it before, so the deeper ones come later.
    for path in sorted(mounts):
        line += [*mounts[path], path]
    for path in covers:
        line += ["--remount-ro", path]
    return [*map(str, line), "--"]


def _system(policy: Policy) -> Mounts:
    """Private folders in place of those that programs share, and what is needed out of them."""
    scratch = policy.scratch
    mounts: Mounts = {
        Path("/dev"): ("--dev",),
        Path("/proc"): ("--proc",),
        Path("/run"): ("--tmpfs",),
        scratch.folder.parent: ("--bind", scratch.temp),
        real("/var/tmp"): ("--bind", scratch.temp),
        real("/tmp"): ("--bind", scratch.temp),
        scratch.folder: ("--tmpfs",),
        scratch.cache: ("--bind", scratch.cache),
    }
    mounts = {path: option for path, option in mounts.items() if os.path.isdir(path)}

    needed = {Path.home(), real("/etc/resolv.conf"), *policy.repository, *_toolchains(policy.root)}
    for path in sorted(needed):
        if path not in mounts and not _shows_host(mounts, path) and os.path.exists(path):
            mounts[path] = ("--ro-bind", path)
    return mounts


def _toolchains(root: Path) -> Iterator[Path]:
    """Where the programs are that the user's commands expect. They may be in a temp folder."""
    programs = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    folders = [sys.prefix, sys.base_prefix, *os.environ.get("PYTHONPATH", "").split(":")]
    for folder in programs:
        prefix = os.path.dirname(folder)
        folders += [folder, prefix] if os.path.isdir(f"{prefix}/lib") else [folder]
    for folder in filter(os.path.isabs, set(folders)):
        if not f"{folder}/".startswith(f"{root}/"):
            yield from (Path(os.path.normpath(folder)), real(folder))

    # An agent can point the workspace's links anywhere, so follow them only to a Python.
    for prefix in {*map(os.path.dirname, programs), f"{root}/.venv", f"{root}/venv"}:
        if os.path.isfile(f"{prefix}/pyvenv.cfg"):
            yield real(prefix)
            python = real(f"{prefix}/bin/python")
            if python.match("bin/python*") and os.path.isfile(python):
                yield python.parent.parent


def _frame(mounts: Mounts, policy: Policy) -> None:
    """Keeps mount points out of the private temp folder, where a command could swap in a link."""
    shared = [place for place, option in mounts.items() if option[-1] == policy.scratch.temp]
    for path in list(mounts):
        for place in shared:
            if place in path.parents:
                mounts.setdefault(place / path.relative_to(place).parts[0], ("--tmpfs",))


def _hide(mounts: Mounts, policy: Policy) -> list[Path]:
    """Covers hidden paths and the host's sockets. Returns the folders that it covered."""
    folders = []
    for path in sorted({*policy.hidden, *_host_sockets()}):
        if path != policy.root and _shows_host(mounts, path):
            if os.path.isdir(path):
                mounts[path] = ("--tmpfs",)
                folders.append(path)
            else:
                mounts[path] = ("--ro-bind", policy.scratch.notice)
    return folders


def _host_sockets() -> list[Path]:
    """A read-only mount does not stop a connection."""
    sockets = []
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        for name in {row.rstrip(b"\n").partition(b" /")[2] for row in table} - {b""}:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(b"/" + name).st_mode):
                    sockets.append(real(os.fsdecode(b"/" + name)))
    return sockets


def _shows_host(mounts: Mounts, path: Path) -> bool:
    """Whether the command would see the host's own file at this path."""
    while path not in mounts:
        if path == path.parent:
            return True
        path = path.parent
    return mounts[path][-1] == path
