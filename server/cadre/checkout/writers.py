"""Who is changing the checkout."""

from typing import Literal

from msgspec import Struct


class Writer(Struct, frozen=True):
    session_id: str
    label: str
    path: str
    """The session ids from its root down to itself, each followed by a slash."""
    isolated: bool = False
    """It works in a worktree, and must not reach the main checkout."""


class Author(Struct, frozen=True):
    """Everyone who could have made a change. With more than one, nobody knows which did."""

    agents: tuple[Writer, ...] = ()
    other: Literal["the user", "something outside Cadre"] | None = None

    @property
    def agent(self) -> Writer | None:
        """The agent that certainly made it."""
        return self.agents[0] if len(self.agents) == 1 and not self.other else None

    @property
    def title(self) -> str:
        return " or ".join(filter(None, [*(agent.label for agent in self.agents), self.other]))

    def includes(self, writer: Writer) -> bool:
        return any(agent.session_id == writer.session_id for agent in self.agents)


USER = Author(other="the user")
OUTSIDE = Author(other="something outside Cadre")


class Pause(Exception):
    """The agent must stop, resumably, before this call has any effect. The call stays open."""
