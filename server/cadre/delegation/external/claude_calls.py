"""Puts each of Claude Code's calls to the session's policy."""

import os
import re
from collections.abc import Iterable
from typing import Any

import claude_agent_sdk as sdk

from cadre.delegation.external.run import Run
from cadre.errors import Code, Refusal

TOOLS = {
    "Read": "read",
    "Glob": "glob",
    "Grep": "grep",
    "Write": "write",
    "Edit": "edit",
    "NotebookEdit": "edit",
    "Bash": "bash",
    "Skill": "skill",
    "WebFetch": "web",
    "WebSearch": "web",
}
"""Those that it gets, with their names in a tool filter. The rest delegate, schedule or ask."""


async def decide(run: Run, event: Any, *_: object) -> sdk.HookJSONOutput:
    """A hook sees every call, also those that Claude Code would make without asking."""
    decision: Any = {"hookEventName": "PreToolUse"}
    try:
        with run.callback():
            if arguments := await _permit(run, event["tool_name"], event["tool_input"]):
                decision |= {"permissionDecision": "allow", "updatedInput": arguments}
    except Refusal as refusal:
        decision |= {"permissionDecision": "deny", "permissionDecisionReason": refusal.message}
    return {"hookSpecificOutput": decision}


async def _permit(run: Run, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments that it may use. `None` leaves it to the user's own rules in Claude Code."""
    policy = run.policy
    match TOOLS.get(tool):
        case "read":
            policy.permit_reading(arguments["file_path"])
        case "glob":
            if os.path.isabs(arguments["pattern"]):  # It then stands in for `path`.
                policy.permit_reading(arguments["pattern"])
            return arguments | {"path": _searched(run, arguments)}
        case "grep":
            globs = [arguments.get("glob") or "", *_exclusions(run.config.secret_files)]
            return arguments | {"path": _searched(run, arguments), "glob": " ".join(globs)}
        case "write" | "edit":
            await policy.permit_writing(arguments.get("file_path") or arguments["notebook_path"])
        case "bash":
            await policy.permit_command(arguments["command"])
        case "web":
            policy.permit_network()
        case _:
            if tool.startswith("mcp__") and not run.header.tool_filter.passes(tool):
                raise Refusal(Code.UNAUTHORIZED, f"The tool `{tool}` is not available to you.")
            return None
    return arguments


def _searched(run: Run, arguments: dict[str, Any]) -> str:
    """Claude Code would trim a path, and start from wherever its shell has gone."""
    path = (arguments.get("path") or ".").replace("\ufeff", "").strip()
    return str(run.policy.permit_reading(path))


def _exclusions(secret_files: Iterable[str]) -> list[str]:
    """As ripgrep's globs, which know no exceptions. Claude Code splits at spaces and commas."""

    def loosen(match: re.Match[str]) -> str:
        letter, parting = match.groups()
        return f"[{letter.lower()}{letter.upper()}]" if letter else "?" if parting else match[0]

    return [
        "!**/" + re.sub(r"\[.+?\]|([A-Za-z])|(\\?[\s,{}])", loosen, pattern.lstrip("/"))
        for pattern in secret_files
        if pattern and not pattern.startswith(("!", "#"))
    ]
