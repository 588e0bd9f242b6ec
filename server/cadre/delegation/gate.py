"""The one place where sessions come into being. A refusal here leaves nothing behind."""

from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.budgets import Budget, covering
from cadre.agent.definitions.tool_names import require_known
from cadre.agent.events import MessageEvent, PermissionsEvent, Sender
from cadre.agent.header import OWN_PROVIDERS, Header, Isolation, Lifecycle, Starter, ToolFilter
from cadre.agent.permissions import narrowest
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.agent.structured import check_schema
from cadre.checkout.claims import Claims
from cadre.checkout.worktrees.cutting import require_commit
from cadre.config.keys import SandboxMode
from cadre.delegation.activations import Activations
from cadre.delegation.providers import Capability, Providers
from cadre.errors import Code, Refusal
from cadre.store.holds import root_path
from cadre.wire.fields import Json, Name, Text, Within
from cadre.wire.text import one_line

UNTITLED = "New session"


class CreateSession(Struct, frozen=True):
    title: Annotated[str | None, "Without it, the first message names the session."] = None
    agent: Annotated[Name | None, "The name of an agent definition."] = None
    model: Annotated[Name | None, "ENDPOINT/MODEL. Without it, the config's."] = None
    effort: Name | None = None
    sandbox: SandboxMode | None = None
    budget: Budget | None = None
    team: Annotated[bool, "Gives its model the team tools."] = False


class Delegation(Struct, frozen=True):
    prompt: Text
    parent_id: Annotated[str | None, "Without it, a new root is made."] = None
    provider: Annotated[Name, "`spawn`, `fork`, or an external agent."] = "spawn"
    label: str | None = None
    agent: Annotated[Name | None, "The name of an agent definition."] = None
    model: Name | None = None
    effort: Name | None = None
    persona: Text | None = None
    tool_filter: ToolFilter | None = None
    output_schema: Annotated[dict[str, Json] | None, "A JSON Schema for its result."] = None
    max_depth: Annotated[int, Within(0, 32)] | Literal["provider-managed"] | None = None
    write_scopes: Annotated[tuple[str, ...], "Paths or globs that it means to change."] = ()
    sandbox: Annotated[SandboxMode | None, "The parent's mode, or a narrower one."] = None
    budget: Budget | None = None
    isolation: Annotated[Isolation | None, "Its changes then wait for `changes/apply`."] = None


class Launch(Struct, frozen=True):
    """What the caller decides about a child, as opposed to what it was asked for."""

    lifecycle: Lifecycle
    started_by: Starter
    origin: str | None = None
    """Finds the child again after a restart."""
    run_id: str | None = None
    phase: str | None = None
    team: bool = False
    briefing: str | None = None


