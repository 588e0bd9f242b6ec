import json
import signal
import sys

import pytest

from tests.support.model import Fail, Gate, call

SCRIPT = """\
phase("ask")
log("asking")
return await parallel([agent(f"CHILD {name}", label=name) for name in args["names"]])
"""
ARGS = ("--args", '{"names": ["ann", "bob"]}')


def report(status):
    return call("submit_result", result={"status": status, "summary": f"I say {status}."})


def test_a_workflow_prints_its_value_and_is_one_thing_with_its_root(cadre, machine, model):
    machine.write("flow.py", "\ufeff" + SCRIPT.replace("\n", "\r\n"))
    model.script("CHILD ann", call("write", file_path="a.txt", content="a\n"), "é")

    done = cadre("workflow", "flow.py", *ARGS, "--model", "local/other")

    assert json.loads(done.stdout) == ["é", "ok"]
    assert {"Phase: ask", "| asking"} < set(done.stderr.splitlines())
    assert {request.body["model"] for request in model.requests} == {"other"}
    [run] = cadre.json("list")["runs"]
    rows = cadre("list").stdout.splitlines()
    assert len(rows) == 3
    assert rows[0].startswith(f"{run['id']}  completed") and rows[0].endswith("workflow: flow")
    assert [agent["label"] for agent in cadre.children(run["id"])] == ["ann", "bob"]
    assert cadre("log", run["id"]).stdout == "asking\n"
    assert f"cadre diff {run['id']}" in done.stderr
    assert "+a" in cadre("diff", run["id"]).stdout

    cadre("delete", run["id"][:6])
    assert cadre.json("list") == {"sessions": [], "runs": []}


def test_failed_agents_make_the_exit_code_1_and_can_be_retried_alone(cadre, machine, model):
    machine.write(".agents/workflows/saved.py", SCRIPT)
    model.script("CHILD bob", Fail(400, times=1, then="mended"))

    first = cadre.json("workflow", "saved", *ARGS, expect=1)
    assert (first["stopReason"], first["value"]) == ("completed", ["ok", None])
    assert (first["agentsStarted"], first["agentsFailed"]) == (2, 1)
    assert cadre.json("gc", "--older-than", "0")["sessions"] == []

    assert cadre.json("resume", first["runId"], "--retry-failed")["value"] == ["ok", "mended"]
    assert len(model.requests) == 3
    assert len(cadre.json("gc", "--older-than", "0")["sessions"]) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupted_workflow_resumes_by_either_id_and_can_be_stopped(cadre, machine, model):
    machine.write("flow.py", 'return [await agent("FIRST"), await agent("SECOND")]')
    model.script("SECOND", gate := Gate("second"))

    started = cadre.start("workflow", "flow.py", "--json")
    gate.wait_reached()
    started.send_signal(signal.SIGINT)
    output, progress = started.communicate()
    run = json.loads(output)
    assert (started.returncode, run["status"]) == (1, "interrupted")
    assert f"cadre resume {run['runId']}" in progress

    resumed = cadre.start("resume", run["runId"])
    gate.wait_reached(2)
    assert cadre.json("stop", run["runId"])["stopReason"] == "cancelled"
    assert resumed.wait() == 1

    gate.open()
    assert cadre.json("resume", run["parentId"])["value"] == ["ok", "second"]
    assert len(model.seen(None)) == 1


def test_resuming_only_the_run_of_an_agent_says_that_the_agent_still_waits(cadre, model):
    flow = call("workflow", name="flow", description="Asks.", script='await agent("CHILD")')
    model.script("LEAD", flow, "Done.")
    model.script("CHILD", gate := Gate("answer"))
    started = cadre.start("run", "LEAD")
    gate.wait_reached()
    started.kill()
    started.wait()
    gate.open()
    [run] = cadre.json("list")["runs"]

    assert run["parentId"] in cadre("diff", run["id"], expect=2).stderr
    resumed = cadre("resume", run["id"])

    assert resumed.stdout == "answer\n"
    assert f"still interrupted: cadre resume {run['parentId']}" in resumed.stderr
    assert cadre("resume", run["parentId"]).stdout == "Done.\n"
    assert len(model.seen("CHILD")) == 2


def test_a_bad_script_is_refused_with_its_line_and_a_broken_one_can_be_mended(
    cadre, machine, model
):
    machine.write("bad.py", "x = 1\nconst y = 2\n")
    machine.write("latin.py", b"'caf\xe9'")
    assert "bad, line 2" in cadre("workflow", "bad.py", expect=2).stderr
    assert "UTF-8" in cadre("workflow", "latin.py", expect=2).stderr
    assert "No such file" in cadre("workflow", "missing.py", expect=2).stderr
    assert "review" in cadre("workflow", "missing", expect=2).stderr
    assert "not JSON" in cadre("workflow", "bad.py", "--args", "{a}", expect=2).stderr
    assert not (machine.root / ".cadre").exists()
    cadre("workflow", "bad.py", "--sandbox", "read-only", expect=2)
    assert cadre.roots() == []

    machine.write("flow.py", 'answer = await agent("ASK")\nanwser\n')
    failed = cadre("workflow", "flow.py", "--json", expect=1)
    broken = json.loads(failed.stdout)
    assert "line 2" in broken["error"] and "--script FILE" in failed.stderr
    machine.write("flow.py", 'answer = await agent("ASK")\nanswer\n')
    assert cadre("resume", broken["runId"], "--script", "flow.py").stdout == "ok\n"
    assert len(model.requests) == 1


def test_ralph_exits_0_only_when_its_objective_is_met(cadre, machine, model):
    machine.configure(sandbox="full-access")
    model.script("round 1 of", report("complete"))
    model.script("round 2 of", call("write", file_path="done", content=""), report("complete"))
    verify = ("--verify", "test -e done || { echo Not yet; false; }")

    cut_short = cadre("ralph", "Make it so", *verify, "--max-rounds", "1", expect=1)
    assert cut_short.stdout.startswith("budget-limited after 1 round\n")
    assert "the verify command exited 1. Not yet" in cut_short.stderr
    assert "Out of rounds" in cut_short.stderr and "Completed" not in cut_short.stderr
    assert cadre("list").stdout.split()[1] == "max-rounds"
    assert "--max-rounds" in cadre("ralph", "Make it so", "--max-rounds", "999", expect=2).stderr

    verified = cadre("ralph", "Make it so", *verify)
    assert verified.stdout == "complete (verified) after 2 rounds\nI say complete.\n"
    assert cadre.json("ralph", "Make it so")["value"]["verified"] is False
