"""Short ways to start, follow and inspect runs in a test."""

from collections import Counter
from textwrap import dedent

import psutil

from tests.support.model import call

META = {"name": "test", "description": "A test"}


def prompt_of(request):
    return request.texts[0].split("\n")[0]


def asked(model):
    """How many requests there were for each prompt."""
    return Counter(map(prompt_of, model.requests))


def submit(**result):
    return call("submit_result", result=result)


def code(script):
    return dedent(script).strip("\n")


async def start(editor, script, **options):
    return (await editor.call("workflow/start", meta=META, script=code(script), **options))["runId"]


async def result(editor, id):
    return await editor.call("workflow/wait", runId=id)


async def finish(editor, script, **options):
    return await result(editor, await start(editor, script, **options))


async def resume(editor, id, **options):
    await editor.call("workflow/resume", runId=id, **options)
    return await result(editor, id)


async def view(editor, id):
    return await editor.call("workflow/get", runId=id)


async def until_run(editor, id, condition):
    async def reached():
        run = await view(editor, id)
        return run if condition(run) else None

    return await editor.until(reached)


async def agents_of(editor, id):
    return await editor.children((await view(editor, id))["parentId"])


def processes(editor):
    return psutil.Process(editor.process.pid).children(recursive=True)
