"""The `read`, `write` and `edit` tools."""

import os
import re
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadre.tools.files import page
from tests.checkout.desk import Desk, numbered
from tests.support.model import Calls, call


@pytest.fixture
def desk(machine, editor):
    return Desk(machine, editor)


@given(st.lists(st.text("aé😀\t ", max_size=400), min_size=1, max_size=8), st.integers(200, 600))
def test_following_the_hints_shows_every_character_once(lines, room):
    text, offset, shown = "\n".join(lines) + "\n", None, [""] * len(lines)
    while True:
        result = page(text, offset, None, room)
        assert len(result) <= room
        for number, line in re.findall(r"^(\d+)\t(.*)$", result, re.MULTILINE):
            shown[int(number) - 1] += line
        if not (hint := re.search(r'offset="?([\d:]+)', result)):
            break
        offset = hint[1]
    assert shown == lines


async def test_read_pages_text_and_explains_everything_else(desk, machine):
    machine.write("a.py", BOM_UTF8 + b"one\r\ntwo\r\nthree")
    (
        machine.write("empty.txt", ""),
        machine.write("image.png", b"\x89PNG\0"),
        machine.write(".env", ""),
    )
    machine.write("folder/wide.js", "x" * 5_000_000)
    os.mkfifo(machine.root / "pipe")
    with open(machine.root / "huge.log", "wb") as huge:
        huge.truncate(2**31)
    ann = await desk.agent("ann")

    assert await ann.read(str(machine.root / "a.py")) == "1\tone\n2\ttwo\n3\tthree"
    assert (
        await ann.read("a.py", offset=2, limit=1)
        == "2\ttwo\n[3 lines in all. Read on with offset=3.]"
    )
    assert "past the last line, 3" in await ann.read("a.py", offset=9)
    assert "a line number, counted from 1" in await ann.read("a.py", offset=-1)
    for path, words in {
        "empty.txt": "(empty)",
        "folder/wide.js": 'Line 1 goes on. Read on with offset="1:',
        "missing.py": "does not exist",
        "a.py/below": "does not exist",
        "folder": "is a folder",
        "image.png": "is binary",
        "pipe": "not a regular file",
        "huge.log": "over 16 MB",
        ".env": "secret_files",
        "../home/config.toml": "outside the workspace",
        "x" * 300: "name too long",
    }.items():
        assert words in await ann.read(path), path


async def test_a_write_never_loses_an_update(desk, machine):
    machine.write("a.py", numbered("a"))
    ann, bob = await desk.agent("ann"), await desk.agent("bob")
    assert "Read it first" in await ann.write("a.py", "blind\n")

    await ann.read("a.py")
    await bob.edit("a.py", "a1 = 1", "a1 = 'bob'")
    assert "changed by bob since you read it" in await ann.write("a.py", "stale\n")
    assert await ann.edit("a.py", "a2 = 2", "a2 = 'ann'") == "Edited a.py."
    assert "changed by bob since you read it" in await ann.write("a.py", "still stale\n")
    assert "a1 = 'bob'\na2 = 'ann'" in machine.read("a.py")

    await ann.read("a.py")
    (machine.root / "a.py").unlink()
    assert "deleted by something outside Cadre" in await ann.write("a.py", "back\n")
    assert await ann.write("a.py", "back\n") == "Created a.py."

    await desk.editor.kill()
    editor = await machine.editor()
    await editor.call("session/resume", sessionId=ann.id)
    assert await ann.write("a.py", "after a restart\n") == "Wrote a.py."


async def test_racing_edits_all_land_and_one_racing_write_wins(desk, machine):
    machine.write("a.py", numbered("a"))
    other = Desk(machine, await machine.editor())
    agents = [await (desk, other)[number % 2].agent(f"n{number}") for number in range(8)]

    for number, agent in enumerate(agents):
        edit = call("edit", file_path="a.py", old_string=f"a{number} =", new_string=f"b{number} =")
        agent.order(Calls(edit, call("write", file_path="new.txt", content=f"{number}\n")))
    results = [(await agent.ready()).results for agent in agents]

    assert machine.read("a.py") == numbered("a").replace("a", "b", 8)
    winners = [number for number, result in enumerate(results) if result[1] == "Created new.txt."]
    assert [f"{number}\n" for number in winners] == [machine.read("new.txt")]
    assert sorted(path.name for path in machine.root.iterdir()) == [".cadre", "a.py", "new.txt"]


async def test_files_keep_their_bytes_mode_and_links(desk, machine):
    files = {
        "crlf": (b"one\r\ntwo\r\nthree\r\n", b"one\r\n1.5\r\n2\r\nthree\r\n"),
        "mixed": (b"0\none\r\ntwo\nthree\r\n", b"0\none\r\n1.5\r\n2\nthree\r\n"),
        "bom": (BOM_UTF8 + b"one\ntwo", BOM_UTF8 + b"one\n1.5\n2"),
        "cp1252": (b"caf\xe9\none\ntwo\n", b"caf\xe9\none\n1.5\n2\n"),
        "emoji": ("😀one\ntwo\u2028\n".encode(), "😀one\n1.5\n2\u2028\n".encode()),
    }
    ann = await desk.agent("ann")
    for name, (before, after) in files.items():
        machine.write(name, before).chmod(0o751)
        (machine.root / f"{name}.link").symlink_to(name)
        await ann.edit(f"{name}.link", "one\ntwo", "one\n1.5\n2")
        assert (machine.root / name).read_bytes() == after
        assert (machine.root / name).stat().st_mode & 0o777 == 0o751
        assert (machine.root / f"{name}.link").is_symlink()

    await ann.read("crlf"), await ann.read("bom")
    await ann.write("crlf", "a\nb\n"), await ann.write("bom", "a\n")
    assert (machine.read("crlf"), machine.read("bom")) == ("a\r\nb\r\n", "\ufeffa\n")
    assert "not UTF-8" in await ann.write("cp1252", "café\n")
    assert "not UTF-8" in await ann.edit("cp1252", "one", "déjà")

    await ann.changes("revert")
    for name, (before, _) in files.items():
        assert (machine.root / name).read_bytes() == before


async def test_a_bad_edit_says_what_to_do_and_changes_nothing(desk, machine):
    machine.write("a.py", "x = 1\nx = 1\n")
    ann = await desk.agent("ann")

    assert "matches 2 places" in await ann.edit("a.py", "x = 1", "x = 2")
    assert "is not in a.py" in await ann.edit("a.py", "y", "z")
    assert "are the same" in await ann.edit("a.py", "x", "x")
    assert "must not be empty" in await ann.edit("a.py", "", "x")
    assert "does not exist" in await ann.edit("b.py", "x", "y")
    assert "part of its path is a file" in await ann.write("a.py/b.py", "")
    assert "names a folder" in await ann.write("new/", "")
    assert await ann.changed() == []

    assert await ann.edit("a.py", "1", "2", replace_all=True) == "Edited a.py in 2 places."


async def test_the_sandbox_mode_decides_where_a_write_may_go(desk, machine):
    machine.configure(sandbox="full-access")
    outside = str(machine.home / "note.txt")
    reader = await desk.agent("reader", sandbox="read-only")
    usual = await desk.agent("usual", sandbox="workspace-write")
    free = await desk.agent("free")

    assert "read-only" in await reader.write("a.py", "")
    assert "outside the workspace" in await usual.write(outside, "")
    assert "read-only" in await usual.write(".git/config", "")
    assert sorted(path.name for path in machine.root.iterdir()) == [".cadre"]

    await free.write(outside, "Hello.\n")
    assert await free.read(outside) == "1\tHello."
