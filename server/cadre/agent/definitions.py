"""Named kinds of agent: a persona, with the tools and permissions that suit it."""

from attrs import frozen

from cadre.agent.header import ToolFilter
from cadre.checkout.access import Access
from cadre.config.keys import SandboxMode
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal


@frozen
class Definition:
    name: str
    description: str
    persona: str
    tool_filter: ToolFilter = ToolFilter()
    sandbox: SandboxMode | None = None
    """It can narrow what the session would have had, and never widen it."""
    model: str | None = None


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


class Definitions:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._access, self._settings = access, settings

    def all(self) -> dict[str, Definition]:
        return {definition.name: definition for definition in BUILT_IN}

    def get(self, name: str | None) -> Definition:
        """Without a name, the plain agent."""
        if name is None:
            return Definition("", "", "")
        known = self.all()
        if name not in known:
            raise Refusal(Code.NOT_FOUND, f"There is no agent `{name}`. Known: {', '.join(known)}.")
        return known[name]
