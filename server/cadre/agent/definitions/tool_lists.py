"""Turns a file's `tools` and `disallowedTools` into a filter, and tells if the agent may write."""

import re

from msgspec import Struct

from cadre.agent.definitions.tool_names import DELEGATION, EVERYTHING, STARTING_AGENTS, translate
from cadre.agent.front_matter import Field, FrontMatter
from cadre.agent.header import ToolFilter
from cadre.tools.setup_files import Broken, Problem
from cadre.wire.fields import Json
from cadre.wire.text import one_line

ENTRY = re.compile(r"(all tools|[^\s,;()]+)(\([^()]*\))?", re.IGNORECASE)
"""A name, perhaps with a rule as in `Bash(git diff:*)`."""
WRITING = {"write", "edit", "bash"}
WRITING_THROUGH_OTHERS = ("mcp__", "subagent", "spawn_teammate", "workflow", "ralph")


class Entry(Struct, frozen=True):
    name: str
    has_rule: bool
    ours: tuple[str, ...]


class ToolChoice(Struct, frozen=True):
    filter: ToolFilter
    read_only: bool
    problems: tuple[Problem, ...]


def choose_tools(matter: FrontMatter) -> ToolChoice:
    allowing, denying = matter.get("tools", "allowed-tools"), matter.get("disallowedTools")
    allowed, denied, problems = None, [], []
    if allowing and isinstance(switches := allowing.value(), dict):
        # OpenCode's way: all tools are on, but for those that are switched off.
        off = [name for name, state in switches.items() if str(state).lower() != "true"]
        denied = _entries(allowing, off)
    elif allowing:
        allowed = _entries(allowing, allowing.value())
        problems += _allow_problems(allowing.line, allowed)
    if denying:
        entries = _entries(denying, denying.value())
        denied += entries
        if any(entry.has_rule for entry in entries):
            message = "Cadre has no rules in brackets, so it takes the whole tool away."
            problems.append(Problem(denying.line, message, is_error=False))
    if permissions := matter.get("permission"):
        denied += _entries(permissions, _denied_by(permissions))

    allow = None if allowed is None or EVERYTHING in _ours(allowed) else _ours(allowed)
    deny = _ours(denied)
    if set(DELEGATION.split()) <= set(deny):
        deny += tuple(STARTING_AGENTS.split())
    tools = ToolFilter(allow, deny)
    return ToolChoice(tools, _is_read_only(tools, allowed or []), tuple(problems))


def _entries(field: Field, value: Json) -> list[Entry]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Broken(field.line, f"`{field.key}` must list names, as in `{field.key}: Read, Grep`.")
    found = ENTRY.findall(",".join(items))
    return [Entry(name, bool(rule), translate(name.strip("\"'`"))) for name, rule in found]


def _denied_by(permissions: Field) -> list[str]:
    """OpenCode's `permission`: a verdict for all tools, for each, or for each of its patterns."""
    value = permissions.value()
    by_tool = value if isinstance(value, dict) else {EVERYTHING: value}
    return [
        name
        for name, verdict in by_tool.items()
        if "deny" in (verdict.values() if isinstance(verdict, dict) else [verdict])
    ]


def _ours(entries: list[Entry]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for entry in entries for name in entry.ours))


def _is_read_only(tools: ToolFilter, allowed: list[Entry]) -> bool:
    if {"write", "edit"} <= set(tools.deny):
        return True
    if tools.allow is None:
        return False

    writing = {name for name in WRITING if tools.passes(name)}
    if writing == {"bash"}:  # It was meant to run a few commands only, or any.
        return all(entry.has_rule for entry in allowed if "bash" in entry.ours)
    return not writing and not any(name.startswith(WRITING_THROUGH_OTHERS) for name in tools.allow)


def _allow_problems(line: int, allowed: list[Entry]) -> list[Problem]:
    messages = []
    if unknown := [entry.name for entry in allowed if not entry.ours]:
        messages.append(f"Cadre has nothing like {one_line(', '.join(unknown), 200)}.")
    if not _ours(allowed):
        messages.append("This agent has no tools. Leave this line out to give it all of them.")
    if any(entry.has_rule for entry in allowed):
        messages.append("Cadre has no rules in brackets: only the sandbox limits such a tool.")
    return [Problem(line, " ".join(messages), is_error=False)] if messages else []
