import socket

import click
import pytest

from cadre.cli import arguments


def failures(cadre, expect, **options):
    checks = cadre.json("doctor", expect=expect, **options)["checks"]
    return {check["name"]: check["detail"] for check in checks if not check["ok"]}


@pytest.mark.sandbox
def test_the_doctor_really_asks_the_model_and_creates_nothing(cadre, machine, model):
    rows = [line.split()[:2] for line in cadre("doctor").stdout.splitlines()]

    names = ("config", "model", "key", "sandbox", "search", "database")
    assert rows == [["ok", name] for name in names]
    assert len(model.requests) == 1
    assert list(machine.root.iterdir()) == []
    assert list(machine.home.iterdir()) == [machine.config]


def test_the_doctor_names_missing_programs_and_a_damaged_database(cadre, machine):
    machine.environment["PATH"] = str(machine.home)
    machine.write(".cadre/state.db", "This is no database. " * 20)

    found = failures(cadre, expect=1)

    assert "ripgrep or git" in found["search"]
    assert "damaged" in found["database"]
    assert "damaged" in cadre("list", expect=1).stderr
    assert machine.read(".cadre/state.db") == "This is no database. " * 20


def test_without_a_model_or_its_key_nothing_is_created(cadre, machine):
    machine.configure(model=None)
    for command in (["run", "hello"], ["workflow", "review"], ["ralph", "hello"]):
        assert "No model is configured" in cadre(*command, expect=2).stderr
    assert "No model is configured" in failures(cadre, expect=2)["model"]
    for command in (["run", "hello"], ["demo"]):
        assert "OPENAI_API_KEY" in cadre(*command, "--model", "openai/gpt", expect=2).stderr
    assert list(machine.root.iterdir()) == []


def test_a_broken_config_is_named_with_its_fix_and_the_work_stays_readable(cadre, machine):
    id = cadre.json("run", "hello")["id"]
    machine.configure(sandbx="read-only")

    for command in (["run", "hello"], ["send", id, "hello"], ["resume", id]):
        message = cadre(*command, expect=2).stderr
        assert "Did you mean `sandbox`?" in message and str(machine.config) in message
    assert "sandbx" in failures(cadre, expect=2)["config"]
    assert [root["id"] for root in cadre.roots()] == [id]


def test_after_a_wrong_key_or_a_dead_endpoint_the_session_goes_on(cadre, machine, model):
    model.key = "the-right-key-1234"
    machine.environment["LOCAL_KEY"] = "the-wrong-key-1234"
    machine.configure(endpoint={"api_key_env": "LOCAL_KEY"})

    refused = cadre("run", "hello", expect=1)
    assert "Put a valid key in LOCAL_KEY" in refused.stderr
    assert "the-wrong-key" not in refused.stderr + refused.stdout
    assert "refused the key" in failures(cadre, expect=1)["key"]
    [root] = cadre.roots()

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        machine.configure(endpoint={"base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"})
        unreachable = cadre("resume", root["id"], expect=1).stderr
    assert "Retrying. The endpoint `local`" in unreachable
    assert "Check that the server is running" in unreachable

    machine.environment["LOCAL_KEY"] = model.key
    machine.configure(endpoint={"api_key_env": "LOCAL_KEY"})
    assert cadre("resume", root["id"]).stdout == "ok\n"


@pytest.mark.sandbox
def test_a_read_only_folder_is_named_with_its_fix_and_its_work_stays_readable(cadre, machine):
    """Modes do not bind the superuser, so the folder is mounted read-only."""
    mounted = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", machine.root, machine.root]

    message = cadre("run", "hello", through=mounted, expect=1).stderr

    assert "Read-only file system" in message and "is writable" in message
    assert "read-only" in failures(cadre, expect=1, through=mounted)["database"]

    id = cadre.json("run", "hello")["id"]
    assert cadre("list", through=mounted).stdout.startswith(id)
    assert "hello" in cadre("log", id, through=mounted).stdout
    assert "is writable" in cadre("delete", id, through=mounted, expect=1).stderr


def test_bad_usage_is_exit_2_and_creates_nothing(cadre, machine):
    assert "empty" in cadre("run", " ", expect=2).stderr
    assert "empty" in cadre("run", "-", expect=2).stderr
    endless = cadre.start("run", "-")
    print("x" * arguments.MOST_READ, end="", file=endless.stdin, flush=True)
    assert "at most" in endless.stderr.read() and endless.wait() == 2
    assert "quotes" in cadre("run", "hello", "--budget", "bash.50", expect=2).stderr
    cadre("run", "hello", "--sandbox", "none", expect=2)
    cadre("ralph", "hello", "--max-rounds", "0", expect=2)
    assert list(machine.root.iterdir()) == []


def test_budgets_are_read_as_people_write_them():
    tokens = {"500k": 500_000, "2M": 2_000_000, "1.5k": 1500, "1,000": 1000, "5_000": 5000}
    dollars = {"$2": 2, "$0.50": 0.5, "$.5": 0.5, "2usd": 2, "2 USD": 2, "3$": 3, "$1,200": 1200}
    assert {text: arguments.budget(text)["tokens"] for text in tokens} == tokens
    assert {text: arguments.budget(text)["usd"] for text in dollars} == dollars
    for unclear in ("", "0", "$0", "-5", "2.50", "$2,50", "$2k", "nan", "1e99", "lots"):
        with pytest.raises(click.BadParameter):
            arguments.budget(unclear)
