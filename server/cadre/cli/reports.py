"""What a command prints when its work is over. Each says whether the work completed."""

import json
import sys

from cadre.cli.lookup import has_own_root
from cadre.cli.progress import Progress
from cadre.cli.terminal import note, show, show_json
from cadre.cli.wording import count, spending, state
from cadre.runtime.runtime import Runtime
from cadre.wire.codec import camel
from cadre.workflows.protocol import RunInFull, RunRef

RESUMABLE = ("interrupted", "cancelled", "error", "budget")
ENDINGS = {"budget": "Out of budget", "max-rounds": "Out of rounds"}


async def report_session(runtime: Runtime, id: str, progress: Progress, as_json: bool) -> bool:
    session = runtime.views.session(id)
    failed = progress.failed_agents()
    _note_ending(state(session), spending(session.usage), session.children, failed)
    paused = session.status == "interrupted" and not progress.halted
    if reason := session.activity if paused else session.error:
        note(reason)
    if session.isolation:
        if await runtime.checkout.worktrees.waiting(runtime.services.sessions.header(id).path):
            note(f"See the changes with: cadre diff {id}")
            note(f"They wait in a worktree. Merge them with: cadre apply {id}")
    elif progress.changed_files:
        note(f"See the changes with: cadre diff {id}")
    _note_resuming(id, state(session))

    if as_json:
        show_json(camel.dump(session))
    elif session.output:
        show(session.output.rstrip("\n"))
    return session.stop_reason == "completed" and not failed


async def report_run(runtime: Runtime, id: str, progress: Progress, as_json: bool) -> bool:
    run = await runtime.workflows.get(RunRef(id))
    _note_ending(state(run), spending(run.usage), run.counts.started, run.counts.failed)
    if run.error:
        note(run.error)
    if progress.changed_files:
        listed_id = id if await has_own_root(runtime, run) else run.parent_id
        note(f"See the changes with: cadre diff {listed_id}")
    if run.counts.failed and run.stop_reason in ("completed", "error"):
        note(f"Try the failed agents again with: cadre resume {id} --retry-failed")
    else:
        _note_resuming(id, state(run))
    if run.stop_reason == "error" and run.kind != "ralph":
        note("To mend its script, resume it with --script FILE. Other --args need a new run.")
    if run.status == "settled" and runtime.views.session(run.parent_id).status == "interrupted":
        note(f"The agent that started it is still interrupted: cadre resume {run.parent_id}")

    if as_json:
        operation = "workflow/wait" if run.status == "settled" else "workflow/get"
        show_json(await runtime.call(operation, {"runId": id}) | {"runId": id})
    elif run.value is not None and run.status == "settled":
        show(_value(run))
    return state(run) == "completed" and not run.counts.failed


def _note_ending(ending: str, spent: str, agents: int, failed: int) -> None:
    facts = [ENDINGS.get(ending, ending.capitalize()), spent]
    facts += [count(agents, "agent")] if agents else []
    facts += [f"{failed:,} failed"] if failed else []
    note(f"{', '.join(facts)}.")


def _note_resuming(id: str, ending: str) -> None:
    if ending in RESUMABLE:
        note(f"Resume it with: cadre resume {id}{' --budget TOTAL' * (ending == 'budget')}")


def _value(run: RunInFull) -> str:
    if run.kind == "ralph":
        return _ralph_verdict(run)
    match run.value:
        case str(text):
            return text.rstrip("\n")
        case {"report": str(text)} if sys.stdout.isatty():
            return text.rstrip("\n")
    return json.dumps(run.value, indent=2, ensure_ascii=False)


def _ralph_verdict(run: RunInFull) -> str:
    status, report = run.value["status"], run.value["report"] or {}
    if status == "complete":
        status += f" ({run.verdict})"
    lines = (f"{status} after {count(run.value['rounds'], 'round')}", report.get("summary"))
    return "\n".join(filter(None, (*lines, report.get("blocker"))))
