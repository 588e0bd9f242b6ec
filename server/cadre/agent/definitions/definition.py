"""A kind of agent: a persona, with the tools and permissions that suit it."""

from typing import Literal

from msgspec import Struct

from cadre.agent.header import ToolFilter
from cadre.config.keys import SandboxMode


class Definition(Struct, frozen=True):
    name: str
    description: str
    persona: str
    tool_filter: ToolFilter = ToolFilter()
    sandbox: SandboxMode | None = None
    """It can narrow what the session would have had, and never widen it."""
    model: str | None = None
    isolation: Literal["worktree"] | None = None


BUILT_IN = (
    Definition(
        "explorer",
        "Answers questions about the code, and changes nothing.",
        "You explore code and change nothing. Search widely, read what matters, and answer with "
        "the facts you found, each with its file and line. Say what you looked for in vain.",
        ToolFilter(deny=("write", "edit")),
        "read-only",
    ),
    Definition(
        "reviewer",
        "Reviews code for faults, and changes nothing.",
        "You review code and change nothing. Report real faults, the worst first: the file and "
        "line, the input that goes wrong, and the fix. Check each against the code around it. "
        "Leave out matters of taste, and say so if you found nothing.",
        ToolFilter(deny=("write", "edit")),
        "read-only",
    ),
)
