"""The model behind every agent of a round, and its own record of what it did and was told.

Agents pick their calls by chance until the round winds up. Each call has a token, which is both its
id and the line, letter or task that it adds. No call is repeated, so a token that is found twice
was doubled by the server.
"""

import asyncio
import itertools
import random
import re
import time
from dataclasses import dataclass, replace

from tests.support.model import Calls, Request, Say, call

MEMBERS = ("lead", "ana", "ben")
EDITED, REWRITTEN, APPENDED, UNSAVED = "edited.txt", "rewritten.txt", "appended.txt", "unsaved.txt"
END = "END\n"
TOKEN = re.compile(r"\b[a-z]{4}-[0-9]{10}\b")
"""With its line end it has 16 bytes, so a full disk never takes half of one."""

BEAT = 0.1
"""Replies leave together on each beat. That keeps the load low, and the server busy at a strike."""

WORKFLOW = f"""
answers, exit_codes = {{}}, {{}}
while not any("last" in (answer or "") for answer in answers.values()):
    one, two, line = [f"flow-{{len(exit_codes) * 3 + n:010}}" for n in range(3)]
    calls = [agent("You are " + one), agent("You are " + two), run(f"echo {{line}} >> {APPENDED}")]
    answers[one], answers[two], ran = await parallel(calls)
    exit_codes[line] = ran["exit_code"]
return {{"answers": answers, "exit_codes": exit_codes}}
"""


def until_beat():
    return BEAT - time.monotonic() % BEAT


@dataclass
class Deed:
    """A tool call. `target` is a file, a member, `task` or `child`."""

    agent: str
    target: str | None
    result: str | None = None

    @property
    def times(self):
        """How often it may have taken effect, going by what its agent was told."""
        if self.result is None or "outcome unknown" in self.result:
            return (0, 1)
        worked = r"Edited|Wrote|\(no output\)|Sent|Queued|Stored|task-|Started|said-|The agent"
        return (1,) if re.match(worked, self.result) else (0,)


@dataclass
class Answer:
    """A reply that the model served in full, and would bill."""

    agent: str
    request: Request
    budget: int

    @property
    def cost(self):
        return len(self.request.raw) // 4 + 10


class Cast:
    def __init__(self, seed):
        self.deeds = {}
        self.answers = {}
        self.histories = {}
        """Each agent's latest request."""
        self.mishaps = []
        """Each takes the next reply, and gives what is served in its place."""
        self.contradictions = []
        self.budget = 0
        self.most_in_flight = 0
        self.winding_up = False
        self._in_flight = 0
        self._chance = random.Random(seed)
        self._numbers = itertools.count()

    def token(self, kind):
        return f"{kind}-{next(self._numbers):010}"

    async def answer(self, request):
        answer = Answer(re.match(r"You are ([\w-]+)", request.texts[0])[1], request, self.budget)
        self._listen(answer.agent, request)
        self._in_flight += answer.cost
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            await asyncio.sleep(until_beat())
        finally:
            self._in_flight -= answer.cost

        said = self.token("said")
        if self.winding_up:
            reply = Say(f"{said} last")
        else:
            reply = Calls(*self._choose(answer.agent, request), text=said)
        if self.mishaps:
            return self.mishaps.pop()(reply)
        self.answers[said] = answer
        return reply

    def _listen(self, agent, request):
        earlier = self.histories.get(agent, request).messages
        if request.messages[: len(earlier)] != earlier:
            self.contradictions.append(agent)
        self.histories[agent] = request
        for message in request.messages:
            if message.call_id:
                self.deeds[message.call_id].result = message.text

    def _choose(self, agent, request):
        chance = self._chance
        moves = [self._edit] * 3 + [self._command]
        if agent not in MEMBERS:
            return [] if request.results else [chance.choice(moves)(agent)]
        if chance.random() < 0.1:
            return []

        moves += [self._mail] * 3 + [self._create_task, self._read]
        moves += [self._delegate] * 2 * (agent == "lead")
        latest = itertools.takewhile(lambda m: m.role != "assistant", reversed(request.messages))
        next_steps = [self._follow_up(agent, message.text) for message in latest if message.call_id]
        return [*filter(None, next_steps), *(move(agent) for move in chance.sample(moves, k=2))]

    def _follow_up(self, agent, result):
        if result.startswith("1\t"):
            token = self.token("line")
            content = "".join(f"{line}\n" for line in [*TOKEN.findall(result), token]) + END
            return self._do(agent, token, REWRITTEN, "write", file_path=REWRITTEN, content=content)
        if task := re.match(r"(task-\d+) \(revision ([12]),", result):
            seen = {"task_id": task[1], "expected_revision": int(task[2])}
            action = "claim" if task[2] == "1" else "complete"
            return self._do(agent, self.token("move"), None, "task_update", **seen, action=action)
        return None

    def _edit(self, agent):
        token, file = self.token("line"), self._chance.choice([EDITED, EDITED, UNSAVED])
        change = {"old_string": END, "new_string": f"{token}\n{END}"}
        return self._do(agent, token, file, "edit", file_path=file, **change)

    def _read(self, agent):
        return self._do(agent, self.token("read"), None, "read", file_path=REWRITTEN)

    def _command(self, agent):
        """It also leaves a process running, and puts its environment on disk."""
        token = self.token("line")
        command = f"exec 2> /dev/null; sleep 30 & env > environment.txt; echo {token} >> {APPENDED}"
        return self._do(agent, token, APPENDED, "bash", command=command)

    def _mail(self, agent):
        token, to = self.token("mail"), self._chance.choice([m for m in MEMBERS if m != agent])
        return self._do(agent, token, to, "send_message", to=to, text=token)

    def _create_task(self, agent):
        token, verify = self.token("duty"), self._chance.choice(["", "", "true"])
        terms = {"subject": token, "write_scopes": [EDITED], "verify": verify}
        return self._do(agent, token, "task", "task_create", **terms)

    def _delegate(self, agent):
        token, mode = self.token("help"), self._chance.choice(["foreground", "job", "continuable"])
        child = {"description": token, "prompt": f"You are {token}", "mode": mode}
        return self._do(agent, token, "child", "subagent", **child)

    def _do(self, agent, token, target, tool, **arguments):
        self.deeds[token] = Deed(agent, target)
        return replace(call(tool, **arguments), id=token)
