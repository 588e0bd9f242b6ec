"""Asks the user at the terminal whether a command may run outside the sandbox."""

import os
import sys

import anyio

from cadre.cli.terminal import is_terminal, note
from cadre.tools.approvals import Answer, Approval


async def ask(approval: Approval) -> Answer:
    answers: dict[str, Answer] = {"a": "always", "always": "always"}
    choices = "Allow it from now on? [a]lways in this project, or [N]o: "
    if approval.waiting:
        answers |= {"y": "once", "yes": "once"}
        choices = "Allow it? [y]es once, [a]lways in this project, or [N]o: "

    return answers.get(await answer_to(f"{approval.question}\n{choices}"), "deny")


def can_ask() -> bool:
    return is_terminal(sys.stdin) and is_terminal(sys.stderr)


async def answer_to(question: str) -> str:
    """In lower case. Unlike `input`, it can be cancelled, and lets the work go on."""
    _drop_typed_ahead()
    note(question, end="")
    line = ""
    try:
        line = await _read_line()
    finally:
        if not line.endswith("\n"):
            note("")
    return line.strip().lower()


if sys.platform == "win32":
    import msvcrt

    def _drop_typed_ahead() -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

    async def _read_line() -> str:
        while not msvcrt.kbhit():
            await anyio.sleep(0.05)
        return await anyio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)

else:
    import termios

    def _drop_typed_ahead() -> None:
        """What was typed before the question was shown is no answer to it."""
        termios.tcflush(sys.stdin, termios.TCIFLUSH)

    async def _read_line() -> str:
        await anyio.wait_readable(sys.stdin)
        return os.read(sys.stdin.fileno(), 4096).decode(errors="replace")
