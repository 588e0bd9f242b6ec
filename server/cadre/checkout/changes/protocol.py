"""The params and results of the operations on changes."""

from typing import Annotated

from attrs import frozen

from cadre.wire.fields import Name

Paths = Annotated[
    tuple[str, ...] | None,
    "Only these files or folders. Naming one also takes in its changes of uncertain authorship.",
]
CleanOnly = Annotated[bool, "Leave out the files that conflict, instead of refusing."]
Confirmed = Annotated[bool, "Go on without asking, even on another branch."]
Unapplied = Annotated[bool | None, "This is what waits in the session's worktree, and only that."]


@frozen
class OfSession:
    session_id: Name


@frozen
class Selection:
    session_id: Name
    paths: Paths = None


@frozen
class OfFile:
    session_id: Name
    path: str


@frozen
class MergeChanges:
    session_id: Name
    paths: Paths = None
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


@frozen
class UndoRevert:
    session_id: Name
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


@frozen
class ChangedFile:
    path: str
    added: int
    removed: int


@frozen
class UncertainFile:
    path: str
    candidates: Annotated[str, "Who may have changed it, in words."]


@frozen
class ChangeList:
    files: tuple[ChangedFile, ...]
    uncertain: Annotated[tuple[UncertainFile, ...] | None, "What someone else may have done."]
    can_undo_revert: bool | None
    unapplied: Unapplied


@frozen
class AgentWithChanges:
    session_id: str
    label: str
    files: int
    unapplied: Annotated[int | None, "How many of them wait in its worktree."]


@frozen
class AgentsWithChanges:
    agents: tuple[AgentWithChanges, ...]


@frozen
class Diff:
    diff: str
    unapplied: Unapplied = None


@frozen
class FileTexts:
    before: Annotated[str | None, "Absent if the agent created the file."]
    after: Annotated[str | None, "Absent if the agent deleted it."]
    unapplied: Unapplied = None


@frozen
class MergeView:
    base: Annotated[str, "The file as the agent left it; or, if unapplied, as it found it."]
    current: str
    incoming: Annotated[str, "The base without the agent's changes; or, if unapplied, with."]
    merged: Annotated[str, "The result, with conflict markers."]
    unapplied: Unapplied = None


@frozen
class Skipped:
    path: str
    reason: str


@frozen
class Merged:
    paths: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...] | None, "What was left as it is."] = None


@frozen
class MergePlan:
    clean: tuple[str, ...]
    conflicts: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...], "What cannot be written."]
