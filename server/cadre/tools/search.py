"""The `glob` and `grep` tools. Both skip what git ignores and what is secret."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import anyio
from msgspec import Struct

from cadre.checkout.access import Access
from cadre.checkout.walks import unignored
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.tools.environment import child_environment
from cadre.tools.globs import Glob, split_base
from cadre.tools.output import plain
from cadre.tools.process import execute
from cadre.tools.tool import Caller, Tool
from cadre.wire.fields import Within

MOST_RESULTS = 200
MOST_BYTES = 2_000_000
LONGEST_LINE = 300
TIMEOUT = 30
SKIPPED = (".git", ".cadre")

MATCH = re.compile(rb"^([^\0\n]+)\0(\d+)[:\0](.*)", re.MULTILINE)
"""A line of ripgrep's or of git's output."""


class Query(Struct, frozen=True):
    pattern: Annotated[str, Within(1, 4000)]
    path: str | None = None


class Search:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._access = access
        self._settings = settings

    def tools(self) -> list[Tool[Any]]:
        return [
            Tool("glob", "List files that match a glob, such as **/*.{js,ts}.", Query, self._glob),
            Tool("grep", "Search a folder or file for a ripgrep regex.", Query, self._grep),
        ]

    async def glob(
        self, pattern: str, path: str | None = None, anywhere: bool = False
    ) -> list[str]:
        """Every match, sorted, and relative to the workspace if it is inside."""
        base, rest = split_base(pattern.replace(os.sep, "/"))
        start = self._existing(path, anywhere)
        folder = self._access.resolve(str(start / base) if path else base, anywhere=anywhere)
        return await anyio.to_thread.run_sync(self._walk, folder, rest, abandon_on_cancel=True)

    async def _glob(self, query: Query, caller: Caller) -> str:
        with anyio.move_on_after(TIMEOUT):
            found = await self.glob(query.pattern, query.path, caller.roams)
            if not found:
                return "No files match." + ("" if "**" in query.pattern else " **/ looks deeper.")
            return _capped(found, complete=True)
        raise _too_slow()

    def _walk(self, folder: Path, pattern: str) -> list[str]:
        if not os.path.isdir(folder):
            return []
        glob, found = Glob(pattern), []
        prefix = os.path.join(folder, "")
        skipped = [f"!{name}" for name in SKIPPED]
        paths = unignored(folder, require_git=self._rules_end_at_git(), overrides=skipped)
        for number, path in enumerate(paths):
            if number % 1000 == 0:
                anyio.from_thread.check_cancelled()
            if glob.matches(path[len(prefix) :].replace(os.sep, "/")) and os.path.isfile(path):
                found.append(self._shown(path))
        return sorted(name for name in found if not self._access.is_secret(name))

    async def _grep(self, query: Query, caller: Caller) -> str:
        target = self._existing(query.path, caller.roams)
        root = self._access.root
        folder = root if target.is_relative_to(root) else Path(target.anchor)
        relative = f"./{target.relative_to(folder)}"

        with anyio.move_on_after(TIMEOUT):
            code, output = await self._find(query.pattern, relative, folder)
            lines = await anyio.to_thread.run_sync(self._matches, output, folder)
            if lines or code is None:
                return _capped(lines, complete=code is not None)
            if code == 1 or not output or MATCH.search(output):
                return "No matches."
            if code == 0:
                return "That binary file matches."
            message = f"The search failed: {plain(output[:2000]).strip()}"
            raise Refusal(Code.INVALID_PARAMS, f"{message}\nEscape literal ( [ {{ with \\.")
        raise _too_slow()

    async def _find(self, pattern: str, path: str, folder: Path) -> tuple[int | None, bytes]:
        operands = ["-e", pattern, "--", path]
        if ripgrep := self._settings.current().ripgrep or self._access.program("rg"):
            command = [ripgrep, "--no-config", "--no-messages", "--hidden", "--crlf", "-Hn0"]
            command += [f"--max-columns={LONGEST_LINE + 1}", "--max-columns-preview"]
            command += [f"--glob=!{name}" for name in SKIPPED]
            command += [] if self._access.git().top else ["--no-require-git"]
            return await self._collect([*command, *operands], folder, kept=False)

        if not (git := self._access.program("git")):
            message = "Searching needs ripgrep or git. Install one, or set `ripgrep` in the config."
            raise Refusal(Code.INVALID_STATE, message)
        command = [git, "--literal-pathspecs", "grep", "--no-index", "--exclude-standard", "-Inz"]
        command += ["--no-color", "--no-column", "--no-full-name"]
        # Unlike ripgrep, git can spend for ever on one pattern, so it must die with the server.
        perl = ["-P", "-e", f"(*ANYCRLF){pattern}", "--", path]
        code, output = await self._collect([*command, *perl], folder, kept=True)
        if code == 128 and b"USE_LIBPCRE" in output:
            return await self._collect([*command, "-E", *operands], folder, kept=True)
        return code, output

    async def _collect(
        self, command: list[str], folder: Path, kept: bool
    ) -> tuple[int | None, bytes]:
        """The exit code is None if the search was stopped because it had found enough."""
        output, code = bytearray(), None
        with anyio.CancelScope() as enough:

            def take(chunk: bytes) -> None:
                output.extend(chunk)
                if len(output) > MOST_BYTES:
                    enough.cancel()

            environment = child_environment(self._settings.current())
            code = await execute(command, folder, environment, take, kept=kept)
        return None if enough.cancel_called else code, bytes(output)

    def _matches(self, output: bytes, folder: Path) -> list[str]:
        by_file: dict[bytes, list[tuple[bytes, bytes]]] = {}
        for name, number, text in MATCH.findall(output):
            by_file.setdefault(name, []).append((number, text))

        lines = []
        for name in sorted(by_file):
            shown = self._shown(str(folder / os.fsdecode(name)))
            if not self._access.is_secret(shown):
                lines += [f"{shown}:{int(number)}:{_cut(text)}" for number, text in by_file[name]]
        return lines

    def _rules_end_at_git(self) -> bool:
        """In a repository's subfolder, the sandbox's empty `.git` must not pass for the top."""
        top = self._access.git().top
        if top in (None, self._access.root):
            return bool(top)
        return any(os.path.exists(folder / ".gitignore") for folder in top.parents)

    def _existing(self, given: str | None, anywhere: bool) -> Path:
        path = self._access.resolve(given or ".", anywhere=anywhere)
        if not os.path.isdir(path) and not os.path.isfile(path):
            message = f"{given} is not a file or folder. Give one as `path`, or leave it out."
            raise Refusal(Code.NOT_FOUND, message)
        return path

    def _shown(self, path: str) -> str:
        relative = path.removeprefix(os.path.join(self._access.root, "")).replace(os.sep, "/")
        return os.fsencode(relative).decode(errors="replace")


def _cut(line: bytes) -> str:
    text = plain(line[: 4 * LONGEST_LINE + 4]).removeprefix("\ufeff")
    return text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]} [cut]"


def _capped(lines: list[str], complete: bool) -> str:
    shown = lines[:MOST_RESULTS]
    if len(lines) > MOST_RESULTS or not complete:
        total = f"{len(lines):,}" if complete else "many"
        shown.append(f"[{len(shown)} of {total} shown. Narrow the pattern or the path.]")
    return "\n".join(shown)


def _too_slow() -> Refusal:
    message = f"The search took over {TIMEOUT} s. Narrow the path or simplify the pattern."
    return Refusal(Code.LIMIT_EXCEEDED, message)
