"""Opens the workspace for one command, and turns the command's outcome into an exit code."""

import os
import re
import signal
import stat
import sys
from asyncio import get_running_loop
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Concatenate, NoReturn, ParamSpec

import anyio

from cadre.checkout.writers import Pause
from cadre.cli.terminal import note
from cadre.errors import Code, Refusal, StoreFailure, first_leaf
from cadre.runtime.runtime import Runtime

P = ParamSpec("P")

BAD_USAGE = (
    Code.INVALID_PARAMS,
    Code.INVALID_CONFIG,
    Code.INVALID_SCRIPT,
    Code.INVALID_SCOPE,
    Code.NOT_FOUND,
    Code.LIMIT_EXCEEDED,
)
HINTS = {
    Code.BRANCH_CHANGED: "To confirm, give `cadre resume`, `revert` or `apply` --this-branch.",
    Code.MERGE_CONFLICT: "--clean-only leaves out the files that conflict.",
    Code.BUDGET_EXHAUSTED: "--budget sets the new total.",
}
OPTIONS = {"`discard`": "--discard", "`maxRounds`": "--max-rounds"}
"""Refusals name the protocol's fields."""


def command(body: Callable[Concatenate[Runtime, P], Awaitable[bool]]) -> Callable[P, NoReturn]:
    """The body says whether it completed."""

    def call(*arguments: P.args, **options: P.kwargs) -> NoReturn:
        async def in_workspace() -> bool:
            runtime = Runtime(find_root())
            try:
                return await body(runtime, *arguments, **options)
            finally:
                runtime.store.close()

        exit_after(in_workspace)

    return call


def exit_after(body: Callable[[], Awaitable[bool]]) -> NoReturn:
    try:
        sys.exit(0 if anyio.run(body) else 1)
    except Exception as error:
        cause = first_leaf(error)
    if not isinstance(cause, Refusal | StoreFailure | Pause):
        raise cause

    code = cause.code if isinstance(cause, Refusal) else Code.STORE_FAILED
    message = re.sub("|".join(OPTIONS), lambda field: OPTIONS[field[0]], str(cause))
    note(f"Error: {message} {HINTS.get(code, '')}".strip())
    sys.exit(2 if code in BAD_USAGE else 1)


def find_root() -> Path:
    """The nearest folder that Cadre has worked in, else the current one.

    The workspace is what agents may change. So the search never leaves a git repository, and
    never goes up into the home folder, or one that others own or can write to.
    """
    try:
        here = Path.cwd()
    except OSError as error:
        message = f"Cannot use the current folder: {error.strerror}. Change to another one."
        raise Refusal(Code.INVALID_PARAMS, message) from None

    for folder in (here, *here.parents):
        if folder != here and not _is_project(folder, owner=here.stat().st_uid):
            break
        if os.path.exists(folder / ".cadre/state.db"):
            return folder
        if os.path.exists(folder / ".git"):
            break
    return here


def _is_project(folder: Path, owner: int) -> bool:
    status = folder.stat()
    shared = status.st_uid != owner or status.st_mode & stat.S_ISVTX
    return (
        not shared and folder != folder.parent and not Path.home().resolve().is_relative_to(folder)
    )


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    """Runs the runtime. A signal ends the body at once, and leaves live work interrupted."""
    failures: list[str] = []
    body = anyio.CancelScope()

    def halt() -> None:
        runtime.close()  # It comes first, or cancelling would stop foreground children for good.
        body.cancel()

    def fail(cause: str) -> None:
        failures.append(cause)
        halt()

    runtime.live.on_failure = fail
    with on_signals(halt):
        async with runtime.running():
            with body:
                yield
    if failures:
        raise StoreFailure(failures[0])


@contextmanager
def on_signals(action: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, a request to end, or a closed terminal. Unlike anyio's way, it works on Windows."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)

    loop = get_running_loop()
    usual = [signal.signal(n, lambda *_: loop.call_soon_threadsafe(action)) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, usual, strict=True):
            signal.signal(number, handler)
