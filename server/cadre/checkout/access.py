"""Which paths of a workspace agents may read and write."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from cadre.checkout.disk import is_database
from cadre.config.settings import Settings, data_folder
from cadre.config.stamps import stamp_of
from cadre.errors import Code, Refusal

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

PROTECTED = frozenset({".git", ".cadre", ".vscode", ".envrc"})
"""Read-only at any depth: they are shared state, or something runs them outside the sandbox."""

CREDENTIALS = """
    .ssh .gnupg .password-store .pki .netrc .git-credentials .Xauthority .pgpass .my.cnf
    .aws .azure .kube .docker .oci .vault-token .terraform.d/credentials.tfrc.json
    .npmrc .pypirc .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .gradle/gradle.properties .cache/huggingface/token .claude .claude.json .codex .gemini
    .config/gh .config/glab-cli .config/gcloud .config/git/credentials .config/github-copilot
    .config/op .config/rclone .config/sops .config/containers/auth.json .config/Code
    .local/share/keyrings .local/share/opencode .mozilla .config/google-chrome .config/chromium
    .config/BraveSoftware .config/microsoft-edge snap/firefox .config/Cursor
    .profile .bash_profile .bashrc .zshenv .zprofile .zshrc .config/fish .env
    .bash_history .zsh_history .local/share/fish Library/Keychains Library/Cookies
"""
"""Below the home folder. Shell start-up files are here because people export keys in them."""

MAC_APPLICATIONS = ("Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Code", "Cursor")
"""Their profiles, below `Library/Application Support`."""

GIT_NEEDS = ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "XDG_CONFIG_HOME", "GIT_CONFIG")
"""How the variables begin by which git finds its parts and config. It gets no others: no keys."""


class Access:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = real(root)
        self.origin: Access | None = None
        """In one of Cadre's worktrees, the main checkout."""
        self.worktree: Path | None = None
        """And that worktree's top folder."""
        self._settings = settings
        self._git: GitLayout | None = None

    def at(self, root: Path) -> "Access":
        return Access(root, self._settings)

    def in_worktree(self, folder: Path) -> "Access":
        """The workspace's counterpart in a worktree of its repository."""
        access = self.at(folder / self.root.relative_to(self.git().top or self.root))
        access.origin, access.worktree = self, folder
        return access

    def resolve(self, given: str, *, write: bool = False, anywhere: bool = False) -> Path:
        """The real path that a tool may use. `anywhere` is for `full-access` sessions."""
        if "\0" in given:
            raise Refusal(Code.INVALID_PARAMS, "The path holds a NUL byte. Remove it.")

        named = self.root / (os.path.expanduser(given) if given[:2] in ("~", "~/") else given)
        path = real(named)
        in_origin = self.origin and path.is_relative_to(self.origin.root)
        inside = self._inside([path])
        if (in_origin or not anywhere) and not (inside or path == self.root):
            raise Refusal(
                Code.UNAUTHORIZED,
                f"{given} leads outside the workspace. Use a path inside {self.root}.",
            )

        if is_database(path):
            raise Refusal(Code.UNAUTHORIZED, f"{given} is Cadre's database. Leave it alone.")

        # A link is judged by its own name and by its target's.
        if path != named:
            inside += self._inside([real(named.parent) / named.name])
        for relative in inside:
            if self.is_secret(relative):
                raise Refusal(
                    Code.UNAUTHORIZED,
                    f"{given} is hidden from agents by the user's `secret_files` setting, or holds "
                    "credentials. Work without it, or ask the user.",
                )
            if write and self.is_protected(relative):
                raise Refusal(
                    Code.UNAUTHORIZED,
                    f"{given} is read-only to agents, as are .git, .cadre, .vscode, .envrc and "
                    "git's hooks. Tell the user what to change in it.",
                )
        return path

    def is_secret(self, relative: str) -> bool:
        return not self.without_secrets([relative])

    def without_secrets(self, names: Iterable[str]) -> list[str]:
        # Letter case is ignored, as most file systems on macOS and Windows ignore it.
        spec, private = _spec(self._settings.current().secret_files), self._private_inside
        return [n for n in names if not (spec.match_file(n.lower()) or _within(n, private))]

    def is_protected(self, relative: str) -> bool:
        # Windows drops a name's trailing dots and spaces, and reads what follows `:` as a stream.
        names = (part.partition(":")[0].rstrip(". ") for part in relative.lower().split("/"))
        return not PROTECTED.isdisjoint(names) or _within(relative, self.git().protected)

    def git(self) -> "GitLayout":
        if self._git is None or self._git.is_stale():
            self._git = GitLayout(self)
        return self._git

    def program(self, name: str) -> str | None:
        """Finds a program to run outside the sandbox, so never one that an agent could write."""
        if self.origin:  # No folder of the PATH can be in a worktree, which is newer than it.
            return self.origin.program(name)
        folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        # Given a folder, `which` tries none of Windows's endings by itself.
        endings = os.environ.get("PATHEXT", "").split(";") if sys.platform == "win32" else []
        for folder, ending in product(folders, [*endings, ""]):
            found = shutil.which(os.path.join(folder, name + ending))
            if found and not self._inside([real(folder), real(found)]):
                return found
        return None

    def own_paths(self) -> list[Path]:
        """Cadre's config and data, which decide what agents may do."""
        file = self._settings.file
        config = [file, file.parent] if file.parent.name == "cadre" else [file]
        return [path for path in map(real, [*config, data_folder()]) if path != self.root]

    def private_paths(self) -> list[Path]:
        """What no command may see, whether or not it exists."""
        home = Path.home()
        profiles = (f"Library/Application Support/{name}" for name in MAC_APPLICATIONS)
        return [*self.own_paths(), *(home / name for name in (*CREDENTIALS.split(), *profiles))]

    @cached_property
    def _private_inside(self) -> tuple[str, ...]:
        """These matter when the workspace is the home folder, or the dotfiles that it links to."""
        return self._inside(map(real, self.private_paths()))

    def _inside(self, paths: Iterable[Path]) -> tuple[str, ...]:
        """Those of these real paths that are below the root, relative to it."""
        prefix = os.path.join(self.root, "")
        below = (name for name in map(str, paths) if name.startswith(prefix) and name != prefix)
        return tuple(name.removeprefix(prefix).replace(os.sep, "/") for name in below)


