"""Strikes a working server with faults, and checks Cadre's promise after each.

python -m tests.faults.campaign --faults 1000 --seed 1
"""

import argparse
import asyncio
import logging
import random
import sys
import time
import traceback
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from tests.faults import faults
from tests.faults.cast import BEAT, MEMBERS, Cast, until_beat
from tests.faults.disk import round_folder
from tests.faults.evidence import Evidence
from tests.faults.promise import breaches
from tests.faults.user import TOP_UP, User
from tests.support.machine import Machine
from tests.support.model import ScriptedModel

KEY = "sk-campaign-4f1c9e07b2d85a36"
APIS = ["chat", "responses", "messages"]
ADDED_KILLS = 2
IN_A_ROUND = len(faults.KINDS) + ADDED_KILLS


class Breach(Exception):
    pass


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    work: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)


async def campaign(count, seed):
    """Each round has a workspace and a seed of its own, so that it can be played again alone."""
    report = Report()
    while (left := count - report.faults.total()) > 0:
        dealt = []
        try:
            report.work += await play(seed, left, dealt)
        except Exception as error:
            cause = error if isinstance(error, Breach) else traceback.format_exc()
            report.failures.append(f"Round {seed} failed after {dealt}:\n{cause}")
            print(report.failures[-1], file=sys.stderr)
            if not dealt:  # The work did not even begin.
                break
        report.faults.update(dealt)
        seed += 1
    return report


async def play(seed, most, dealt):
    chance = random.Random(seed)
    with ScriptedModel(key=KEY) as model, round_folder(own_disk=seed % 4) as folder:
        user = User(equip(folder, model, APIS[seed % len(APIS)]), Cast(seed))
        model.default(user.cast.answer)
        try:
            await user.begin(in_git=chance.random() < 0.5)
            await recover(user)
            for strike in plan(chance, most):
                async with AsyncExitStack() as holding:
                    for fault in strike:
                        await asyncio.sleep(until_beat() + chance.random() ** 2 * BEAT / 2)
                        dealt.append(await holding.enter_async_context(fault(user, chance)))
                await recover(user)
                require(breaches(Evidence(user)))
            result = await user.finish()
            require([] if result["stopReason"] == "completed" else [f"the run ended so: {result}"])
        finally:
            logs = "".join([await close(editor) for editor in user.machine.editors])
            print(logs, end="", file=sys.stderr)

        evidence = Evidence(user, result)
        require(breaches(evidence))
        require([f"a server's log holds {text}" for text in ("Traceback", KEY) if text in logs])
        return tally(evidence)


def equip(folder, model, api):
    machine = Machine(folder, model)
    (folder / "tmp").mkdir()
    machine.environment |= {"MODEL_LOGIN": KEY, "TMPDIR": str(folder / "tmp")}
    endpoint = {"api_key_env": "MODEL_LOGIN", "idle_timeout": 0.6, "context_window": 10**7}
    roomy = dict.fromkeys(["max_tasks", "max_pending_mail"], 10_000)
    machine.configure(api, endpoint, roomy)
    return machine


def plan(chance, most):
    """Every kind once, in any order. During some of them the server is killed as well."""
    strikes = [[fault] for fault in chance.sample(faults.KINDS, len(faults.KINDS))[:most]]
    for strike in chance.sample(strikes, min(ADDED_KILLS, most - len(strikes))):
        strike.append(faults.kill)
    return strikes


async def recover(user):
    """It has recovered when each member and the workflow have been served again."""
    answers = user.cast.answers
    before = len(answers)

    def all_at_work():
        served = {answer.agent.split("-")[0] for answer in list(answers.values())[before:]}
        return served >= {*MEMBERS, "flow"}

    await user.insist()
    user.potter()
    await user.tend_until(all_at_work)
    await user.insist()


async def close(editor):
    """Gives its server's log. One that was killed may have left half a message."""
    with suppress(asyncio.IncompleteReadError):
        await editor.close()
    return (await editor.log).decode()


def require(breaches):
    if breaches:
        raise Breach("\n".join(breaches[:20]))


def tally(evidence):
    user, deeds = evidence.user, evidence.deeds.values()
    kinds = Counter(token[:4] for token, deed in evidence.deeds.items() if deed.times == (1,))
    shown = [m for editor in user.machine.editors for m in editor.seen("window/showMessage")]
    return Counter(
        {
            "rounds that held": 1,
            "model requests": len(user.machine.model.requests),
            "replies served but lost": len(evidence.answers.keys() - evidence.kept),
            "children": len(evidence.logs) - len(MEMBERS),
            "edits by agents": kinds["line"],
            "edits by the user": len(user.lines),
            "messages": kinds["mail"] + len(user.letters),
            "task changes": kinds["duty"] + kinds["move"],
            "calls cut off": sum("outcome unknown" in (deed.result or "") for deed in deeds),
            "errors shown to the user": sum(message["type"] == 1 for message in shown),
            "budget stops": user.cast.budget // TOP_UP - 2,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=IN_A_ROUND)
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    options, start = parser.parse_args(), time.monotonic()

    logging.getLogger("pygls").setLevel(logging.ERROR)
    report = asyncio.run(campaign(options.faults, options.seed))

    rows = [
        *sorted(report.faults.items()),
        ("faults in all", report.faults.total()),
        *report.work.items(),
        ("rounds that failed", len(report.failures)),
        ("seconds", round(time.monotonic() - start)),
    ]
    for name, count in rows:
        print(f"{name:28}{count:9,}")
    return bool(report.failures)


if __name__ == "__main__":
    sys.exit(main())
