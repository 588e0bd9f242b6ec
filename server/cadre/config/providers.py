"""The `[providers.NAME]` tables: external agents."""

from typing import Literal

from attrs import frozen


@frozen
class ExternalAgent:
    type: Literal["acp", "claude-sdk"]
    command: tuple[str, ...] = ()