class GitLayout:
    """Where a workspace's repository is, and which files of the workspace git obeys or runs."""

    def __init__(self, access: Access) -> None:
        root = access.root
        self.top: Path | None = None
        self.folders: list[Path] = []
        """The git folder, then the one that it shares with other worktrees."""
        obeyed = [root / name for name in PROTECTED]
        self._sources = [root / ".git/HEAD", root / ".git/config", Path.home() / ".gitconfig"]

        if found := find_repository(root):
            self.top, folder = found
            self.folders = [folder, _pointer(folder / "commondir") or folder]
            files, hooks = _read_config(access.program("git"), self.top, self.folders)
            self._sources += [*files, *hooks]
            obeyed += [*self.folders, *files, *hooks]
            obeyed += [hook for place in hooks for hook in _links(place)]

        self.protected = access._inside(map(real, obeyed))
        """Workspace-relative, with links resolved. They need not exist."""
        self._stamp = self._take_stamp()

    def is_stale(self) -> bool:
        return self._stamp != self._take_stamp()

    def _take_stamp(self) -> list[object]:
        return [stamp_of(path) for path in self._sources]


def find_repository(root: Path) -> tuple[Path, Path] | None:
    """The top of the repository that holds a folder, and its git folder."""
    for top in (root, *root.parents):
        folder = _pointer(top / ".git", "gitdir: ") or top / ".git"
        if os.path.isfile(folder / "HEAD"):
            return top, real(folder)
    return None


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(GIT_NEEDS)}


def real(path: Path | str) -> Path:
    """Unlike `Path.resolve`, this does not fail on a loop of links."""
    return Path(os.path.realpath(path))


def _pointer(file: Path, prefix: str = "") -> Path | None:
    """The folder that a worktree's or submodule's `.git` or `commondir` file names."""
    with suppress(OSError, ValueError):
        if file.is_file():
            return real(file.parent / os.fsdecode(file.read_bytes()).removeprefix(prefix).strip())
    return None


def _read_config(git: str | None, top: Path, folders: list[Path]) -> tuple[list[Path], list[Path]]:
    """The repository's config files, included ones too, and its hook folders."""
    own, shared = folders
    files, hooks = {shared / "config"}, [shared / "hooks"]
    environment = git_environment() | {"GIT_DIR": str(own)}
    fields: list[str] = []
    with suppress(OSError, subprocess.TimeoutExpired):
        if git:
            command = [git, "config", "--list", "--show-origin", "-z"]
            listing = subprocess.run(
                command, env=environment, input=b"", capture_output=True, timeout=5
            )
            fields = os.fsdecode(listing.stdout).split("\0")

    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        file = top / origin.removeprefix("file:")
        key, _, value = setting.partition("\n")
        if origin.startswith("file:"):
            files.add(file)
        if key == "core.hookspath":
            path = top / os.path.expanduser(value)
            # Husky's hooks are stubs in `.husky/_` that run the scripts one folder up.
            hooks += [path, path.parent] if path.name == "_" else [path]
        elif key.startswith("include") and key.endswith(".path"):
            files.add(file.parent / os.path.expanduser(value))
    return sorted(files), hooks


def _links(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.is_symlink()]
    except OSError:
        return []


def _within(relative: str, folders: tuple[str, ...]) -> bool:
    return any(f"{relative}/".lower().startswith(f"{folder}/".lower()) for folder in folders)


@cache
def _spec(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(pattern.lower() for pattern in patterns)
    except ValueError as error:
        message = f"`secret_files` is wrong: {error}. Write its entries as in .gitignore."
        raise Refusal(Code.INVALID_CONFIG, message) from None
