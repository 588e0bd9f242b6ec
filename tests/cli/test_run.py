import signal
import subprocess
import sys

import pytest

from cadre import __version__
from tests.support.model import Calls, Fail, Gate, Say, Tokens, call

HOSTILE = "\x1b]0;title\x07\x1b[2J[red]words[/red]\x9b\u202e"


def child(name, **options):
    return call("subagent", description=name, prompt=f"CHILD {name}", **options)


def read_until(stream, text):
    seen = ""
    while text not in seen:
        seen += (line := stream.readline())
        assert line, f"{text!r} never came in:\n{seen}"
    return seen


def test_progress_goes_to_stderr_and_the_answer_to_stdout(cadre, model):
    gate = Gate()
    children = [child(name, write_scopes=["a.txt"]) for name in ("ann", "bob")]
    model.script("LEAD", Calls(*children, text="Splitting it."), "Both are done.")
    model.script("CHILD ann", call("write", file_path="a.txt", content="a\n"), gate)
    model.script("CHILD bob", gate)

    run = cadre.start("run", "LEAD")
    progress = read_until(run.stderr, "scope-overlap: ann and bob have both claimed a.txt")
    gate.open()
    progress += run.stderr.read()

    assert (run.stdout.read(), run.wait()) == ("Both are done.\n", 0)
    [root] = cadre.roots()
    ann = cadre.children(root["id"])[0]["id"]
    for line in ("| Splitting it.", "> subagent bob", f"  ann ({ann}): completed"):
        assert line in progress.splitlines()
    assert f"cadre diff {root['id']}" in progress
    assert "Both are done" not in progress


def test_the_options_reach_the_session_and_the_prompt_can_come_from_stdin(cadre, model):
    options = ("--team", "--model", "local/other", "--sandbox", "read-only", "--budget", "1.5m")

    session = cadre.json("run", "-", *options, input="\ufeffDéjà vu\n")

    assert (session["stopReason"], session["output"]) == ("completed", "ok")
    assert (session["sandbox"], session["budget"]["tokens"]) == ("read-only", 1_500_000)
    [request] = model.requests
    assert request.body["model"] == "other"
    assert request.texts[0].startswith("Déjà vu")
    assert "spawn_teammate" in request.tools


def test_an_answer_reaches_a_pipe_whole_whatever_the_code_page(cadre, machine, model):
    machine.environment["PYTHONIOENCODING"] = "cp1252"
    model.default("Déjà → 完")

    assert cadre("run", "hello", text=False).stdout.decode().strip() == "Déjà → 完"


def test_a_failed_child_makes_the_exit_code_1_although_the_lead_answers(cadre, model):
    model.script("LEAD", child("ann"), "I did without.")
    model.script("CHILD", Fail(400, "No such thing."))

    done = cadre("run", "LEAD", expect=1)

    assert done.stdout == "I did without.\n"
    assert "No such thing" in done.stderr
    assert "1 agent, 1 failed" in done.stderr


def test_work_stops_at_its_budget_and_goes_on_with_a_larger_one(cadre, machine, model):
    machine.configure(endpoint={"prices": {"input": 1000, "output": 1000}})
    costly = Say(calls=(call("glob", pattern="*"),), usage=Tokens(3000, 0))
    model.script("LEAD", costly, "Found.")

    stopped = cadre("run", "LEAD", "--budget", "$2.50", expect=1)
    [root] = cadre.roots()
    assert f"cadre resume {root['id']} --budget" in stopped.stderr
    assert "$3.00" in stopped.stderr
    assert "--budget" in cadre("resume", root["id"], expect=1).stderr

    assert cadre("resume", root["id"][:5], "--budget", "20usd").stdout == "Found.\n"
    assert len(model.requests) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_each_signal_leaves_lead_and_child_interrupted_and_says_how_to_resume(cadre, model):
    gate = Gate("ann is done")
    model.script("LEAD", child("ann"), lambda request: f"Heard: {request.results[0]}")
    model.script("CHILD", gate)

    command = ("run", "LEAD")
    for times, number in enumerate((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), 1):
        run = cadre.start(*command)
        gate.wait_reached(times)
        run.send_signal(number)
        output, progress = run.communicate()

        [root] = cadre.roots()
        [ann] = cadre.children(root["id"])
        assert (run.returncode, output) == (1, "")
        assert (root["status"], ann["status"]) == ("interrupted", "interrupted")
        assert f"ann ({ann['id']}): interrupted" in progress
        assert progress.endswith(f"Resume it with: cadre resume {root['id']}\n")
        command = ("resume", root["id"])

    gate.open()
    assert cadre(*command).stdout == "Heard: ann is done\n"
    assert len(model.seen("LEAD")) == 2


