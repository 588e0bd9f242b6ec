"""Gives one objective to a fresh agent again and again, until it is met."""

import json

LONGEST_HANDOFF = args["longest_handoff"]
MOST_IDLE_ROUNDS = 5
VERIFY_OUTPUT = 6000

TEXT = {"type": "string", "maxLength": LONGEST_HANDOFF}
NOTES = {"anyOf": [{"type": "array", "items": TEXT}, TEXT]}
REPORT = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "enum": ["continue", "complete", "blocked"]},
        "summary": TEXT,
        "evidence": NOTES,
        "next_steps": NOTES,
        "blocker": TEXT,
    },
    "required": ["status", "summary"],
}
RULES = (
    "Each round is a fresh agent, and the workspace is the only lasting memory. Look at its state "
    "first, do the most useful next piece of work, and check it. Then report: `complete` only if "
    "the whole objective is met, `blocked` only if nothing can be done without the user, else "
    "`continue`. Your report is all that the next round is told; keep it under "
    f"{LONGEST_HANDOFF} characters."
)

verify, most = args["verify"], args["max_rounds"]


def prompt(number, handoff, objection):
    parts = [
        f"Objective:\n{args['objective']}",
        f"This is round {number} of at most {most}. {RULES}",
    ]
    if verify:
        parts.append(f"`complete` counts only if this command then exits 0: {verify}")
    if handoff:
        parts.append(f"The last round's report:\n{json.dumps(handoff, ensure_ascii=False)}")
    return "\n\n".join([*parts, objection] if objection else parts)


def outcome(status, rounds, report):
    verified = status == "complete" and bool(verify)
    return {"status": status, "rounds": rounds, "verified": verified, "report": report}


async def objection_to_completion():
    try:
        checked = await run(verify, idempotent=True)
    except OSError as error:
        problem = "The `verify` command was refused. Resume with `retryFailed` to try it again."
        raise RuntimeError(f"{problem} {error}") from None
    await changed()  # What the check itself writes is no progress.
    if checked["exit_code"] == 0:
        return None
    ending = "timed out" if checked["timed_out"] else f"exited {checked['exit_code']}"
    last_line = checked["output"].strip().split("\n")[-1][:200]
    log(f"Not complete: the verify command {ending}. {last_line}".strip())
    return (
        f"That round said `complete`, but the command {ending}. Its output ended:\n"
        + checked["output"][-VERIFY_OUTPUT:]
    )


handoff, objection, idle = None, None, 0
for number in range(1, most + 1):
    _cadre_progress(number, outcome("continue", number - 1, handoff))
    if verify:
        await _cadre_runnable(verify)
    report = await agent(prompt(number, handoff, objection), label=f"Round {number}", schema=REPORT)
    if report is None:
        raise RuntimeError(f"Round {number} failed. Resume with `retryFailed` to try it again.")

    handoff, objection = report, None
    log(f"Round {number}, {report['status']}: {report['summary']}")
    idle = 0 if await changed() else idle + 1
    if report["status"] == "complete" and verify:
        objection = await objection_to_completion()
    if report["status"] != "continue" and not objection:
        return outcome(report["status"], number, report)
    if idle == MOST_IDLE_ROUNDS:
        blocker = f"{MOST_IDLE_ROUNDS} rounds in a row changed no file."
        return outcome("blocked", number, {**report, "status": "blocked", "blocker": blocker})

return outcome("budget-limited", most, handoff)
