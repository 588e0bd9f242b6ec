"""The params and results of the operations on runs."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Struct

from cadre.agent.budgets import Allowance, Budget
from cadre.models.messages import Usage
from cadre.wire.fields import Json, Name, Positive, Within

LONGEST_SCRIPT = 200_000
LONGEST_HANDOFF = 16_384

Verdict: TypeAlias = Literal["verified", "self-reported", "blocked", "budget-limited"]
Kind: TypeAlias = Literal["workflow", "ralph"]
RunStop: TypeAlias = Literal["completed", "error", "cancelled", "budget"]
Source: TypeAlias = Annotated[str, Within(0, LONGEST_SCRIPT)]
Command: TypeAlias = Annotated[str, Within(1, 100_000)]
Objective: TypeAlias = Annotated[str, Within(1, 1_000_000)]


class Meta(Struct, frozen=True):
    name: Name
    description: Annotated[str, Within(1, 4000)]


class StartWorkflow(Struct, frozen=True):
    """Give `script`, or the `name` of a saved workflow."""

    parent_id: Annotated[str | None, "Without it, a new root is made."] = None
    meta: Annotated[Meta | None, "Without it, `name` and the script's docstring."] = None
    script: Source | None = None
    name: Annotated[Name | None, "A saved workflow, or with `script` just the run's name."] = None
    args: Annotated[Json, "The script's `args`. Without it, an empty object."] = None
    provider: Annotated[Name, "For the agents that name none."] = "spawn"
    max_total_agents: Annotated[Positive | None, "It can only lower the config's limit."] = None
    budget: Budget | None = None

    def __post_init__(self) -> None:
        if self.script is None and self.name is None:
            raise ValueError("needs `script`, or the `name` of a saved workflow")


class StartRalph(Struct, frozen=True):
    objective: Objective
    parent_id: Annotated[str | None, "Without it, a new root is made."] = None
    max_rounds: Annotated[Positive | None, "It can only lower the config's limit."] = None
    verify: Annotated[Command | None, "`complete` counts only when this exits 0."] = None
    budget: Budget | None = None


class RunRef(Struct, frozen=True):
    run_id: str


class DeleteRun(Struct, frozen=True):
    run_id: str
    discard: Annotated[bool, "Delete it even with changes that wait in a worktree."] = False


class ResumeRun(Struct, frozen=True):
    run_id: str
    script: Annotated[Source | None, "A mended script. Calls that it keeps are not redone."] = None
    retry_failed: Annotated[bool, "Makes the calls that failed again."] = False
    budget: Annotated[Budget | None, "It can be raised while the run is working, too."] = None
    max_total_agents: Positive | None = None
    confirm_branch: Annotated[bool, "Go on even if the checkout is on another branch."] = False


class WorkflowResult(Struct, frozen=True, kw_only=True):
    stop_reason: RunStop
    value: Annotated[Json, "The script's. Ralph's is `{status, rounds, verified, report}`."]
    error: Annotated[str | None, "Why it did not complete, with the script's line."]
    agents_started: int
    agents_failed: int
    usage: Usage


class Counts(Struct, frozen=True):
    """The agents of a run. Those of an earlier script, and failures since retried, are left out."""

    started: int
    running: int
    completed: int
    failed: int


class Run(Struct, frozen=True, kw_only=True):
    id: str
    parent_id: str
    kind: Kind
    name: str
    description: str
    status: Literal["running", "settled", "interrupted"]
    stop_reason: Annotated[RunStop | None, "Present once it has settled."]
    error: Annotated[str | None, "Why it did not complete, or why it was interrupted."]
    phase: str | None
    round: Annotated[int | None, "Of a Ralph loop."]
    verdict: Annotated[Verdict | None, "Of a Ralph loop that has come to its own end."]
    counts: Counts
    log: Annotated[tuple[str, ...], "The latest 50 lines."]
    logged: Annotated[int, "How many lines there have been. A resume starts again from 0."]
    warning: Annotated[str | None, "It is on course to pass a budget, or waits for an endpoint."]
    usage: Usage
    budget: Allowance | None
    created_at: float
    updated_at: float


class RunInFull(Run, frozen=True, kw_only=True):
    script: str
    args: Json
    value: Json


class ListRuns(Struct, frozen=True):
    parent_id: str | None = None


class RunList(Struct, frozen=True):
    runs: Annotated[tuple[Run, ...], "The latest 200, oldest first."]


class SavedWorkflow(Struct, frozen=True):
    name: str
    description: Annotated[str, "Its docstring."]
    source: Literal["workspace", "built-in"]
    script: str


class SavedList(Struct, frozen=True):
    workflows: tuple[SavedWorkflow, ...]


class CheckScript(Struct, frozen=True):
    script: Source


class ScriptProblem(Struct, frozen=True):
    message: str
    line: Annotated[int, "Counted from 1."]


class ScriptCheck(Struct, frozen=True):
    problem: Annotated[ScriptProblem | None, "The first syntax error, if there is one."] = None
