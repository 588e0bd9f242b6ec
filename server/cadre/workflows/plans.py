"""Checks what a run is asked to do, before anything exists."""

import json

import anyio

from cadre.config.keys import Limits
from cadre.errors import Code, Refusal
from cadre.wire.fields import Json
from cadre.wire.text import one_line
from cadre.workflows.interpreter import check
from cadre.workflows.protocol import LONGEST_HANDOFF, Meta, StartRalph, StartWorkflow
from cadre.workflows.runs import Plan
from cadre.workflows.saved import Saved
from cadre.workflows.script import SCRIPTS, Script, ScriptError
from cadre.workflows.steps import LONGEST_VALUE


async def plan_workflow(params: StartWorkflow, saved: Saved, limits: Limits) -> tuple[Meta, Plan]:
    check_total(params.max_total_agents, limits)
    args = _encoded(params.args)
    name = params.meta.name if params.meta else params.name or "workflow"
    if params.script is None:
        script = await anyio.to_thread.run_sync(saved.script, params.name or name)
    else:
        script = Script(one_line(name, 200), params.script)
    await check_script(script)

    meta = params.meta or Meta(name, (await anyio.to_thread.run_sync(script.docstring))[:4000])
    return meta, Plan(script.text, args, params.provider, params.max_total_agents)


def plan_ralph(params: StartRalph, limits: Limits) -> tuple[Meta, Plan]:
    if not params.objective.strip():
        raise Refusal(Code.INVALID_PARAMS, "`objective` must not be blank.")
    if params.verify and not params.verify.strip():
        raise Refusal(Code.INVALID_PARAMS, "`verify` is blank, so it would pass whatever was done.")
    most = limits.max_ralph_rounds
    _check_lowered("maxRounds", params.max_rounds, most, "max_ralph_rounds")

    rounds = params.max_rounds or most
    args = {
        "objective": params.objective,
        "verify": params.verify,
        "max_rounds": rounds,
        "longest_handoff": LONGEST_HANDOFF,
    }
    script = (SCRIPTS / "ralph.py").read_text(encoding="utf-8")
    meta = Meta(one_line(params.objective), params.objective[:4000])
    return meta, Plan(script, _encoded(args))


async def check_script(script: Script) -> None:
    if not script.text.strip():
        raise Refusal(Code.INVALID_SCRIPT, "The script is empty.")
    try:
        await check(script)
    except ScriptError as error:
        raise Refusal(Code.INVALID_SCRIPT, str(error)) from None


def check_total(asked: int | None, limits: Limits) -> None:
    _check_lowered("maxTotalAgents", asked, limits.max_total_agents, "max_total_agents")


def _check_lowered(field: str, asked: int | None, most: int, key: str) -> None:
    if asked and asked > most:
        message = f"`{field}` is {asked:,}, and the limit is {most:,} (`limits.{key}`)."
        raise Refusal(Code.LIMIT_EXCEEDED, f"{message} A request can only lower it.")


def _encoded(args: Json) -> str:
    try:
        text = json.dumps({} if args is None else args, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise Refusal(Code.INVALID_PARAMS, f"`args` is not usable as JSON: {error}.") from None
    if len(text) > LONGEST_VALUE:
        message = f"`args` is over {LONGEST_VALUE:,} characters. Put data in files, and read them."
        raise Refusal(Code.LIMIT_EXCEEDED, message)
    return text
