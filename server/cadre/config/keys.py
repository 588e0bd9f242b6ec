"""The keys of `config.toml`, with their defaults."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Struct, field

from cadre.config.endpoints import Endpoint
from cadre.config.mcp import McpServer
from cadre.config.providers import ExternalAgent
from cadre.wire.fields import Count, Name, Positive, Within

SandboxMode: TypeAlias = Literal["read-only", "workspace-write", "full-access"]

SECRET_FILES = (
    ".env*",
    "!.env*.example",
    "!.env*.sample",
    "!.env*.template",
    "*.pem",
    "*.key",
)


class Limits(Struct, frozen=True):
    max_depth: Annotated[int, Within(0, 32)] = 1
    max_active_subagents: Positive = 8
    max_concurrent_agents: Count = 16
    max_total_agents: Positive = 1000
    max_parallel_tools: Positive = 10
    budget_tokens: Positive = 5_000_000
    max_teammates: Positive = 8
    max_tasks: Positive = 256
    max_pending_mail: Positive = 64
    max_ralph_rounds: Positive = 256


class Config(Struct, frozen=True):
    model: Name | None = None
    effort: Name | None = None
    max_tokens: Positive | None = None
    sandbox: SandboxMode = "workspace-write"
    network: bool = False
    allow_commands: tuple[str, ...] = ()
    secret_files: tuple[str, ...] = SECRET_FILES
    ralph_tool: bool = False
    ripgrep: str | None = None
    worktree_setup: str | None = None
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    providers: dict[str, ExternalAgent] = field(default_factory=dict)
    model_aliases: dict[str, Name] = field(default_factory=dict)
    mcp: dict[str, McpServer] = field(default_factory=dict)
    mcp_read_only: tuple[str, ...] = ()
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        for name in self.providers.keys() & {"spawn", "fork"}:
            raise ValueError(f"has `providers.{name}`, which is Cadre's own. Choose another name.")
        for name in self.endpoints:
            if "/" in name:
                raise ValueError(f"has the endpoint `{name}`. Choose a name without `/`.")
        for entry in self.mcp_read_only:
            if "/" not in entry:
                raise ValueError(
                    f"has `{entry}` in `mcp_read_only`. Write SERVER/TOOL or SERVER/*."
                )
