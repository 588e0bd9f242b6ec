"""The `[providers.NAME]` tables: external agents."""

from msgspec import Struct, field

from cadre.wire.fields import Name, Seconds

BUILT_IN_TYPES = ("acp", "claude-sdk")
ENTRY_POINTS = "cadre.providers"


class ExternalAgent(Struct, frozen=True):
    type: Name
    """A built-in type, or the name of another package's entry point."""
    command: tuple[str, ...] = ()
    description: Name | None = None
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[Name, ...] = ()
    """Variables of the server's that it gets although they look like secrets."""
    start_timeout: Seconds = 30
    idle_timeout: Seconds = 900

    def __post_init__(self) -> None:
        if self.type == "acp" and not self.command:
            raise ValueError('needs `command`, such as ["opencode", "acp"]')
        if self.type not in BUILT_IN_TYPES:
            from importlib.metadata import entry_points

            added = entry_points(group=ENTRY_POINTS).names
            if self.type not in added:
                known = ", ".join([*BUILT_IN_TYPES, *sorted(added)])
                raise ValueError(f"has the unknown `type` {self.type}. The types are {known}")
