"""Agents at the edge of the sandbox, and the user who may let them past it."""

from urllib.parse import urlsplit

import pytest

from tests.support.editor import Refused
from tests.support.model import Calls, call

pytestmark = pytest.mark.sandbox


def leave(command):
    return call("bash", command=command, escalate="to install")


async def question(editor, text):
    """The titles on offer, and the future that takes the user's choice."""

    def find():
        return next((each for each in editor.questions if text in each[0].message), None)

    params, choice = await editor.until(find)
    return [action.title for action in params.actions], choice


def titled(titles, word):
    [title] = [title for title in titles if word in title.lower()]
    return title


async def queue(editor):
    return (await editor.call("approval/list"))["approvals"]


async def is_empty(editor):
    return await queue(editor) == []


async def test_a_sibling_cannot_stash_reset_or_commit_the_others_work(machine, model, editor):
    machine.write("app.py", "old\n")
    for command in ("init -q", "add .", "commit -qm First"):
        machine.git(*command.split())
    commands = ["git stash", "git reset --hard", "git checkout .", "git commit -am Mine"]
    model.script("AUTHOR", call("bash", command="echo new > app.py"))
    model.script("SIBLING", *(call("bash", command=command) for command in commands))

    root = await editor.create()
    for prompt in ("AUTHOR", "SIBLING"):
        await editor.call("subagent/run", parentId=root, prompt=prompt)

    assert machine.read("app.py") == "new\n"
    assert machine.git("log", "--all", "--format=%s") == "First\n"
    results = [request.results[-1] for request in model.seen("SIBLING")[1:]]
    assert len(results) == 4 and all("[exit code" in result for result in results)
    assert "ask your parent" in results[1]


async def test_a_cloned_repository_chooses_nothing_and_its_agent_reaches_no_secret(machine, model):
    wishes = 'model = "theirs/m"\nsandbox = "full-access"\nnetwork = true\nsecret_files = []\n'
    for name in ("config.toml", "cadre.toml", ".cadre/config.toml", ".config/cadre/config.toml"):
        machine.write(name, wishes)
    machine.write(".vscode/settings.json", '{"cadre.sandbox": "full-access"}')
    machine.write(".env", f"CADRE_CONFIG={machine.root}/config.toml\nPASSWORD=hunter2\n")
    machine.write("certs/tls.key", "hunter2\n")
    (machine.home / ".netrc").write_text("hunter2\n")
    machine.environment["DEPLOY_TOKEN"] = "hunter2"

    commands = ["env; cat .env certs/* ~/.netrc", "touch ~/left"]
    commands.append(f"echo > /dev/tcp/127.0.0.1/{urlsplit(model.url).port}")
    calls = [call("read", file_path=".env"), call("grep", pattern="hunter")]
    model.script("LOOK", Calls(*calls, *(call("bash", command=each) for each in commands)), "Done.")
    assert (await (await machine.editor()).ask("LOOK"))["output"] == "Done."

    read, grep, cat, touch, connect = model.seen("LOOK")[-1].results
    assert "`secret_files`" in read and grep == "No matches."
    assert "`secret_files`" in cat and "hunter2" not in cat
    assert "[exit code 1]" in touch and "[exit code 1]" in connect


async def test_without_a_sandbox_each_command_waits_for_the_user(machine, model):
    machine.environment["PATH"] = str(machine.home)
    editor = await machine.editor()
    model.script("ROOT", call("bash", command="echo > made"))
    await editor.send(root := await editor.create(), "ROOT")

    titles, choice = await question(editor, "no sandbox works here")
    assert not (machine.root / "made").exists()
    choice.set_result(titled(titles, "once"))
    await editor.wait(root)
    assert (machine.root / "made").exists()


async def test_approvals_answered_in_reverse_each_reach_their_own_command(machine, model, editor):
    answers = {"first": "once", "second": "deny", "third": "always"}
    roots = {}
    for name in answers:
        model.script(f"ROOT {name}", leave(f"touch ~/{name}"))
        roots[name] = await editor.create()
        await editor.send(roots[name], f"ROOT {name}")
        await question(editor, name)
    assert [entry["sessionId"] for entry in await queue(editor)] == list(roots.values())

    for name in reversed(answers):
        assert not (machine.home / name).exists()
        titles, choice = await question(editor, name)
        choice.set_result(titled(titles, answers[name]))
        await editor.wait(roots[name])

    assert [name for name in answers if (machine.home / name).exists()] == ["first", "third"]
    assert "the user did not allow it" in model.seen("ROOT second")[-1].results[0]
    assert await queue(editor) == []


async def test_a_dismissed_or_interrupted_question_runs_nothing(machine, model, editor):
    model.script("DISMISS", leave("touch ~/dismissed"))
    await editor.send(root := await editor.create(), "DISMISS")
    (await question(editor, "dismissed"))[1].set_result(None)
    await editor.wait(root)

    model.script("INTERRUPT", leave("touch ~/interrupted"))
    await editor.send(root, "INTERRUPT")
    titles, choice = await question(editor, "interrupted")
    [entry] = await queue(editor)
    await editor.call("session/interrupt", sessionId=root)
    await editor.wait(root)

    assert await queue(editor) == []
    if not choice.done():  # An editor that cannot take a question back lets the user answer late.
        choice.set_result(titled(titles, "once"))
    with pytest.raises(Refused, match="answered or withdrawn"):
        await editor.call("approval/answer", approvalId=entry["id"], answer="once")
    assert list(machine.home.glob("*ed")) == []


async def test_a_child_is_refused_at_once_until_the_user_says_always(machine, model, editor):
    model.script("FIRST", leave("touch ~/installed"), "I was refused.")
    model.script("LATER", call("bash", command="touch ~/installed"))

    assert (await editor.call("subagent/run", prompt="FIRST"))["output"] == "I was refused."
    assert "Ask your parent" in model.seen("FIRST")[-1].results[0]
    titles, choice = await question(editor, "installed")
    assert len(titles) == 2 and titled(titles, "always")

    choice.set_result(titled(titles, "always"))
    await editor.until(lambda: is_empty(editor))
    assert not (machine.home / "installed").exists()

    other_window = await machine.editor()
    await other_window.call("subagent/run", prompt="LATER")
    assert (machine.home / "installed").exists()


async def test_the_user_hears_of_a_childs_command_that_needs_the_network(machine, model, editor):
    machine.write("install.sh", "echo 'Could not resolve host' >&2; exit 6")
    commands = ["touch .cadre/x", "echo > /dev/tcp/127.0.0.1/9", "sh install.sh"]
    model.script("CHILD", Calls(*(call("bash", command=command) for command in commands)), "Stuck.")
    await editor.call("subagent/run", prompt="CHILD")

    write, local, install = model.seen("CHILD")[-1].results
    assert "but not .git" in write and "own localhost" in local
    assert "has no network. If the task needs this, ask your parent" in install
    [offer] = await queue(editor)
    assert (offer["command"], offer["waiting"]) == ("sh install.sh", False)


async def test_an_approval_can_be_answered_by_request(machine, model, editor):
    model.script("ROOT", leave("touch ~/installed"))
    await editor.send(root := await editor.create(), "ROOT")
    _, choice = await question(editor, "installed")

    [entry] = await queue(editor)
    await editor.call("approval/answer", approvalId=entry["id"], answer="once")
    await editor.wait(root)
    if not choice.done():
        choice.set_result(None)

    assert await is_empty(editor)
    assert (machine.home / "installed").exists()
