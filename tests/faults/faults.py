"""The faults. Each holds for the length of its block, and gives the name to count it under."""

import asyncio
import os
import sqlite3
from contextlib import asynccontextmanager, closing

from tests.faults import disk
from tests.faults.cast import BEAT
from tests.support.model import Cut, Fail, Gate

PAST_PATIENCE = 22
"""Seconds: longer than the server waits for a lock, or for an editor to take an edit."""


@asynccontextmanager
async def kill(user, chance):
    """A second kill within its block meets the server while it resumes."""
    user.potter()
    await asyncio.sleep(chance.random() / 100)
    user.editor.process.kill()
    user.move_to(await user.machine.editor())
    user.editor.notify("session/resume", sessionId=user.root)
    yield "kill -9"


def model_fault(name, *mishaps):
    @asynccontextmanager
    async def fault(user, chance):
        mishap, key = chance.choice(mishaps), user.machine.model.key
        user.cast.mishaps += [lambda reply: mishap(reply, key)] * chance.randint(1, 4)
        user.potter()
        await user.tend_until(lambda: not user.cast.mishaps)
        yield name

    return fault


rate_limit = model_fault(
    "429",
    lambda reply, key: Fail(429, f"Slow down, {key}."),
    lambda reply, key: Fail(429, "Slow down.", retry_after=0.2),
    lambda reply, key: Fail(429, f"Come back tomorrow, {key}.", retry_after=86_400),
)
server_error = model_fault(
    "500",
    lambda reply, key: Fail(500, f"It failed for {key}."),
    lambda reply, key: Fail(500, f"It failed for {key}.", in_stream=True),
)
cut_stream = model_fault("cut stream", lambda reply, key: Cut(reply))
stalled_stream = model_fault("stalled stream", lambda reply, key: Gate(reply))


@asynccontextmanager
async def full_disk(user, chance):
    folder, room = user.machine.root.parent, chance.choice([0, 4, 64, 256]) * 1024
    if os.path.ismount(folder):
        if chance.random() < 0.7:  # Otherwise the log may have room inside it, and only files fail.
            with database(user) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        name, no_room = "full disk (tmpfs)", disk.filled(folder, room)
    else:
        name, no_room = "full disk (limit)", disk.file_size_limited(user.editor.process.pid, room)
    with no_room:
        await _potter(user, 3 * BEAT)
        yield name


@asynccontextmanager
async def held_lock(user, chance):
    name, seconds = _spell("held lock", chance)
    with database(user) as connection:
        await asyncio.to_thread(connection.execute, "BEGIN IMMEDIATE")
        await _potter(user, seconds)
        yield name


@asynccontextmanager
async def second_server(user, chance):
    """It takes the user's messages. Then one of the two servers ends, and the other goes on."""
    first, second = user.editor, await user.machine.editor()
    user.potter(second)
    await user.insist()
    if chance.random() < 0.5:
        user.potter(second)
        await second.client.shutdown_session()
        await second.process.wait()
    else:
        user.potter(first)
        first.process.terminate()
        await first.process.wait()
        user.move_to(second)
    yield "second server"


@asynccontextmanager
async def deaf_editor(user, chance):
    name, seconds = _spell("deaf editor", chance)
    editor = user.editor
    pipe = editor.process._transport.get_pipe_transport(1)
    pipe.pause_reading()
    flood = [editor.request("session/events", sessionId=user.root) for _ in range(20)]
    await _potter(user, seconds)
    try:
        yield name
    finally:
        pipe.resume_reading()
        await asyncio.gather(*flood, return_exceptions=True)


def database(user):
    file = user.machine.root / ".cadre/state.db"
    return closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False))


def _spell(name, chance):
    if chance.random() < 0.04:
        return f"{name} ({PAST_PATIENCE} s)", PAST_PATIENCE
    return name, chance.uniform(1, 4) * BEAT


async def _potter(user, seconds):
    user.potter()
    await asyncio.sleep(seconds)


KINDS = [
    *(kill, rate_limit, server_error, cut_stream, stalled_stream),
    *(full_disk, held_lock, second_server, deaf_editor),
]
