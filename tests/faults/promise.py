"""Cadre's promise, as checks. Each yields the ways in which it was broken."""

import os
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from tests.faults.cast import APPENDED, EDITED, MEMBERS, REWRITTEN, TOKEN, UNSAVED
from tests.faults.evidence import orphans

EXIT_SECONDS = 3


def no_lost_edit(evidence):
    for file, text in evidence.files.items():
        found = Counter(TOKEN.findall(text))
        yield from _as_told(evidence, file, found)
        for token in (token for where, token in evidence.user.lines if where == file):
            if found[token] != 1:
                yield f"the user's {token} is in {file} {found[token]} times"

    exit_codes = evidence.result["value"]["exit_codes"] if evidence.result else {}
    for token, code in exit_codes.items():
        count = evidence.files[APPENDED].count(token)
        if code != -1 and count != (code == 0):
            yield f"the workflow's {token} exited with {code}, and is there {count} times"


def no_edit_unrecorded(evidence):
    for token, deed in evidence.deeds.items() if evidence.result else ():
        by_tool = deed.target in (EDITED, REWRITTEN, UNSAVED) and deed.times == (1,)
        if by_tool and f"+{token}" not in evidence.user.diff:
            yield f"{token} is in {deed.target}, and not in the diff of the agents' changes"


def no_lost_or_doubled_message(evidence):
    user = evidence.user
    for name in MEMBERS:
        id = user.ids[name]
        tokens = [event["text"] for event in evidence.received(id, "message")][1:]
        yield from _as_told(evidence, name, Counter(tokens))
        for token in user.receipts.difference(tokens):
            if user.letters[token] == name:
                yield f"the user's {token} to {name} had a receipt, and is lost"

        by_sender = defaultdict(list)
        for token in filter(evidence.deeds.get, tokens):
            by_sender[evidence.deeds[token].agent].append(token)
        for sender, letters in by_sender.items():
            if letters != sorted(letters):
                yield f"mail from {sender} to {name} is out of order: {letters}"

        shown = "\n".join(evidence.cast.histories[name].texts)
        if evidence.result and (unseen := [token for token in tokens if shown.count(token) != 1]):
            yield f"the model of {name} did not see {unseen} once"


def no_lost_or_doubled_task(evidence):
    yield from _as_told(evidence, "task", Counter(task["subject"] for task in evidence.tasks))
    for token, deed in evidence.deeds.items():
        if token.startswith("move") and "STALE_REVISION" in (deed.result or ""):
            yield f"{token} met a revision that nobody else could have made: {deed.result}"


def no_finished_child_redone(evidence):
    children = {
        id: TOKEN.search(evidence.received(id, "message")[0]["text"])[0]
        for id in evidence.logs.keys() - evidence.user.ids.values()
    }
    yield from _as_told(evidence, "child", Counter(children.values()))

    notices = evidence.received(evidence.user.root, "notice")
    settled = Counter(n["about"] for n in notices if n["stop_reason"] == "completed")
    reported = evidence.result["value"]["answers"] if evidence.result else {}
    for id, name in children.items():
        finals = [reply["text"] for reply in evidence.replies(id) if not reply["calls"]]
        if len(finals) > 1:
            yield f"{name} answered more than once: {finals}"
        if name in reported and [reported[name]] != finals:
            yield f"{name} answered {finals}, and its script got {reported[name]}"

        told = name in evidence.deeds and (evidence.deeds[name].result or "")
        if told and told.startswith("said") and [told] != finals:
            yield f"{name} answered {finals}, and its parent got {told}"
        if told and told.startswith("Started") and finals and evidence.result and settled[id] != 1:
            yield f"{name} settled, and its parent got {settled[id]} notices"


def only_requests_in_flight_repeat(evidence):
    """A reply may be lost only with a server, or with work that an error has stopped."""
    editors = evidence.user.machine.editors
    errors = [m for e in editors for m in e.seen("window/showMessage") if m["type"] == 1]
    lost = Counter(
        answer.agent
        for token, answer in evidence.answers.items()
        if token not in evidence.kept and not answer.request.abandoned
    )
    for agent, count in lost.items():
        if count > len(editors) + len(errors):
            yield f"{count} replies to {agent} were paid for and lost"


def no_budget_passed(evidence):
    billed = [evidence.cast.answers[token] for token in evidence.kept]
    for budget in {answer.budget for answer in billed}:
        bill = sum(answer.cost for answer in billed if answer.budget <= budget)
        if bill > budget + evidence.cast.most_in_flight:
            yield f"{bill:,} tokens were spent under a budget of {budget:,}"


def no_process_left(evidence):
    deadline = time.monotonic() + EXIT_SECONDS
    while (left := orphans(evidence.user.machine)) and time.monotonic() < deadline:
        time.sleep(0.02)
    yield from map(str, left)


def no_key_on_disk(evidence):
    machine = evidence.user.machine
    for folder, _, names in os.walk(machine.root.parent):
        for file in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                if machine.model.key.encode() in file.read_bytes():
                    yield f"the key is in {file}"


def no_stray_file(evidence):
    known = {*evidence.files, "environment.txt", ".cadre", ".git"}
    if evidence.result:
        yield from set(os.listdir(evidence.user.machine.root)) - known


def balanced_history(evidence):
    yield from evidence.user.machine.model.violations
    for agent in evidence.cast.contradictions:
        yield f"a request of {agent} did not begin with the one before it"
    for id, log in evidence.logs.items():
        unanswered = []
        for event in log:
            if event["kind"] == "result" and event["call_id"] in unanswered:
                unanswered.remove(event["call_id"])
            elif unanswered or event["kind"] == "result":
                yield f"{id} logged {event} while it awaited the results of {unanswered}"
            elif event["kind"] == "reply":
                unanswered = [call["id"] for call in event["calls"]]
        if unanswered and evidence.result:
            yield f"{id} ended without the results of {unanswered}"


def sound_database(evidence):
    yield from map(str, evidence.damage)


def _as_told(evidence, target, found):
    """Nothing is there twice, and each call has had the effect that its agent was told of."""
    for token, count in found.items():
        if count > 1:
            yield f"{token} is in {target} {count} times"
    for token, deed in evidence.deeds.items():
        if deed.target == target and found[token] not in deed.times:
            yield f"{token} is in {target} {found[token]} times, and the result was {deed.result!r}"


CHECKS = [
    no_lost_edit,
    no_edit_unrecorded,
    no_lost_or_doubled_message,
    no_lost_or_doubled_task,
    no_finished_child_redone,
    only_requests_in_flight_repeat,
    no_budget_passed,
    no_process_left,
    no_key_on_disk,
    no_stray_file,
    balanced_history,
    sound_database,
]


def breaches(evidence):
    return [f"{check.__name__}: {breach}" for check in CHECKS for breach in check(evidence)]
