"""Runs a script's sandbox from a thread, a whole step at each handover."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

import anyio
from anyio.to_thread import run_sync

from cadre.workflows.script import Script
from cadre.workflows.steps import Answers, Step

if TYPE_CHECKING:
    from cadre.workflows.sandbox import Sandbox

R = TypeVar("R")
A = TypeVarTuple("A")


class Interpreter:
    def __init__(self, sandbox: "Sandbox") -> None:
        self._sandbox = sandbox
        self._own_thread = anyio.CapacityLimiter(1)  # Slow scripts must not use up the shared ones.

    async def check(self) -> None:
        await self._run(self._sandbox.check)

    async def start(self, args: str) -> Step:
        return await self._run(self._sandbox.start, args)

    async def resume(self, answers: Answers) -> Step:
        return await self._run(self._sandbox.resume, answers)

    async def _run(self, function: Callable[[*A], R], *arguments: *A) -> R:
        limiter = self._own_thread
        return await run_sync(function, *arguments, abandon_on_cancel=True, limiter=limiter)


@asynccontextmanager
async def interpreting(script: Script, seed: str, now: float) -> AsyncIterator[Interpreter]:
    """The process is gone when the block is left, however that happens."""

    def open() -> "Sandbox":
        from cadre.workflows.sandbox import Sandbox

        return Sandbox(script, seed, now)

    sandbox = await run_sync(open)
    try:
        yield Interpreter(sandbox)
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(sandbox.close)


async def check(script: Script) -> None:
    """Raises `ScriptError` for bad syntax, and for Python that the sandbox lacks. Runs nothing."""
    async with interpreting(script, "", 0) as interpreter:
        await interpreter.check()
