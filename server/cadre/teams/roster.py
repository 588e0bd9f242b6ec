"""Who is in a team, and how a teammate joins it."""

import re
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.header import Header, Starter
from cadre.agent.services import Services
from cadre.agent.sessions import parse_header
from cadre.delegation.gate import Delegation, Gate, Launch
from cadre.errors import Code, Refusal
from cadre.wire.fields import Name, Text, Within
from cadre.wire.text import one_line

LEAD, USER, PARENT = "lead", "user", "parent"
KEBAB = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")

BRIEFING = """\
You are {name}, a teammate in a team that shares this checkout. Its lead is named lead.
- Do what you were asked above. For work from task_list: claim a ready task with task_update, \
stay within its write scopes, then complete it. Release a task that you cannot finish.
- If your next task is blocked by someone's work, call wait. If nothing is left for you, end your \
turn: mail or an assigned task wakes you again.
- Your last message goes to the lead. Other members hear only what you send_message them. Send \
what they need to act on; never thanks or acknowledgements."""


class NewTeammate(Struct, frozen=True):
    name: Annotated[str, Within(1, 64), "Lower-case words joined by hyphens. Never reused."]
    prompt: Text
    provider: Annotated[Name, "`fork` gives it the lead's finished turns."] = "spawn"
    agent: Name | None = None
    model: Name | None = None


class Seat(Struct, frozen=True):
    """A member's place in its team."""

    name: str
    header: Header


class Actor(Seat, frozen=True):
    """Whoever does something to a team. The user does it from the lead's seat."""

    call: str | None = None
    """The key of the tool call. The user has none."""

    @property
    def team_id(self) -> str:
        return self.header.root_id

    @property
    def leads(self) -> bool:
        return self.name == LEAD

    @property
    def is_user(self) -> bool:
        return self.call is None

    @property
    def signature(self) -> str:
        return USER if self.is_user else self.name


class Roster:
    def __init__(self, services: Services, gate: Gate) -> None:
        self._services, self._gate = services, gate
        self._store, self._sessions = services.store, services.sessions

    def user(self, team_id: str) -> Actor:
        lead = self._sessions.find(team_id)
        if lead is None or lead.parent_id:
            message = f"There is no team {one_line(team_id)}. A team's id is its root session's."
            raise Refusal(Code.NOT_FOUND, message)
        return Actor(LEAD, lead)

    def agent(self, session_id: str, call: str) -> Actor:
        header = self._sessions.header(session_id)
        seat = self.seat(header.root_id, session_id)
        return Actor(seat.name, seat.header, call)

    def seats(self, team_id: str) -> list[Seat]:
        """The lead first, then the teammates in the order that they joined."""
        rows = self._store.rows(
            "SELECT name, header FROM teammates JOIN sessions ON sessions.id = session_id "
            "WHERE team_id = ? ORDER BY teammates.number",
            team_id,
        )
        teammates = [Seat(name, parse_header(header)) for name, header in rows]
        return [Seat(LEAD, self._sessions.header(team_id)), *teammates]

    def find(self, team_id: str, name_or_id: str) -> Seat | None:
        return next((s for s in self.seats(team_id) if name_or_id in (s.name, s.header.id)), None)

    def seat(self, team_id: str, name_or_id: str) -> Seat:
        if seat := self.find(team_id, name_or_id):
            return seat
        names = ", ".join(seat.name for seat in self.seats(team_id))
        message = f"Nobody in this team is named `{one_line(name_or_id)}`. Members: {names}."
        raise Refusal(Code.NOT_FOUND, message)

    async def add(self, actor: Actor, new: NewTeammate) -> Header:
        """The member and its session are one commit, so a crash leaves both or neither."""
        if not actor.leads:
            raise Refusal(Code.UNAUTHORIZED, "Only the lead adds teammates. Ask it to.")
        if actor.call and (earlier := self._sessions.started_by(actor.call)):
            return earlier

        team_id = actor.team_id
        starter: Starter = "user" if actor.is_user else "agent"
        request = Delegation(
            new.prompt, team_id, new.provider, label=new.name, agent=new.agent, model=new.model
        )
        briefing = BRIEFING.format(name=new.name)
        launch = Launch("continuable", starter, actor.call, team=True, briefing=briefing)

        async with self._store.transaction():
            self._check_vacancy(team_id, new.name)
            teammate = self._gate.admit(request, launch)
            self._store.execute(
                "INSERT INTO teammates (team_id, name, session_id) VALUES (?, ?, ?)",
                *(team_id, new.name, teammate.id),
            )
            self._sessions.set_header(replace(self._sessions.header(team_id), team=True))
            self._store.touch("team", team_id)
        return teammate

    def _check_vacancy(self, team_id: str, name: str) -> None:
        if not KEBAB.fullmatch(name) or name in (LEAD, USER, PARENT):
            raise Refusal(
                Code.INVALID_PARAMS,
                "`name` must be lower-case words joined by hyphens, such as api-tests, "
                f"and not {LEAD}, {USER} or {PARENT}.",
            )
        sql = "SELECT 1 FROM teammates WHERE team_id = ? AND name = ?"
        if self._store.value(sql, team_id, name):
            message = f"The name {name} has been used in this team. Choose another."
            raise Refusal(Code.INVALID_STATE, message)

        most = self._services.settings.current().limits.max_teammates
        if len(self.seats(team_id)) > most:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"This team has {most} teammates, which is the limit (`limits.max_teammates`). "
                "Give the work to one of them.",
            )
