"""The types of external agent. What it takes to talk with one is imported when it first runs."""

import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from cadre.config.providers import ENTRY_POINTS
from cadre.delegation.providers import Capability
from cadre.errors import Code, Refusal


class Kind(Struct, frozen=True):
    """What a `cadre.providers` entry point names."""

    description: str
    driver: str
    """`module:name` of an async function that takes a `Run` and returns an `Outcome`."""
    outside: tuple[str, ...]
    """A sentence for each guarantee of Cadre's that does not hold for it."""
    capabilities: tuple[Capability, ...] = ("persona",)
    command: Callable[[tuple[str, ...]], tuple[str, ...]] = tuple
    """Gives the command to run, from the table's, which may be empty."""


def _claude_command(given: tuple[str, ...]) -> tuple[str, ...]:
    if not ((sdk := find_spec("claude_agent_sdk")) and sdk.origin):
        raise Refusal(
            Code.INVALID_CONFIG,
            "The Claude Agent SDK is not installed. Install Cadre again with its `claude` extra, "
            "or in VS Code switch on the setting `cadre.claudeSdk`.",
        )
    bundled = Path(sdk.origin).with_name("_bundled") / f"claude{'.exe' * (os.name == 'nt')}"
    return given or (str(bundled) if bundled.exists() else "claude",)


BUILT_IN = {
    "acp": Kind(
        "An external agent with its own tools and model, outside the sandbox. It answers once.",
        "cadre.delegation.external.acp:drive",
        (
            "It runs outside the sandbox, and can use your files, secrets, .git and network "
            "without asking.",
            "It obeys the settings that it finds in this repository, which may run commands.",
            "It may miss unsaved text, and overwrite changes that it has not seen.",
            "Budgets count only what it reports, often late or in part, so it can pass them.",
            "After a crash it goes on only if it can reopen its own conversation.",
        ),
    ),
    "claude-sdk": Kind(
        "Claude Code, with its own tools and model. It answers once, and runs only commands that "
        "the user has allowed.",
        "cadre.delegation.external.claude:drive",
        (
            "It runs outside the sandbox, as do your own Claude Code hooks and MCP servers.",
            "Its searches can show the names of secret files.",
            "It reads saved files only, and may not edit a file that has unsaved text.",
            "It can pass a budget by a request or two.",
        ),
        ("persona", "toolFilter", "outputSchema"),
        _claude_command,
    ),
}


@cache
def kind_of(type: str) -> Kind:
    if type in BUILT_IN:
        return BUILT_IN[type]
    from importlib.metadata import entry_points

    try:
        kind = entry_points(group=ENTRY_POINTS)[type].load()
        if not isinstance(kind, Kind):
            raise TypeError(f"its entry point must name a {Kind.__module__}.Kind")
    except Exception as error:
        message = f"The provider type `{type}` cannot be loaded: {error!r}. Mend its package."
        raise Refusal(Code.INVALID_CONFIG, message) from None
    return kind
