"""Runs a program, to its end or to talk with it, and leaves no process behind."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process

from cadre.errors import Code, Refusal

GRACE = 0.5
"""Seconds to wait for a process, or for its pipe, that should be gone already."""
KEEPER_GRACE = 5
"""Killed before it has swept, the keeper would leave processes behind."""
OWN_CONSOLE: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
"""What `start_new_session` is to other systems: on Windows, it keeps our Ctrl-C from a child."""


def script(file: Path) -> list[str]:
    """The command for one of our scripts. Nothing from the workspace gets onto its import path."""
    return [sys.executable, "-I", "-S", str(file)]


async def execute(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    take: Callable[[bytes], object],
    *,
    kept: bool,
) -> int:
    """Gives stdout and stderr to `take`, and returns the exit code. Cancelling kills the program.

    `kept` puts it under the keeper. Only a program that ends with its process group, and does not
    run on when the server dies, may go without.
    """
    line = _under_keeper(command, "closed") if kept else list(command)
    async with (
        _running(line, folder, environment, kept, subprocess.STDOUT) as process,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(_drain, process, take)
        code = await process.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + GRACE
    return code if code >= 0 else 128 - code


def attached(
    command: Sequence[str], folder: Path, environment: Mapping[str, str]
) -> AbstractAsyncContextManager[Process]:
    """A program to talk with over its three pipes. `command[0]` is a full path.

    It ends, with all that it started, when the block ends, its input is closed, or the server dies.
    """
    return _running(_under_keeper(command, "relay"), folder, environment, True, subprocess.PIPE)


def _under_keeper(command: Sequence[str], input: str) -> list[str]:
    return [*script(Path(__file__).with_name("keeper.py")), input, *command]


@asynccontextmanager
async def _running(
    command: list[str], folder: Path, environment: Mapping[str, str], kept: bool, stderr: int
) -> AsyncIterator[Process]:
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope(shield=True):
        process = await _start(command, folder, environment, kept, stderr)
    try:
        yield process
    finally:
        with anyio.move_on_after(KEEPER_GRACE if kept else GRACE, shield=True):
            async with process:
                _end(process, kept)


async def _start(
    command: list[str], folder: Path, environment: Mapping[str, str], kept: bool, stderr: int
) -> Process:
    try:
        return await anyio.open_process(
            command,
            stdin=subprocess.PIPE if kept else subprocess.DEVNULL,
            stderr=stderr,
            cwd=folder,
            env=environment,
            start_new_session=True,
            creationflags=OWN_CONSOLE,
        )
    except ValueError:
        raise Refusal(Code.INVALID_PARAMS, "The text holds a NUL byte. Remove it.") from None
    except OSError as error:
        if error.errno == errno.E2BIG:
            message = "That is too long for a command line. Put it in a file."
            raise Refusal(Code.LIMIT_EXCEEDED, message) from None
        message = f"Cannot start {command[0]} in {folder}: {error.strerror}. Check that both exist."
        raise Refusal(Code.INVALID_STATE, message) from None


async def _drain(process: Process, take: Callable[[bytes], object]) -> None:
    assert process.stdout
    async for chunk in process.stdout:
        take(chunk)


def _end(process: Process, kept: bool) -> None:
    if process.returncode is None:
        with suppress(OSError):
            if kept or sys.platform == "win32":
                process.terminate()
            else:
                os.killpg(process.pid, signal.SIGKILL)
