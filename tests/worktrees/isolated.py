"""Isolated children for tests, and what their worktrees leave on the disk."""

import asyncio
from itertools import count
from pathlib import Path

from tests.support.editor import PATIENCE
from tests.support.model import Calls, call

MARKERS = count()


async def isolated(desk, label="iso", *scopes, **options):
    agent = await desk.agent(label, *scopes, isolation="worktree", **options)
    agent.folder = await folder_of(desk.editor, agent.id)
    return agent


async def folder_of(editor, id):
    return Path((await editor.get(id))["worktree"])


async def run_writing(desk, files, **options):
    """Runs a one-shot child that writes these files, and gives its result."""
    marker = f"<run {next(MARKERS)}>"
    writes = [Calls(call("write", file_path=path, content=text)) for path, text in files.items()]
    desk.model.script(marker, *writes, "Done.")
    return await desk.editor.call("subagent/run", prompt=marker, isolation="worktree", **options)


def leftovers(machine):
    """In the data folder, and in git's records."""
    places = (".local/share/cadre/worktrees/*", "*/.git/worktrees/*")
    return [*machine.home.glob(places[0]), *machine.root.parent.glob(places[1])]


async def until(condition):
    """For what happens on the disk, of which no message tells."""
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)
