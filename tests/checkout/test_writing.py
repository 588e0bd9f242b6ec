"""A write loses no update, however late that comes, and leaves nothing behind."""

import pytest

from cadre.checkout.disk import Version
from cadre.checkout.writers import USER
from cadre.errors import Refusal
from cadre.runtime.runtime import Runtime
from tests.checkout.desk import numbered
from tests.support.model import call


async def test_an_edit_of_an_unread_file_does_not_allow_writing_over_it(desk, machine):
    machine.write("a.py", numbered("a"))
    ann, bob = await desk.agent("ann"), await desk.agent("bob")
    await bob.edit("a.py", "a1 = 1", "a1 = 'bob'")
    await ann.edit("a.py", "a2 = 2", "a2 = 'ann'")

    assert "Read it first" in await ann.write("a.py", numbered("a"))
    assert "'bob'" in machine.read("a.py")


async def test_a_save_in_the_last_moment_before_the_rename_is_kept(machine, monkeypatch):
    # No request can be held at those moments, so this calls the runtime in the test's process.
    for name, value in machine.environment.items():
        monkeypatch.setenv(name, value)
    runtime = Runtime(machine.root)
    machine.write("a.txt", "first\n")
    saves = {"preparing": ["early\n"], "recording": ["late\n"]}

    def save(moment):
        if saves[moment]:
            machine.write("a.txt", machine.read("a.txt") + saves[moment].pop())

    def revise(current):
        save("preparing")
        return Version.of(current.content + b"ours\n", current.mode)

    async with runtime.running():
        session = (await runtime.call("session/create"))["id"]
        write = ("a.txt", USER, session, revise, lambda _: save("recording"))
        await runtime.checkout.writes.apply(*write)
        assert machine.read("a.txt") == "first\nearly\nlate\nours\n"

        saves["recording"] = ["again\n"] * 100
        with pytest.raises(Refusal, match="keeps changing"):
            await runtime.checkout.writes.apply(*write)
        assert machine.read("a.txt").count("ours") == 1
        assert runtime.store.value("SELECT count(*) FROM changes") == 1
    assert sorted(path.name for path in machine.root.iterdir()) == [".cadre", "a.txt"]


@pytest.mark.sandbox
async def test_a_file_that_a_killed_server_was_staging_is_removed(machine, model, editor):
    leftover = machine.write("src/.cadre-staged-0123456789abcdef-0a0b0c0d", "half a write")
    model.script("GO", call("bash", command="true"))

    await editor.ask("GO")

    assert not leftover.exists()
