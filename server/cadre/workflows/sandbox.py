"""One script in a Monty process of its own. Everything here blocks, and Monty is slow to import."""

import os
import re
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime

from pydantic_monty import (
    ExternalSettledResult,
    FunctionSnapshot,
    FutureSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    NameLookupSnapshot,
    OSPolicy,
    ResourceLimits,
    SyncSnapshot,
)

from cadre.wire.codec import dumps
from cadre.wire.fields import Json
from cadre.workflows.marks import HOOKS, PRIVATE
from cadre.workflows.script import SCRIPTS, Script, ScriptError
from cadre.workflows.steps import LONGEST_VALUE, Answers, Sent, Step

SCRIPT_FRAME = "<python-input-1>"
"""Tracebacks number the texts that a process is given, and the prelude is the first."""
MARKED_LINE = re.compile(r"\0([0-9]{1,9})")

MOST_SECONDS = 5
MOST_MEGABYTES = 256
MOST_CALLS_IN_A_STEP = 1024
MOST_PRINTED = 50_000
LIMITS = ResourceLimits(
    max_turn_duration_secs=MOST_SECONDS, max_memory=MOST_MEGABYTES * 2**20, max_suspensions=150_000
)
ANSWERED_AT_ONCE = ("phase", "log", "progress")

TOO_SLOW = f"TimeoutError: over {MOST_SECONDS} s of computing between hooks. Is a loop endless?"
TOO_BIG = f"MemoryError: it needs over {MOST_MEGABYTES} MB of memory."
NEVER_AWAITED = "The script ended, and had never awaited this call. Await it."
NO_ACCESS = "A script has no files, network or environment of its own: use read, glob and run."
FEW_MODULES = "A script has only a few modules, such as json, re, math, collections and itertools."

sysconfig.get_config_vars()  # Monty needs these. Before Python 3.12, two threads race to load them.


