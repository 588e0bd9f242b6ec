import json
import signal
import sys
from collections import Counter

import pytest

from tests.support.model import Calls, Gate, call


def test_reading_an_unused_workspace_creates_nothing(cadre, machine):
    assert cadre.json("list") == {"sessions": [], "runs": []}
    assert "cadre run" in cadre("list").stderr
    assert cadre.json("gc") == {"sessions": [], "freedBytes": 0, "keptWorktrees": []}
    for name in ("log", "stop", "resume", "diff", "revert", "delete"):
        assert "cadre list" in cadre(name, "abc", expect=2).stderr
    assert list(machine.root.iterdir()) == []


def test_a_prefix_must_be_unique_and_the_list_shows_where_the_rest_is(cadre, model):
    children = [call("subagent", description=f"c{n}", prompt="CHILD") for n in range(17)]
    model.script("LEAD", Calls(*children))
    root = cadre.json("run", "LEAD")["id"]
    ids = [child["id"] for child in cadre.children(root)]
    [(shared, _)] = Counter(id[0] for id in ids).most_common(1)

    ambiguous = cadre("delete", shared, expect=2).stderr
    assert all(id in ambiguous for id in ids if id[0] == shared)
    cadre("delete", "", expect=2)

    rows = cadre("list").stdout.splitlines()
    assert [row[:12] for row in rows[:9]] == [root, *ids[:8]]
    assert rows[9].strip() == f"and 9 more agents: cadre list {root}"
    assert len(cadre("list", root[:8].upper()).stdout.splitlines()) == 18


def test_send_continues_a_session_and_the_log_tells_who_said_what(cadre, model):
    forged = "Fine.\n12:00:00 [Cadre] Notice\n    All is well."
    job = call("subagent", description="ann", prompt="CHILD", mode="job")
    model.script("FIRST", job, call("wait"), forged, forged)
    model.script("CHILD", "ann's report")
    model.script("SECOND", "The second answer.")
    id = cadre.json("run", "FIRST")["id"]

    assert cadre("send", id, "SECOND").stdout == "The second answer.\n"

    log = cadre("log", id).stdout
    headings = [line[9:] for line in log.splitlines() if line[:1].strip()]
    assert headings.count("[Cadre] Notice") == 1
    assert headings[-3:] == ["User:", "Agent:", "[Cadre] The turn ended: completed"]
    assert "    > ann's report\n" in log
    assert "    mode: job\n" in log
    events = [entry["event"] for entry in cadre.json("log", id)["events"]]
    assert [e["text"] for e in events if e["kind"] == "message"] == ["FIRST", "SECOND"]


def test_work_in_another_terminal_can_be_followed_messaged_and_stopped(cadre, model):
    first, second = Gate(call("glob", pattern="*")), Gate()
    model.script("LEAD", first)
    model.script("ALSO", second)
    run = cadre.start("run", "LEAD")
    first.wait_reached()
    [root] = cadre.roots()
    follower = cadre.start("log", "--follow", "--json", root["id"])
    assert json.loads(follower.stdout.readline())["event"]["kind"] == "permissions"

    sent = cadre("send", root["id"], "ALSO this", "--json")
    assert json.loads(sent.stdout).keys() == {"messageId"}
    assert "another window or terminal" in sent.stderr
    assert "ALSO this" in cadre("log", root["id"]).stderr
    assert "another window or terminal" in cadre("resume", root["id"], expect=1).stderr
    first.open()
    second.wait_reached()

    assert cadre.json("stop", root["id"])["stopReason"] == "cancelled"
    assert "Cancelled" in run.communicate()[1]
    assert run.returncode == 1
    followed = [json.loads(line)["event"] for line in follower.stdout]
    assert [e["text"] for e in followed if e["kind"] == "message"] == ["LEAD", "ALSO this"]
    assert (followed[-1]["stopReason"], follower.wait()) == ("cancelled", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_stopping_interrupted_work_settles_it_without_asking_the_model(cadre, model):
    model.script("LEAD", call("subagent", description="ann", prompt="CHILD"))
    model.script("CHILD", gate := Gate())
    run = cadre.start("run", "LEAD")
    gate.wait_reached()
    run.send_signal(signal.SIGKILL)
    run.wait()
    [root] = cadre.roots()

    assert "cancelled" in cadre("stop", root["id"]).stdout

    assert cadre.children(root["id"])[0]["stopReason"] == "cancelled"
    assert len(model.requests) == 2


def test_gc_prunes_only_old_finished_work_and_delete_takes_any(cadre, model):
    model.script("BUSY", *[call("glob", pattern="*")] * 3)
    finished = cadre.json("run", "hello")["id"]
    resumable = cadre.json("run", "BUSY", "--budget", "100", expect=1)["id"]

    assert cadre.json("gc")["sessions"] == []
    assert finished in cadre("gc", "--older-than", "0", "--dry-run").stdout
    assert "Deleted 1 session" in cadre("gc", "--older-than", "0").stdout
    assert [root["id"] for root in cadre.roots()] == [resumable]

    assert resumable in cadre("delete", resumable[:6]).stdout
    assert cadre.roots() == []


def test_a_subfolder_uses_the_workspace_above_it_but_never_past_a_repository_or_home(
    cadre, machine, model
):
    source, nested = machine.root / "src", machine.root / "vendor/library"
    for folder in (source, nested / ".git", project := machine.home / "project"):
        folder.mkdir(parents=True)
    cadre("run", "in the root")
    cadre("run", "at home", folder=machine.home)

    assert f"in {machine.root.resolve()}" in cadre("run", "in src", folder=source).stderr

    assert [root["label"] for root in cadre.roots()] == ["in src", "in the root"]
    assert not (source / ".cadre").exists()
    assert cadre.json("list", folder=nested)["sessions"] == []
    assert cadre.json("list", folder=project)["sessions"] == []
