"""The demo in a terminal, and the same scene set for an editor to play."""

import os
import threading
from asyncio import get_running_loop
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from cadre.cli import asking
from cadre.cli.changes import show_diff
from cadre.cli.demo.editor import Editor, editor_on
from cadre.cli.demo.model import ScriptedModel
from cadre.cli.demo.narrator import Narrator, say
from cadre.cli.demo.sample import TEST_COMMAND, Sample, sample_in, test_verdict
from cadre.cli.demo.script import PROMPT, script
from cadre.cli.terminal import show, show_json
from cadre.cli.workspace import on_signals
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.models.catalog import Models

SECONDS_A_LINE = 2
SCRIPT_SECONDS = 90
REAL_BUDGET = 1_000_000


async def with_script(folder: Path | None) -> bool:
    async with _scene(folder, users_config=False) as sample:
        model = ScriptedModel(script(TEST_COMMAND))
        await _introduce(
            sample,
            "The model is scripted, so this needs no key and no network. All else is real: this "
            "command is a tiny editor that talks to `cadre serve` over stdio, and prints what "
            "comes back.",
        )
        with anyio.move_on_after(SCRIPT_SECONDS):
            async with editor_on(sample.folder, sample.config | model.config) as editor:
                narrator = Narrator(editor, sample.folder)
                async with model.serving(pace=narrator.catch_up):
                    await _lead(narrator)
                await _revert_collision(editor, narrator)
                return await _conclude(editor, narrator, sample)
        raise Refusal(Code.INVALID_STATE, "The demo got stuck. Try `cadre doctor`.")
    return False


async def with_model(folder: Path | None, name: str) -> bool:
    name = Models(Settings()).check(name)
    async with _scene(folder, users_config=True) as sample:
        await _introduce(sample, f"The model is {name}. It may spend {REAL_BUDGET:,} tokens.")
        if sample.no_sandbox:
            await _confirm_no_sandbox()

        config = sample.config | {"model": name, "limits": {"budget_tokens": REAL_BUDGET}}
        async with editor_on(sample.folder, config) as editor:
            narrator = Narrator(editor, sample.folder)
            await _lead(narrator)
            return await _conclude(editor, narrator, sample)
    return False


async def for_an_editor(folder: Path | None) -> bool:
    async with _scene(folder, users_config=False) as sample:
        model = ScriptedModel(script(TEST_COMMAND))
        async with model.serving(pace=lambda: anyio.sleep(SECONDS_A_LINE)):
            config = sample.config | model.config
            show_json(
                {"folder": str(sample.folder), "config": config, "prompt": PROMPT, "team": True}
            )
            await _end_of_input()
    return True


@asynccontextmanager
async def _scene(folder: Path | None, users_config: bool) -> AsyncIterator[Sample]:
    """A signal ends the body, and the temporary files go."""
    with (
        anyio.CancelScope() as scope,
        on_signals(scope.cancel),
        TemporaryDirectory(prefix="cadre-demo-", ignore_cleanup_errors=True) as temporary,
    ):
        if not users_config:
            (config := Path(temporary, "config.toml")).touch()
            os.environ.pop("CADRE_MODEL", None)
            os.environ.update(CADRE_CONFIG=str(config), XDG_DATA_HOME=temporary)
        async with sample_in(folder or Path(temporary, "shop")) as sample:
            yield sample


async def _introduce(sample: Sample, about_the_model: str) -> None:
    show("Cadre: a team of agents in one checkout", bold=True)
    say(about_the_model)
    if sample.no_sandbox:
        say(f"{sample.no_sandbox} Here the project's tests run without one.", colour="yellow")

    _heading("A small project, whose tests fail")
    say(f"It is a copy, in {sample.folder}")
    await _test(sample)


async def _confirm_no_sandbox() -> None:
    question = "Run the code that the model writes without a sandbox? [y/N] "
    if not (asking.can_ask() and await asking.answer_to(question) in ("y", "yes")):
        message = "A real model's code runs without a sandbox only if you agree at a terminal."
        raise Refusal(Code.UNAUTHORIZED, message)


async def _lead(narrator: Narrator) -> None:
    _heading("A lead and its team set to work")
    say(f'"{PROMPT}"', "  you   ")
    lead = await narrator.lead(PROMPT)
    if lead.get("stopReason") != "completed":
        reason = lead.get("error") or lead.get("stopReason") or lead["status"]
        raise Refusal(Code.INVALID_STATE, f"The lead did not finish. {reason}")


async def _revert_collision(editor: Editor, narrator: Narrator) -> None:
    """As a user would: by the quick fix that the error offers."""
    errors = [found for found in editor.diagnostics if found["code"] == "write-collision"]
    if not errors:
        raise Refusal(Code.INVALID_STATE, "No collision was reported. Give the demo a new folder.")
    offers = await editor.request(
        "textDocument/codeAction",
        textDocument={"uri": errors[0]["uri"]},
        range=errors[0]["range"],
        context={"diagnostics": []},
    )
    fix = next(offer for offer in offers if offer["title"].startswith("Revert everything"))
    culprit = fix["arguments"][0]["sessionId"]

    _heading(f"You look at what {narrator.agents[culprit]} did, and take it back")
    diff = await editor.request("cadre/changes/diff", sessionId=culprit)
    show_diff(diff["diff"][diff["diff"].index("---") :], indent="  ")
    say(fix["title"], "  Quick fix: ")
    await editor.request(
        "workspace/executeCommand", command=fix["command"], arguments=fix["arguments"]
    )
    await narrator.catch_up()


async def _conclude(editor: Editor, narrator: Narrator, sample: Sample) -> bool:
    _heading("What stays")
    for id, name in list(narrator.agents.items())[1:] or narrator.agents.items():
        files = (await editor.request("cadre/changes/list", sessionId=id))["files"]
        changes = [f"{file['path']} +{file['added']} -{file['removed']}" for file in files]
        say(", ".join(changes) or "nothing", f"  {name:5} ")

    passed = await _test(sample)
    if passed:
        show('\nThe tests pass. For your own project: cadre doctor, then cadre run --team "TASK"')
    else:
        show("\nThe tests do not pass.", "red")
    return passed


async def _test(sample: Sample) -> bool:
    passed, output = await sample.test()
    verdict = test_verdict(output) or output
    say(f"$ python -m unittest -> {verdict}", colour="green" if passed else "red")
    return passed


def _heading(text: str) -> None:
    show(f"\n{text}", bold=True)


async def _end_of_input() -> None:
    """Read on a daemon thread: one of anyio's would keep the process alive after a signal."""
    ended, loop = anyio.Event(), get_running_loop()

    def read() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=read, daemon=True).start()
    await ended.wait()
