"""The commands that show an agent's changes, apply them and take them back."""

import os
import sys
from collections.abc import Sequence

from cadre.cli.lookup import find_session
from cadre.cli.terminal import is_terminal, note, show, show_exactly, show_json
from cadre.cli.wording import count
from cadre.cli.workspace import command
from cadre.runtime.runtime import Runtime
from cadre.wire.fields import Json

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command
async def diff(runtime: Runtime, id: str, paths: Sequence[str], as_json: bool) -> bool:
    selection = await _selection(runtime, id, paths)
    result = await runtime.call("changes/diff", selection)
    if as_json:
        show_json(result)
    elif not result["diff"]:
        note(f"Session {selection['sessionId']} has no changes.")
    elif is_terminal(sys.stdout):
        show_diff(result["diff"])
    else:
        show_exactly(result["diff"])

    if not paths:
        await _note_doubts(runtime, selection["sessionId"])
        await _note_worktrees(runtime, selection["sessionId"])
    return True


@command
async def apply(
    runtime: Runtime, id: str, paths: Sequence[str], options: dict[str, bool], as_json: bool
) -> bool:
    params: dict[str, Json] = await _selection(runtime, id, paths) | options
    id = params["sessionId"]
    result = await runtime.call("changes/apply", params)

    _show_merged(result, as_json)
    if result["paths"]:
        files = count(len(result["paths"]), "file")
        note(f"Applied {files}. Take that back with: cadre revert {id}")
    else:
        note("Nothing was applied.")
        if "canUndoRevert" in await runtime.call("changes/list", {"sessionId": id}):
            note(f"Bring back what you reverted with: cadre revert --undo {id}")
    return "skipped" not in result


@command
async def revert(
    runtime: Runtime,
    id: str,
    paths: Sequence[str],
    undo: bool,
    options: dict[str, bool],
    as_json: bool,
) -> bool:
    params: dict[str, Json] = await _selection(runtime, id, paths) | options
    id = params["sessionId"]
    result = await runtime.call("changes/undoRevert" if undo else "changes/revert", params)

    _show_merged(result, as_json)
    files = count(len(result["paths"]), "file")
    if undo:
        note(f"Brought back the changes to {files}.")
    elif result["paths"]:
        note(f"Reverted {files}. Undo that with: cadre revert --undo {id}")
    else:
        note("Nothing was reverted.")
    return "skipped" not in result


def show_diff(diff: str, indent: str = "") -> None:
    """For reading, not for applying."""
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        show(indent + line, COLOURS.get(line[:1]), bold=line.startswith("diff ") or None)


def _show_merged(result: Json, as_json: bool) -> None:
    if as_json:
        show_json(result)
    elif result["paths"]:
        show("\n".join(result["paths"]))
    for skipped in result.get("skipped", ()):
        note(f"{skipped['path']} was left as it is. {skipped['reason']}")


async def _note_worktrees(runtime: Runtime, id: str) -> None:
    path = runtime.services.sessions.header(id).path
    for owner, files in await runtime.checkout.worktrees.waiting(path):
        note(
            f"{owner.label} has unapplied changes to {count(len(files), 'file')} in its worktree. "
            f"Apply them with: cadre apply {owner.session_id}"
        )


async def _selection(runtime: Runtime, id: str, paths: Sequence[str]) -> dict[str, Json]:
    """Paths on a command line start from the current folder, which need not be the root."""
    selection: dict[str, Json] = {"sessionId": (await find_session(runtime, id)).id}
    return selection | ({"paths": [os.path.abspath(path) for path in paths]} if paths else {})


async def _note_doubts(runtime: Runtime, id: str) -> None:
    for file in (await runtime.call("changes/list", {"sessionId": id})).get("uncertain", ()):
        note(
            f"Left out: a change to {file['path']} by {file['candidates']}. "
            "Name that path to take it in."
        )
