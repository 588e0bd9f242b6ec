"""What the tool names of Claude Code, Copilot and OpenCode stand for in Cadre."""

import re
from collections.abc import Iterable

from cadre.errors import Code, Refusal
from cadre.tools.mcp.names import prefix, tool_name
from cadre.wire.text import one_line

EVERYTHING = "*"
DELEGATION = "subagent subagent_fork send_message list_agents interrupt_agent wait"
STARTING_AGENTS = "workflow ralph spawn_teammate"
"""They go too when a file takes delegation away."""
OWN = f"{DELEGATION} {STARTING_AGENTS} task_create task_update task_list"
FILTERED = f"read write edit glob grep bash {OWN} submit_result skill web".split()
"""The last two are Claude Code's alone."""

SPELLINGS = {
    EVERYTHING: "* all alltools",
    "read": "read view readfile notebookread",
    "glob": "glob ls list filesearch listdirectory",
    "grep": "grep textsearch usages",
    "glob grep": "search",
    "read glob grep": "codebase",
    "write": "write create createfile",
    "edit": "multiedit notebookedit editnotebook",
    "write edit": "edit editfiles patch applypatch",
    "bash": "bash shell powershell execute terminal runcommands runinterminal runtasks runtests",
    DELEGATION: "task agent customagent runsubagent",
}
OURS = {
    spelling: tuple(ours.split())
    for ours, theirs in SPELLINGS.items()
    for spelling in theirs.split()
}
TOOL_SETS = {
    "read",
    "search",
    "edit",
    "execute",
    "agent",
    "web",
    "vscode",
    "runCommands",
    "runTasks",
}
"""Copilot writes a tool of one of these as it does an MCP server's: `edit/editFiles`."""


def translate(name: str) -> tuple[str, ...]:
    """Cadre's names, which may end in `*`. None if Cadre has nothing like it."""
    if name in OWN.split():
        return (name,)
    if name == "Edit":  # Claude Code's. Copilot's `edit` creates files too.
        return ("edit",)
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return ("mcp__*",) if server == "*" else (_mcp(server, tool or "*"),)

    group, slash, tool = name.rpartition("/")
    if slash and group not in TOOL_SETS:
        return (_mcp(group, tool),)
    return OURS.get(re.sub("[-_ ]", "", group if slash and tool == "*" else tool).lower(), ())


def require_known(names: Iterable[str]) -> None:
    """For a filter in Cadre's own names. A misspelt one would deny nothing, or allow nothing."""
    for name in names:
        if name not in FILTERED and not (name.startswith("mcp__") or name.endswith("*")):
            known = ", ".join(FILTERED)
            message = f"`toolFilter` names no tool with `{one_line(name)}`. Known: {known}."
            raise Refusal(Code.INVALID_PARAMS, message)


def _mcp(server: str, tool: str) -> str:
    return prefix(server) + tool if tool.endswith("*") else tool_name(server, tool)
