"""Runs a command in this system's sandbox, after proving once that the sandbox works."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

import anyio
from msgspec.structs import replace

from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.tools.environment import child_environment
from cadre.tools.output import plain
from cadre.tools.process import execute
from cadre.tools.sandbox import bubblewrap, seatbelt
from cadre.tools.sandbox.git_index import IndexCopy
from cadre.tools.sandbox.policy import Policy, hidden_paths, protected_paths, repository_folders
from cadre.tools.sandbox.scratch import Scratch, hold_places
from cadre.tools.sandbox.survey import Found, Survey

LINUX = sys.platform == "linux"
MOST_SECRETS = 1000
"""Each is one mount, and bubblewrap's time grows with the square of their number."""

READY = b"\x00ready\x00"
ANNOUNCE = ["/bin/sh", "-c", r'printf "\000ready\000" && "$@"; exit $?', "sh"]
"""Tells a sandbox that failed from a command that did. It also fails if the server died while the
sandbox was being built, which is too early for `--die-with-parent`. On Linux it stays on as process
1, whose exit kills all the others."""

PROBE = 'echo > "$TMPDIR/probe" && rm "$TMPDIR/probe" && ! (echo >> "$1") 2> /dev/null'


class Sandbox:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._access = access
        self._settings = settings
        self._surveys = [Survey(place, settings) for place in (access, access.origin) if place]
        self._index = IndexCopy(access)
        self._scratch: Scratch | None = None
        self._scratch_lock = threading.Lock()
        self._program = ""
        self._probing = anyio.Lock()
        self._probed = False
        self._problem: str | None = None

    async def problem(self) -> str | None:
        async with self._probing:
            if not self._probed:
                self._problem, self._probed = await self._probe(), True
        return self._problem

    async def run(self, command: list[str], take: Callable[[bytes], None], writable: bool) -> int:
        try:
            try:
                return await self._attempt(command, take, writable)
            except _NotStarted:
                # Something that was to be hidden may have vanished in the meantime.
                return await self._attempt(command, take, writable)
        except (_NotStarted, OSError) as error:
            message = f"The command was not run, because the sandbox failed: {error}"
            raise Refusal(Code.INVALID_STATE, f"{message}\nTry `cadre doctor`.") from None

    async def aclose(self) -> None:
        if self._scratch:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._scratch.close)

    async def _probe(self) -> str | None:
        if sys.platform not in ("linux", "darwin"):
            return "This system has no sandbox. Use WSL, or list commands in `allow_commands`."
        self._program = (self._access.program("bwrap") if LINUX else seatbelt.PROGRAM) or ""
        if not self._program:
            return (
                "There is no sandbox, because bubblewrap is not installed. Install it "
                "(`apt install bubblewrap`, `dnf install bubblewrap`) and restart Cadre."
            )

        try:
            scratch = await anyio.to_thread.run_sync(self._open_scratch)
            line = self._command_line(Policy(scratch.blank, scratch))
            command = ["/bin/sh", "-c", PROBE, "sh", str(scratch.blank / "probe")]
            with anyio.fail_after(10):
                if await self._launch(line, command, scratch, lambda _: None) == 0:
                    return None
            cause = "it did not confine a test command"
        except (_NotStarted, OSError, Refusal) as error:
            cause = str(error) or "it did not start in time"

        fix = (
            "Allow bwrap to create user namespaces (on Ubuntu, with an AppArmor profile; in "
            "Docker, with `--security-opt` setting seccomp, apparmor and systempaths to unconfined)"
            if LINUX
            else "Start Cadre outside any other sandbox"
        )
        return f"The sandbox does not work ({cause}). {fix}, or list commands in `allow_commands`."

    async def _attempt(
        self, command: list[str], take: Callable[[bytes], None], writable: bool
    ) -> int:
        # The survey may be long, so it can be left behind. What follows it takes locks.
        found = await anyio.to_thread.run_sync(self._survey, abandon_on_cancel=True)
        if len(found.secrets) > MOST_SECRETS:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"`secret_files` matches {len(found.secrets):,} paths, such as {found.secrets[-1]},"
                f" and the sandbox can hide {MOST_SECRETS:,}. The user must narrow that setting, "
                "or name whole folders in it.",
            )

        with ExitStack() as held:
            line, scratch = await anyio.to_thread.run_sync(self._prepare, found, writable, held)
            return await self._launch(line, command, scratch, take)

    def _survey(self) -> Found:
        """From a worktree the main checkout can be read, but not its secrets or Cadre's records."""
        own, *others = (survey.take() for survey in self._surveys)
        if not (origin := self._access.origin):
            return own
        return Found([*own.secrets, *others[0].secrets, origin.root / ".cadre"], own.protected)

    def _prepare(self, found: Found, writable: bool, held: ExitStack) -> tuple[list[str], Scratch]:
        access, config, scratch = self._access, self._settings.current(), self._open_scratch()
        hidden = hidden_paths(access, found)
        policy = Policy(
            root=access.root,
            scratch=scratch,
            writable=writable,
            network=config.network,
            hidden=hidden,
            protected=protected_paths(access, found, hidden) if writable else [],
            repository=repository_folders(access),
            worktree=access.worktree,
        )
        if LINUX:
            swapped = self._index.swap(hidden, scratch.folder, child_environment(config))
            policy = replace(policy, protected=hold_places(policy.protected, held), swapped=swapped)
        return self._command_line(policy), scratch

    def _command_line(self, policy: Policy) -> list[str]:
        if LINUX:
            return bubblewrap.command_line(self._program, policy)
        return seatbelt.command_line(policy)

    async def _launch(
        self, line: list[str], command: list[str], scratch: Scratch, take: Callable[[bytes], None]
    ) -> int:
        environment = child_environment(self._settings.current()) | {
            "TMPDIR": "/tmp" if LINUX else str(scratch.temp),
            "XDG_CACHE_HOME": str(scratch.cache),
            "npm_config_cache": str(scratch.cache / "npm"),
            "npm_config_update_notifier": "false",
            "GOCACHE": str(scratch.cache / "go-build"),
            "xcrun_db": str(scratch.cache / "xcrun"),  # For macOS's own git, make and python3.
        }
        preamble = bytearray()

        def receive(chunk: bytes) -> None:
            if not preamble.endswith(READY):
                before, mark, chunk = (bytes(preamble) + chunk).partition(READY)
                preamble[:] = before + mark
            take(chunk)

        whole = [*line, *ANNOUNCE, *command]
        code = await execute(whole, self._access.root, environment, receive, kept=not LINUX)
        if not preamble.endswith(READY):
            raise _NotStarted(plain(preamble).strip() or f"exit code {code}")
        return code

    def _open_scratch(self) -> Scratch:
        with self._scratch_lock:
            if self._scratch and not self._scratch.is_intact():
                self._scratch.close()
                self._scratch = None
            self._scratch = self._scratch or Scratch(self._access.root)
            return self._scratch


class _NotStarted(Exception):
    """The sandbox could not be built, so the command has had no effect."""