def test_closed_pipes_cause_no_traceback_and_cost_no_work(cadre, model):
    gate = Gate(child("ann"))
    model.script("LEAD", gate, "Done.")

    unwatched = cadre.start("run", "LEAD")
    gate.wait_reached()
    unwatched.stderr.close()
    gate.open()
    assert (unwatched.stdout.read(), unwatched.wait()) == ("Done.\n", 0)

    id = cadre.roots()[0]["id"]
    for command in (["list"], ["log", id], ["log", "-f", id], ["run", "hello"], ["doctor"]):
        unread = cadre.start(*command)
        unread.stdout.close()
        assert "rror" not in unread.stderr.read()
        assert unread.wait() == 1


def test_no_text_of_a_model_acts_on_the_terminal(cadre, model):
    write = call("write", file_path=f"a{HOSTILE[:9]}.txt", content=HOSTILE)
    delegation = call("subagent", description=HOSTILE, prompt="CHILD")
    model.script("LEAD", Calls(delegation, call("read", file_path=HOSTILE), text=HOSTILE), HOSTILE)
    model.script("CHILD", write, HOSTILE)

    run = cadre.at_terminal("run", f"LEAD {HOSTILE}")
    assert run.finish() == 0
    root = cadre.roots()[0]
    screens = [run]
    for command in (["list"], *([name, root["id"]] for name in ("log", "diff", "revert"))):
        screens.append(cadre.at_terminal(*command))
        assert screens[-1].finish() == 0
    piped = cadre("run", "LEAD")

    for shown in (*(screen.raw.decode() for screen in screens), piped.stdout + piped.stderr):
        assert not any(code in shown for code in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e"))
    assert "└ ✓ \\x1b]0;title\\x07\\x1b[2J[red]words[/red]" in run.text
    assert root["output"] == HOSTILE


def test_the_live_tree_stays_within_the_terminal_with_many_children(cadre, model):
    gate = Gate()
    model.script("LEAD", Calls(*(child(f"c{n}") for n in range(60))), "All done.")
    model.script("CHILD c0", gate)

    run = cadre.at_terminal("run", "LEAD")
    run.until("and 41 more: 41 completed")
    gate.open()

    assert run.finish() == 0
    assert "c0  " in run.text.partition("and 41 more: 41 completed")[0].rpartition(" LEAD ")[2]
    last_tree = run.text.rpartition("✓ LEAD")[2].splitlines()
    assert len(last_tree) == 23
    assert last_tree[-1] == "All done."


def test_a_command_is_put_to_the_user_at_a_terminal(cadre, machine, model):
    def leaving(name):
        return call("bash", command=f"touch ../{name}", escalate="it is outside")

    gate = Gate(leaving("denied"))
    model.script("LEAD", gate, leaving("once"), *[leaving("always")] * 2, "Done.")

    run = cadre.at_terminal("run", "LEAD")
    gate.wait_reached()
    run.type("y")  # Typed ahead, so it answers nothing.
    run.until("y\n")
    gate.open()
    for times, answer in enumerate(("", "y", "a"), 1):
        run.until("Allow it?", times)
        run.type(answer)

    assert run.finish() == 0
    assert "asks to run this outside the sandbox (it is outside): touch ../once" in run.text
    assert run.text.count("Allow it?") == 3
    made = [(machine.root.parent / name).exists() for name in ("denied", "once", "always")]
    assert made == [False, True, True]


def test_without_a_terminal_nobody_is_asked_and_refusals_are_shown(cadre, machine, model):
    leaving = call("bash", command="touch ../out", escalate="it is outside")
    model.script("LEAD", leaving, child("ann"), "Done.")
    model.script("CHILD", leaving)

    progress = cadre("run", "LEAD", input="y\ny\n").stderr

    assert "nobody to ask" in model.seen("LEAD")[1].results[0]
    assert "nobody to ask" in progress
    assert "ann was not allowed to run this outside the sandbox" in progress
    assert not (machine.root.parent / "out").exists()


def test_a_team_is_followed_until_its_lead_has_had_the_last_word(cadre, model):
    def begun(request):
        mate.open()
        return "Begun."

    complete = call("task_update", task_id="task-1", expected_revision=1, action="complete")
    spawn = call("spawn_teammate", name="ann", prompt="MATE")
    model.script(
        "LEAD", Calls(call("task_create", subject="Tidy"), spawn), begun, complete, "Over."
    )
    model.script("MATE", mate := Gate())

    done = cadre("run", "--team", "LEAD")

    assert done.stdout == "Over.\n"
    assert {"| Begun.", "task-1: Tidy: completed"} < set(done.stderr.splitlines())


def test_commands_import_only_what_they_need(cadre, machine):
    def imports(*arguments):
        machine.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        lines = cadre(*arguments).stderr.splitlines()
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}

    assert imports("--help") & {"click", "anyio", "attrs"} == {"click"}
    assert imports("list") & {"sqlite3", "aiohttp", "rich", "pygls"} == {"sqlite3"}
    assert imports("run", "hello") & {"aiohttp", "rich", "pygls", "lsprotocol"} == {"aiohttp"}


def test_the_package_runs_as_the_command():
    version = subprocess.check_output([sys.executable, "-m", "cadre", "--version"], text=True)
    assert version == f"cadre {__version__}\n"