class Sandbox:
    def __init__(self, script: Script, seed: str, now: float) -> None:
        self._script, self._code = script, script.marked()
        self._stepping = threading.Lock()
        self._reached_out = False
        self._line: int | None = None

        clock = datetime.fromtimestamp(now).astimezone()
        policy = OSPolicy(datetime=clock, random_start={"seed": seed}, sleep="zero")
        try:
            with ExitStack() as resources:
                pool = resources.enter_context(Monty(min_processes=0, max_checkouts_per_worker=1))
                session = pool.checkout(limits=LIMITS, os_policy=policy, print_flush_interval=0)
                self._session = resources.enter_context(session)
                self._resources = resources.pop_all()
        except (OSError, RuntimeError, MontyError) as error:
            raise ScriptError(script, f"Its sandbox cannot start: {error}", None) from None
        self._pid = session.worker_pid

    def close(self) -> None:
        """Also ends a step that another thread is taking."""
        if self._pid and self._stepping.locked():
            with suppress(OSError):
                os.kill(self._pid, signal.SIGTERM)
        with self._stepping:
            self._resources.close()
        if self._pid and sys.platform != "win32":
            with suppress(ChildProcessError):  # Monty does not wait for it.
                os.waitpid(self._pid, 0)

    def check(self) -> None:
        """Has the script compiled behind a line that ends it at once."""
        if isinstance(error := self.start("true", "if args: return\n").ending, ScriptError):
            raise ScriptError(self._script, error.problem, error.line and error.line - 1)

    def start(self, args: str, first_line: str = "") -> Step:
        def begin() -> SyncSnapshot:
            prelude = (SCRIPTS / "prelude.py").read_text(encoding="utf-8")
            prelude = re.sub(r"\b(?=_[A-Za-z])", PRIVATE, prelude)
            self._session.feed_run(prelude, inputs={f"{PRIVATE}_arguments": args})
            return self._session.feed_start(first_line + self._code, print_callback=self._print)

        return self._take_step(begin)

    def resume(self, answers: Answers) -> Step:
        """Answers are for a script that is waiting. Any other just goes on."""

        def deliver() -> SyncSnapshot:
            if not isinstance(snapshot := self._snapshot, FutureSnapshot):
                return snapshot
            wanted = sorted(answers.keys() & snapshot.pending_call_ids)
            results = {id: _settled(answers[id]) for id in wanted}
            return snapshot.resume(results) if results else snapshot

        return self._take_step(deliver)

    def _take_step(self, first: Callable[[], SyncSnapshot]) -> Step:
        with self._stepping:
            self._step = step = Step()
            try:
                self._snapshot: SyncSnapshot = self._advance(first())
            except MontyError as error:
                step.ending = self._explain(error)
            except ScriptError as error:
                step.ending = error
            return step

    def _advance(self, snapshot: SyncSnapshot) -> SyncSnapshot:
        step, size = self._step, 0
        while len(step.calls) < MOST_CALLS_IN_A_STEP and size < LONGEST_VALUE:
            match snapshot:
                case MontyComplete():
                    if lines := self._session.feed_run(f"{PRIVATE}_unawaited"):
                        raise ScriptError(self._script, NEVER_AWAITED, lines[0])
                    step.ending = self._bounded(snapshot.output or "null", None)
                    break
                case FutureSnapshot():
                    step.waiting = True
                    break
                case NameLookupSnapshot():
                    snapshot = snapshot.resume()
                case FunctionSnapshot(
                    function_name="_cadre_send", args=(int(line), "fail", str(text))
                ):
                    raise ScriptError(self._script, text, line)
                case FunctionSnapshot(
                    function_name="_cadre_send", args=(int(line), str(hook), str(text))
                ):
                    input = self._bounded(text, line)
                    step.calls.append(Sent(snapshot.call_id, line, str(hook), input))
                    size += len(text)
                    if hook in ANSWERED_AT_ONCE:
                        snapshot = snapshot.resume({"return_value": None})
                    else:
                        snapshot = snapshot.resume({"future": ...})
                case FunctionSnapshot():  # With no handlers, Monty raises the error that fits.
                    self._reached_out = snapshot.is_os_function
                    snapshot = snapshot.resume_auto()
        return snapshot

    def _bounded(self, text: str, line: int | None) -> str:
        if len(text) > LONGEST_VALUE:
            problem = f"A value of {len(text):,} characters is over the limit, {LONGEST_VALUE:,}."
            raise ScriptError(self._script, problem, line or self._line)
        return text

    def _print(self, _: str, text: str) -> None:
        """Printing is logging, except that a flood of it is dropped."""
        for line in text[:MOST_PRINTED].splitlines():
            if marked := MARKED_LINE.fullmatch(line):
                self._line = int(marked[1])
            elif line and len(self._step.calls) < MOST_CALLS_IN_A_STEP:
                self._step.calls.append(Sent(-1, 0, "log", dumps({"text": line})))

    def _explain(self, error: MontyError) -> ScriptError:
        problem = str(error)
        if isinstance(error, MontyCrashedError):
            problem = TOO_SLOW if error.timed_out else f"Its process ended: {error}."
        elif problem.startswith("TimeoutError: turn time limit"):
            problem = TOO_SLOW
        elif problem.startswith("MemoryError"):
            problem = TOO_BIG
        elif isinstance(error, MontySyntaxError):
            problem = f"SyntaxError: {problem}"
        elif problem.startswith("NameError"):
            problem = f"{problem}. The hooks are {', '.join(sorted(HOOKS))}."
        elif problem.startswith("ModuleNotFoundError"):
            problem = f"{problem}. {FEW_MODULES}"
        elif self._reached_out:
            problem = f"{problem}. {NO_ACCESS}"

        frames = (
            error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
        )
        lines = [frame.line for frame in frames if frame.filename == SCRIPT_FRAME]
        return ScriptError(self._script, problem, lines[-1] if lines else self._line)


def _settled(answer: Json | OSError) -> ExternalSettledResult:
    return {"exception": answer} if isinstance(answer, OSError) else {"return_value": answer}
