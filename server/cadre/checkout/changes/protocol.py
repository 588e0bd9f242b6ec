"""The params and results of the operations on changes."""

from typing import Annotated

from msgspec import Struct

from cadre.wire.fields import Name

Paths = Annotated[
    tuple[str, ...] | None,
    "Only these files or folders. Naming one also takes in its changes of uncertain authorship.",
]
CleanOnly = Annotated[bool, "Leave out the files that conflict, instead of refusing."]
Confirmed = Annotated[bool, "Go on without asking, even on another branch."]
Unapplied = Annotated[bool | None, "This is what waits in the session's worktree, and only that."]


class OfSession(Struct, frozen=True):
    session_id: Name


class Selection(Struct, frozen=True):
    session_id: Name
    paths: Paths = None


class OfFile(Struct, frozen=True):
    session_id: Name
    path: str


class MergeChanges(Struct, frozen=True):
    session_id: Name
    paths: Paths = None
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


class UndoRevert(Struct, frozen=True):
    session_id: Name
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


class ChangedFile(Struct, frozen=True):
    path: str
    added: int
    removed: int


class UncertainFile(Struct, frozen=True):
    path: str
    candidates: Annotated[str, "Who may have changed it, in words."]


class ChangeList(Struct, frozen=True):
    files: tuple[ChangedFile, ...]
    uncertain: Annotated[tuple[UncertainFile, ...] | None, "What someone else may have done."]
    can_undo_revert: bool | None
    unapplied: Unapplied


class AgentWithChanges(Struct, frozen=True):
    session_id: str
    label: str
    files: int
    unapplied: Annotated[int | None, "How many of them wait in its worktree."]


class AgentsWithChanges(Struct, frozen=True):
    agents: tuple[AgentWithChanges, ...]


class Diff(Struct, frozen=True):
    diff: str
    unapplied: Unapplied = None


class FileTexts(Struct, frozen=True):
    before: Annotated[str | None, "Absent if the agent created the file."]
    after: Annotated[str | None, "Absent if the agent deleted it."]
    unapplied: Unapplied = None


class MergeView(Struct, frozen=True):
    base: Annotated[str, "The file as the agent left it; or, if unapplied, as it found it."]
    current: str
    incoming: Annotated[str, "The base without the agent's changes; or, if unapplied, with."]
    merged: Annotated[str, "The result, with conflict markers."]
    unapplied: Unapplied = None


class Skipped(Struct, frozen=True):
    path: str
    reason: str


class Merged(Struct, frozen=True):
    paths: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...] | None, "What was left as it is."] = None


class MergePlan(Struct, frozen=True):
    clean: tuple[str, ...]
    conflicts: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...], "What cannot be written."]
