"""Random starts, sends, interrupts, stops, settlements and restarts, three levels deep.

The runtime runs in this process, so that its tasks can be counted. Its database, its HTTP requests
and its recovery are the real ones, and the scripted model refuses any unbalanced history.
"""

import itertools
import re
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from cadre.errors import Refusal
from cadre.runtime.runtime import Runtime
from tests.support.machine import Machine
from tests.support.model import Calls, Gate, ScriptedModel, call

POOL = 3
MODES = {"F": "foreground", "J": "job", "C": "continuable"}
EXPECTED = {"ACTIVATION_LIMIT_REACHED", "DEPTH_EXCEEDED", "UNSUPPORTED_CAPABILITY"}

# A plan is read from the left: each letter delegates the rest in that mode. `H` hangs at a gate,
# and `M` messages the parent.
plans = st.builds("".join, st.tuples(st.text("FJC", max_size=3), st.sampled_from(["", "H", "M"])))
picks = st.integers(0, 1000)


class Delegations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.server = ExitStack(), ExitStack()
        self.model = self.stack.enter_context(ScriptedModel())
        self.model.default(self.behave)
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.machine = Machine(folder, self.model)
        self.machine.configure(limits={"max_depth": 3, "max_active_subagents": POOL})
        patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in self.machine.environment.items():
            patch.setenv(name, value)

        self.portal = self.stack.enter_context(start_blocking_portal())
        self.stack.callback(self.server.close)
        self.gate, self.numbers = Gate(), itertools.count()
        self.accepted = defaultdict(list)
        self.start_server()
        self.root = self.call("session/create")["id"]

    def behave(self, request):
        last = request.messages[-1]
        plan = re.search(r"plan:(\w*)", last.text)[1] if "plan:" in last.text else ""
        if plan == "H":
            return self.gate
        if plan == "M":
            return call("send_message", to="parent", text="hello")
        if not plan:
            return "finished"
        task = call("subagent", description="x", prompt=f"plan:{plan[1:]}", mode=MODES[plan[0]])
        return Calls(task, call("glob", pattern="*"), task)

    def start_server(self):
        self.runtime = self.portal.call(Runtime, self.machine.root)
        self.server.enter_context(self.portal.wrap_async_context_manager(self.runtime.running()))

    def call(self, operation, **params):
        return self.portal.call(self.runtime.call, operation, params)

    def attempt(self, operation, **params):
        try:
            return self.call(operation, **params)
        except Refusal as refusal:
            assert refusal.code in EXPECTED
            return None

    def sessions(self):
        return self.call("session/list", recursive=True, limit=1000)["sessions"]

    def pick(self, number):
        sessions = self.sessions()
        return sessions[number % len(sessions)]["id"]

    @rule(
        parent=picks,
        how=st.sampled_from(["startJob", "startContinuable"]),
        plan=plans,
        fork=st.booleans(),
    )
    def start(self, parent, how, plan, fork):
        provider = "fork" if fork else "spawn"
        task = {"prompt": f"plan:{plan}", "label": "x", "provider": provider}
        self.attempt(f"subagent/{how}", parentId=self.pick(parent), **task)

    @rule(pick=picks, delivery=st.sampled_from(["steer", "queue"]), plan=plans, twice=st.booleans())
    def send(self, pick, delivery, plan, twice):
        id, message = self.pick(pick), f"m{next(self.numbers)}"
        params = {
            "sessionId": id,
            "text": f"plan:{plan}",
            "delivery": delivery,
            "messageId": message,
        }
        if self.attempt("session/send", **params):
            self.accepted[id, delivery].append(message)
            if twice:
                self.call("session/send", **params)

    @rule(pick=picks)
    def interrupt(self, pick):
        self.call("session/interrupt", sessionId=self.pick(pick))

    @rule(pick=picks)
    def stop(self, pick):
        id = self.pick(pick)
        self.call("session/stop", sessionId=id)
        below = self.call("session/list", parentId=id, recursive=True, limit=1000)["sessions"]
        assert {session["status"] for session in below} <= {"settled"}

    @rule(pick=picks)
    def resume(self, pick):
        self.attempt("session/resume", sessionId=self.pick(pick))

    @rule()
    def release_the_gate(self):
        gate, self.gate = self.gate, Gate()
        gate.open()

    @rule()
    def settle(self):
        self.gate.open()
        self.call("session/wait", sessionId=self.root)
        self.gate = Gate()

    @rule()
    def restart(self):
        self.server.close()
        assert self.portal.call(self.working_tasks) == []
        self.start_server()
        assert {session["status"] for session in self.sessions()} <= {"settled", "interrupted"}

    async def working_tasks(self):
        return [t.name for t in anyio.get_running_tasks() if re.fullmatch("[0-9a-f]{12}", t.name)]

    @invariant()
    def each_hold_has_one_task_and_no_pool_overflows(self):
        async def look():
            holds = self.runtime.services.holds
            return holds.within(""), holds.live_ids(), await self.working_tasks()

        holds, live, tasks = self.portal.call(look)
        assert sorted(tasks) == sorted(live)
        assert max(Counter(hold.pool for hold in holds if hold.pool).values(), default=0) <= POOL

    def teardown(self):
        with self.stack:
            self.finish()
        assert self.model.violations == []

    def finish(self):
        self.gate.open()
        self.call("session/resume", sessionId=self.root)
        assert self.call("session/wait", sessionId=self.root)["status"] == "settled"
        for id, _ in self.accepted:
            with suppress(Refusal):
                self.call("session/resume", sessionId=id)
            self.call("session/wait", sessionId=self.root)

        assert self.portal.call(self.runtime.services.holds.within, "") == []
        assert self.portal.call(self.working_tasks) == []
        for session in self.sessions():
            self.check_log(session)

    def check_log(self, session):
        page = self.call("session/events", sessionId=session["id"], limit=1000)
        events = [entry["event"] for entry in page["events"]]
        assert session.get("stopReason") != "error", session

        taken = [event["id"] for event in events if event["kind"] in ("message", "notice")]
        assert len(taken) == len(set(taken))
        for delivery in ("steer", "queue"):
            sent = self.accepted.get((session["id"], delivery), [])
            assert [id for id in taken if id in sent] == sent

        open_calls = set()
        for event in events:
            if event["kind"] == "result":
                open_calls.remove(event["callId"])
            else:
                assert not open_calls
                open_calls = {call["id"] for call in event.get("calls", ())}
        assert not open_calls


TestDelegations = Delegations.TestCase
TestDelegations.settings = settings(max_examples=40, stateful_step_count=25)
