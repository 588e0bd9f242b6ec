"""Making a worktree: what is in it, what it leaves alone, and when it is refused."""

import asyncio
import os

import pytest

from tests.checkout.desk import Desk, numbered
from tests.checkout.test_changes import snapshot
from tests.support.editor import refusal
from tests.support.model import Calls, call
from tests.worktrees.isolated import folder_of, isolated, leftovers, run_writing


async def test_it_is_the_checkout_as_it_is_now_without_secrets_and_git_is_left_alone(desk, machine):
    desk.commit({"gone.py": "", ".env": "TRACKED=1\n", ".gitattributes": "*.txt eol=crlf\n"})
    machine.write("staged.txt", b"\xef\xbb\xbfone\ntwo\r\n")
    machine.git("add", "staged.txt")
    machine.write("b.py", "uncommitted = 1\n")
    machine.write("new é/run.sh", "true\n").chmod(0o755)
    (machine.root / "link").symlink_to("a.py")
    (machine.root / "gone.py").unlink()
    machine.write("build/out.o", "")
    machine.write("server.key", "SECRET")
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        machine.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch '{machine.home}/ran'\n").chmod(0o755)
    desk.open("a.py").type("unsaved = 1\n")

    def git_state():
        return (machine.root / ".git/index").read_bytes(), machine.git("for-each-ref")

    before, expected = git_state(), snapshot(machine.root)
    child = await isolated(desk)

    for name in (".env", "server.key", "build", "build/out.o"):
        del expected[name]
    expected["a.py"] = (expected["a.py"][0], b"unsaved = 1\n")
    assert snapshot(child.folder) == expected
    assert git_state() == before and not (machine.home / "ran").exists()
    assert child.folder.is_relative_to(machine.home / ".local/share/cadre")
    assert (await desk.editor.get(child.id))["isolation"] == "worktree"
    assert str(child.folder) in (await child.ready()).system
    assert await child.changed() == []

    assert str(child.folder) in machine.git("worktree", "list")
    status = machine.git("-C", child.folder, "status", "--short")
    assert " M b.py" in status and ".env" not in status


async def test_set_up_prepares_it_and_its_failure_is_clear_and_can_be_mended(desk, machine, model):
    machine.configure(worktree_setup="echo 'no such package'; exit 3")
    failed = await run_writing(desk, {"c.py": "c = 1\n"})
    assert failed["stopReason"] == "error" and model.requests == []
    assert "`worktree_setup` exited with 3" in failed["error"]
    assert "no such package" in failed["error"]

    machine.configure(worktree_setup="echo set_up >> a.py; echo made > made.txt")
    await desk.editor.call("session/resume", sessionId=failed["sessionId"])
    assert (await desk.editor.wait(failed["sessionId"]))["stopReason"] == "completed"

    folder = await folder_of(desk.editor, failed["sessionId"])
    assert (folder / "made.txt").read_text() == "made\n"
    applied = await desk.editor.call("changes/apply", sessionId=failed["sessionId"])
    assert applied == {"paths": ["c.py"]} and machine.read("a.py") == numbered("a")


async def test_a_server_killed_during_set_up_leaves_work_that_resumes(desk, machine, model):
    os.mkfifo(pipe := machine.home / "pipe")
    machine.configure(worktree_setup=f"touch half; cat '{pipe}'")
    model.script("<job>", Calls(call("write", file_path="c.py", content="")), "Done.")
    job = await desk.editor.call("subagent/startJob", prompt="<job>", isolation="worktree")
    with await asyncio.to_thread(open, pipe, "w"):
        await desk.editor.kill()

    machine.configure()
    editor, id = await machine.editor(), job["jobId"]
    assert (await editor.call("changes/list", sessionId=id))["files"] == []
    await editor.call("session/resume", sessionId=id)
    await editor.wait(id)
    assert not (await folder_of(editor, id) / "half").exists()
    assert await editor.call("changes/apply", sessionId=id) == {"paths": ["c.py"]}
    assert leftovers(machine) == []


async def test_it_is_refused_with_the_fix_where_it_cannot_be_had(machine, editor):
    async def refused(**options):
        error = await refusal(
            editor.call("subagent/run", prompt="Go.", isolation="worktree", **options)
        )
        assert (await editor.call("session/list"))["sessions"] == []
        return error

    assert "Run `git init`" in str(await refused())
    machine.git("init", "-q")
    assert "this repository has none" in str(await refused())

    Desk(machine, editor).commit({"a.py": ""})
    settings = machine.read(".git/config")
    machine.write(".git/config", "[broken")
    assert "bad config" in str(await refused())
    machine.write(".git/config", settings)

    machine.configure(providers={"other": {"type": "acp", "command": ["true"]}})
    assert (await refused(provider="other")).code == "UNSUPPORTED_CAPABILITY"
    assert leftovers(machine) == []


@pytest.mark.sandbox
async def test_a_workspace_may_be_a_subfolder_of_its_repository(machine):
    machine.configure(secret_files=["/private.txt", ".env"])
    files = {"app/a.py": numbered("a"), "app/private.txt": "", "common.cfg": "shared\n", ".env": ""}
    Desk(machine, None).commit(files)
    machine.write("untracked.txt", "")
    machine.root /= "app"
    child = await isolated(Desk(machine, await machine.editor()))

    assert sorted(snapshot(child.folder)) == ["app", "app/a.py", "common.cfg"]
    output = await child.bash("sed -i s/a1.=/one=/ a.py; cat ../common.cfg; git status --short")
    assert output == "shared\n M a.py"
    assert "Read-only" in await child.bash("echo more >> ../common.cfg")
    assert await child.changes("apply") == {"paths": ["a.py"]}
    assert machine.read("a.py") == numbered("a").replace("a1 =", "one=")


async def test_many_can_be_made_at_once(desk):
    results = await asyncio.gather(*(run_writing(desk, {f"{n}.py": ""}) for n in range(8)))
    assert {result["stopReason"] for result in results} == {"completed"}
    agents = (await desk.editor.call("changes/agents"))["agents"]
    assert [agent["unapplied"] for agent in agents] == [1] * 8
