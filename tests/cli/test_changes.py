import pytest

from tests.support.model import Calls, call


def edit(path, old, new):
    return call("edit", file_path=path, old_string=old, new_string=new)


@pytest.mark.sandbox
def test_a_diff_is_an_exact_patch_that_git_applies(cadre, machine, model):
    machine.git("init", "-q")
    machine.write("dos é.txt", b"\xef\xbb\xbfone\r\ntwo\r\n")
    machine.write("gone.txt", "bye\n")
    latin = r"printf 'caf\351\n' > latin.txt; rm gone.txt"
    new = call("write", file_path="src/new.txt", content="\x1b[2J no line end")
    model.script("LEAD", Calls(edit("dos é.txt", "two", "2"), new, call("bash", command=latin)))
    id = cadre.json("run", "LEAD")["id"]

    def files():
        names = ("dos é.txt", "gone.txt", "latin.txt", "src/new.txt")
        return {n: (machine.root / n).read_bytes() for n in names if (machine.root / n).exists()}

    changed = files()
    patch = machine.home / "x.patch"
    patch.write_bytes(cadre("diff", id, text=False).stdout)
    cadre("revert", id)
    assert files() == {"dos é.txt": b"\xef\xbb\xbfone\r\ntwo\r\n", "gone.txt": b"bye\n"}

    machine.git("apply", str(patch))
    assert files() == changed
    assert changed["latin.txt"] == b"caf\xe9\n"


def test_a_revert_keeps_the_edits_of_others_and_can_be_undone(cadre, machine, model):
    machine.write("src/a.txt", "1\n2\n3\n4\n5\n")
    machine.write("b.txt", "b\n")
    model.script("LEAD", Calls(edit("src/a.txt", "1", "one"), edit("b.txt", "b", "bee")))
    id = cadre.json("run", "LEAD")["id"]
    machine.write("src/a.txt", "one\n2\n3\n4\nmine\n")
    source = machine.root / "src"

    assert cadre.json("diff", id, ".") == cadre.json("diff", id)
    assert "b.txt" not in cadre.json("diff", id, ".", folder=source)["diff"]
    reverted = cadre("revert", id, "a.txt", folder=source)
    assert reverted.stdout == "src/a.txt\n"
    assert f"cadre revert --undo {id}" in reverted.stderr
    assert (machine.read("src/a.txt"), machine.read("b.txt")) == ("1\n2\n3\n4\nmine\n", "bee\n")

    assert cadre.json("revert", "--undo", id) == {"paths": ["src/a.txt"]}
    assert machine.read("src/a.txt") == "one\n2\n3\n4\nmine\n"


def test_a_conflict_or_another_branch_stops_a_revert_until_the_user_says_so(cadre, machine, model):
    machine.git("init", "-q", "-b", "main")
    for name in "ab":
        machine.write(name, "old\n")
    model.script("LEAD", Calls(edit("a", "old", "new"), edit("b", "old", "new")))
    id = cadre.json("run", "LEAD")["id"]
    machine.write("a", "mine\n")
    machine.git("switch", "-qc", "other")

    assert "--this-branch" in cadre("revert", id, expect=1).stderr
    assert "--clean-only" in cadre("revert", id, "--this-branch", expect=1).stderr
    assert machine.read("b") == "new\n"

    partial = cadre("revert", id, "--this-branch", "--clean-only", expect=1)
    assert "a was left as it is" in partial.stderr
    assert (machine.read("a"), machine.read("b")) == ("mine\n", "old\n")
