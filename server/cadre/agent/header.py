"""A session's identity, and the options that it was created with."""

from typing import Literal, TypeAlias

from msgspec import Struct

from cadre.checkout.writers import Writer
from cadre.config.keys import SandboxMode
from cadre.store.holds import lineage
from cadre.wire.fields import Json

Lifecycle: TypeAlias = Literal["root", "one-shot", "job", "continuable"]
Isolation: TypeAlias = Literal["worktree"]
Starter: TypeAlias = Literal["user", "agent"]

OWN_PROVIDERS = ("spawn", "fork")
"""The others are external agents, which bring their own models."""


class ToolFilter(Struct, frozen=True):
    """Which tools an agent sees. A name may end in `*`. It is no permission: the sandbox is."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()

    def passes(self, name: str) -> bool:
        return not _matches(name, self.deny) and (self.allow is None or _matches(name, self.allow))

    def narrowed(self, other: "ToolFilter") -> "ToolFilter":
        if self.allow is None or other.allow is None:
            allow = other.allow if self.allow is None else self.allow
        else:
            allow = (*filter(other.passes, self.allow), *filter(self.passes, other.allow))
        return ToolFilter(allow, self.deny + other.deny)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name == p or (p.endswith("*") and name.startswith(p[:-1])) for p in patterns)


class Seed(Struct, frozen=True):
    """The history that a fork starts from: a session's log up to and including an event."""

    session_id: str
    seq: int


class Header(Struct, frozen=True):
    path: str
    """The session ids from its root down to itself, each followed by a slash."""
    label: str
    sandbox: SandboxMode
    seal: str | None = None
    """Proves that this user granted a sandbox mode wider than their default."""
    lifecycle: Lifecycle = "root"
    provider: str = "spawn"
    started_by: Starter = "user"
    model: str | None = None
    """Without one, the session follows the config."""
    effort: str | None = None
    max_tokens: int | None = None
    agent: str | None = None
    persona: str | None = None
    tool_filter: ToolFilter = ToolFilter()
    output_schema: dict[str, Json] | None = None
    max_depth: int | None = None
    write_scopes: tuple[str, ...] = ()
    seed: Seed | None = None
    pool: str | None = None
    """For a continuable child, the nearest ancestor that is not one."""
    runs: tuple[str, ...] = ()
    """The workflow runs that it works for, outermost first."""
    phase: str | None = None
    team: bool = False
    """Whether it leads a team, or is a teammate."""
    worktree: str | None = None
    """The session in whose worktree it works: itself, or an ancestor."""

    @property
    def id(self) -> str:
        return self.path.rsplit("/", 2)[-2]

    @property
    def root_id(self) -> str:
        return lineage(self.path)[0]

    @property
    def parent_id(self) -> str | None:
        return lineage(self.path)[-2] if self.depth else None

    @property
    def depth(self) -> int:
        return self.path.count("/") - 1

    @property
    def writer(self) -> Writer:
        return Writer(self.id, self.label, self.path, isolated=bool(self.worktree))

    @property
    def answers_once(self) -> bool:
        return self.lifecycle in ("one-shot", "job")
