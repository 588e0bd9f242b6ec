"""What is wrong with a change, given the claims and the work in progress. Pure functions."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from cadre.checkout.claims import Claim
from cadre.checkout.disk import content_of
from cadre.checkout.ledger import Change
from cadre.checkout.text.lines import Hunk, Span, compare, join, split, surviving, written
from cadre.checkout.text.merge import Step, is_text
from cadre.checkout.wording import name_some
from cadre.checkout.writers import Author, Writer

Offence: TypeAlias = Literal["out-of-scope-write", "foreign-write", "write-collision"]

MOST_SPANS = 50


class Work(Struct, frozen=True):
    """What an agent that is still working has done to a file."""

    writer: Writer
    steps: Sequence[Step]


class Verdict(Struct, frozen=True):
    code: Offence
    file: str
    message: str
    spans: tuple[tuple[int, ...], ...]
    """In the file as the change left it."""
    author: Author
    party: Writer | None = None
    """Whose claim or lines it hit."""
    renamed_to: str | None = None
    shelved: bool = False
    """Its change has left the file, as with a stash. It counts again only if that comes back."""


def judge(
    change: Change, claims: Sequence[Claim], earlier: Sequence[Work], ignore_case: bool
) -> list[Verdict]:
    """A change with several possible authors is faulted only if it is wrong for each of them."""
    author, file = change.author, change.file
    if author.agents and author.other:
        return []
    covering = [claim for claim in claims if claim.covers(file, ignore_case)]
    strayed = _strayed(author, claims, covering)
    intruded = {claim.session_id: claim for claim in covering if _intrudes(author, claim, covering)}
    if not (strayed or intruded or earlier):
        return []

    old, new = split(content_of(change.before)), split(content_of(change.after))
    by_line = is_text(change.before) and is_text(change.after)
    hunks = compare(old, new) if by_line else [Hunk(0, len(old), 0, len(new))]
    if not (spans := written(hunks)):
        return []
    if not by_line and (change.twin or not is_text(change.after)):
        spans = [(0, 0)]

    def verdict(code: Offence, message: str, spans: list[Span], party: Writer | None) -> Verdict:
        moved = change.twin if change.after is None else None
        return Verdict(code, file, message, tuple(spans[:MOST_SPANS]), author, party, moved)

    who = _name(author, claims)
    deed = f"{who} {_deed(change)}"
    verdicts = [
        verdict("foreign-write", f"{deed}, which {claim.title} has claimed.", spans, claim.owner)
        for claim in intruded.values()
    ]
    if strayed:
        message = f"{deed}, outside its write scopes ({name_some(strayed)})."
        verdicts.append(verdict("out-of-scope-write", message, spans, None))
    for work in earlier if change.after or not change.twin else ():
        if hit := join(_replaced(work, old, hunks)):
            victim = _name(Author((work.writer,)), claims)
            message = f"{who} replaced lines of {file} that {victim} wrote while still at work."
            verdicts.append(verdict("write-collision", message, hit, work.writer))
    return verdicts


def _strayed(author: Author, claims: Sequence[Claim], covering: list[Claim]) -> list[str]:
    """The author's scopes, if the file is in none of them."""
    own = [claim for claim in claims if author.includes(claim.owner)]
    all_have_scopes = len({claim.session_id for claim in own}) == len(author.agents)
    if not all_have_scopes or any(claim in own for claim in covering):
        return []
    return list(dict.fromkeys(scope for claim in own for scope in claim.scopes))


def _intrudes(author: Author, claim: Claim, covering: list[Claim]) -> bool:
    handed_down = any(
        author.includes(other.owner) and not other.task and other.path.startswith(claim.path)
        for other in covering
    )
    return not handed_down and not author.includes(claim.owner)


def _replaced(work: Work, old: list[bytes], hunks: list[Hunk]) -> Iterator[Span]:
    theirs: set[int] = set()
    for before, after in work.steps:
        if is_text(after):
            lines = split(content_of(after))
            theirs |= surviving(
                written(compare(split(content_of(before)), lines)), compare(lines, old)
            )
    theirs = {line for line in theirs if old[line].strip()}
    for hunk in hunks:
        if not hunk.cosmetic and not theirs.isdisjoint(range(hunk.start, hunk.end)):
            yield hunk.new_start, hunk.new_end


def _name(author: Author, claims: Sequence[Claim]) -> str:
    if author.other:
        return author.other[0].upper() + author.other[1:]
    tasks = {claim.session_id: claim.title for claim in claims if claim.task}
    return " or ".join(tasks.get(agent.session_id, agent.label) for agent in author.agents)


def _deed(change: Change) -> str:
    if change.twin:
        old, new = (change.twin, change.file) if change.after else (change.file, change.twin)
        return f"renamed {old} to {new}"
    verb = "created" if not change.before else "changed" if change.after else "deleted"
    return f"{verb} {change.file}"