class Gate:
    """Its methods work inside the caller's transaction."""

    def __init__(
        self, services: Services, providers: Providers, activations: Activations, claims: Claims
    ) -> None:
        self._services, self.providers = services, providers
        self._activations, self._claims = activations, claims

    def create_root(self, params: CreateSession) -> Header:
        services, config = self._services, self._services.settings.current()
        definition = services.definitions.get(params.agent)
        model = params.model or definition.model
        root = Header(
            path=f"{new_id()}/",
            label=one_line(params.title or "") or UNTITLED,
            sandbox=narrowest(params.sandbox or config.sandbox, definition.sandbox),
            model=model and services.models.check(model),
            effort=params.effort or (config.effort if model and model == config.model else None),
            agent=params.agent,
            persona=definition.persona or None,
            tool_filter=definition.tool_filter,
            team=params.team,
        )
        root = self._insert(self._isolated(root) if definition.isolation else root, None)
        budget = params.budget or Budget(config.limits.budget_tokens)
        services.budgets.set(root.id, root.id, budget, renews=params.budget is None)
        return root

    def parent_for(self, parent_id: str | None, root: CreateSession) -> Header:
        """For a workflow run, whose hooks reach the main checkout."""
        parent = self._parent(parent_id, root)
        if parent.worktree:
            message = "A workflow cannot run in a worktree. Start it outside, or use subagents."
            raise Refusal(Code.UNSUPPORTED_CAPABILITY, message)
        return parent

    def admit(self, request: Delegation, launch: Launch) -> Header:
        """Creates a child, with its prompt in its inbox. It starts when the caller commits."""
        label = one_line(request.label or "") or one_line(request.prompt)
        model = request.model if request.provider in OWN_PROVIDERS else None
        root = CreateSession(label, model=model, sandbox=request.sandbox)
        parent = self._parent(request.parent_id, root)

        provider = self.providers.get(request.provider)
        child = self._compose(request, launch, parent, label)
        for capability in _needs(request, child):
            if capability not in provider.capabilities:
                message = f"The provider `{request.provider}` does not support {capability}."
                raise Refusal(
                    Code.UNSUPPORTED_CAPABILITY, f"{message} Leave it out, or use `spawn`."
                )
        if request.max_depth == "provider-managed" and "maxDepth" in provider.capabilities:
            message = "Only an external provider manages its own depth. Give `maxDepth` a number."
            raise Refusal(Code.UNSUPPORTED_CAPABILITY, message)
        self.check_room(parent, child.max_depth)

        child = self._insert(provider.prepare(child, parent), launch.origin)
        if request.budget:
            self._services.budgets.set(child.id, child.id, request.budget)
        self._services.budgets.check(covering(child))
        if child.write_scopes:
            self._claims.put(child.id, child.writer, child.write_scopes)

        sender = Sender(parent.id, "parent") if launch.started_by == "agent" else None
        task = MessageEvent(child.id, request.prompt, sender, task=True, briefing=launch.briefing)
        self._activations.begin(child, task)
        return child

    def may_delegate(self, parent: Header, max_depth: int | None = None) -> bool:
        return parent.depth < self._depth_limit(parent, max_depth)

    def check_room(self, parent: Header, max_depth: int | None = None) -> None:
        """Refuses if this session cannot have one more child, by depth or by number."""
        if not self.may_delegate(parent, max_depth):
            raise Refusal(
                Code.DEPTH_EXCEEDED,
                f"A child would be at depth {parent.depth + 1}, and the limit is "
                f"{self._depth_limit(parent, max_depth)} (`limits.max_depth`). "
                "Do the work without delegating.",
            )
        most = self._services.settings.current().limits.max_total_agents
        if self._services.holds.count_children(root_path(parent.path)) >= most:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"{most:,} agents are working under this root already, which is the limit "
                "(`limits.max_total_agents`). Wait for some to end.",
            )

    def _parent(self, parent_id: str | None, root: CreateSession) -> Header:
        """The named session if this server may run it, else a new root."""
        parent = self._services.sessions.header(parent_id) if parent_id else self.create_root(root)
        self._services.holds.require_owner(parent.path)
        return parent

    def _depth_limit(self, parent: Header, asked: int | None) -> int:
        limits = [limit for limit in (parent.max_depth, asked) if limit is not None]
        usual = self._services.settings.current().limits.max_depth
        return min(limits, default=usual) if usual else 0

    def _compose(self, request: Delegation, launch: Launch, parent: Header, label: str) -> Header:
        definition = self._services.definitions.get(request.agent)
        inherited = self._services.permissions.sandbox(parent)
        if request.sandbox and narrowest(request.sandbox, inherited) != request.sandbox:
            message = f"A child cannot have `{request.sandbox}` when its parent has `{inherited}`."
            raise Refusal(Code.UNAUTHORIZED, f"{message} Leave `sandbox` out, or narrow it.")
        if request.output_schema is not None:
            check_schema(request.output_schema)
        if given := request.tool_filter:
            require_known((*(given.allow or ()), *given.deny))

        asked = request.max_depth if isinstance(request.max_depth, int) else None
        child = Header(
            path=f"{parent.path}{new_id()}/",
            label=label,
            sandbox=narrowest(inherited, request.sandbox, definition.sandbox),
            lifecycle=launch.lifecycle,
            provider=request.provider,
            started_by=launch.started_by,
            model=request.model or definition.model,
            effort=request.effort,
            agent=request.agent,
            persona="\n\n".join(filter(None, (definition.persona, request.persona))) or None,
            tool_filter=definition.tool_filter.narrowed(request.tool_filter or ToolFilter()),
            output_schema=request.output_schema,
            max_depth=parent.max_depth if asked is None else self._depth_limit(parent, asked),
            write_scopes=self._claims.parse(request.write_scopes),
            runs=(*parent.runs, launch.run_id) if launch.run_id else parent.runs,
            phase=launch.phase,
            team=launch.team,
            worktree=parent.worktree,
        )
        if request.isolation and parent.worktree:
            message = "Children of an isolated session share its worktree. Leave `isolation` out."
            raise Refusal(Code.UNSUPPORTED_CAPABILITY, message)
        isolate = (request.isolation or definition.isolation) and not parent.worktree
        if (isolate or parent.worktree) and child.provider not in OWN_PROVIDERS:
            message = f"The provider `{child.provider}` cannot work in a worktree. Use `spawn`."
            raise Refusal(Code.UNSUPPORTED_CAPABILITY, message)
        if isolate:
            child = self._isolated(child)
        if launch.lifecycle == "continuable":
            return replace(child, pool=parent.pool or parent.id)
        return child

    def _isolated(self, header: Header) -> Header:
        require_commit(self._services.access)
        return replace(header, worktree=header.id)

    def _insert(self, header: Header, origin: str | None) -> Header:
        header = self._services.permissions.sealed(header)
        self._services.sessions.insert(header, origin)
        if header.parent_id:
            permissions = PermissionsEvent(header.sandbox, "never", "delegation")
        else:
            permissions = PermissionsEvent(header.sandbox, "ask", "user")
        self._services.log.append(header.id, permissions)
        return header


def _needs(request: Delegation, child: Header) -> list[Capability]:
    needs: dict[Capability, bool] = {
        "outputSchema": child.output_schema is not None,
        "maxDepth": isinstance(request.max_depth, int),
        "toolFilter": child.tool_filter != ToolFilter(),
        "persona": child.persona is not None,
        "continuable": child.lifecycle == "continuable",
    }
    return [capability for capability, needed in needs.items() if needed]
