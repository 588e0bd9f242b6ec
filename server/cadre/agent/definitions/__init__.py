"""Named kinds of agent: Cadre's own, the user's and the workspace's."""

from msgspec.structs import replace

from cadre.agent.definitions.definition import BUILT_IN, Definition
from cadre.agent.definitions.files import agent_files
from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal

__all__ = ["Definition", "Definitions"]

MOST_ERRORS_NAMED = 3


class Definitions:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._files = agent_files(access, settings)

    def all(self) -> dict[str, Definition]:
        """By name, as the files are now."""
        known = {definition.name: definition for definition in reversed(self._files.items())}
        for built_in in BUILT_IN:
            # Workflows count on these to change nothing, whoever has redefined them.
            own = known.get(built_in.name)
            known[built_in.name] = replace(own, sandbox=built_in.sandbox) if own else built_in
        return dict(sorted(known.items()))

    def get(self, name: str | None) -> Definition:
        """Without a name, the plain agent."""
        if name is None:
            return Definition("", "", "")
        known = self.all()
        if name in known:
            return known[name]

        message = f"There is no agent `{name}`. Known: {', '.join(known)}."
        if errors := sorted(self.errors(), key=lambda error: name not in error):
            message += f" Not usable: {' '.join(errors[:MOST_ERRORS_NAMED])}"
        raise Refusal(Code.NOT_FOUND, message)

    def errors(self) -> list[str]:
        return self._files.errors()
