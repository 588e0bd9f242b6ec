import json
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from cadre.cli.demo.script import PROMPT
from tests.support.editor import Editor
from tests.support.model import Gate, call

REPOSITORY = Path(__file__).parents[2]
STORY = (
    "The model is scripted",
    "$ python -m unittest -> FAILED (failures=4)",
    "TASK_NOT_READY: task-3 is not ready",
    "WARNING scope-overlap at shop/prices.py:1",
    "CLEARED scope-overlap",
    "ERROR write-collision at shop/prices.py:6",
    "task-3 (revision 3, completed, owner cy)",
    "FAILED (failures=1)",
    "Quick fix: Revert everything that ben did",
    "CLEARED write-collision",
    "ada   shop/prices.py +3 -2\n  ben   nothing\n  cy    shop/receipt.py +1 -1",
    "$ python -m unittest -> OK",
)


def assert_tells_the_story(output):
    rest = output
    for moment in STORY:
        _, found, rest = rest.partition(moment)
        assert found, f"{moment!r} is missing or out of order in:\n{output}"


def runtime_needs(requirements):
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (needed := distribution(requirement.name))
            yield from runtime_needs(needed.requires)


def install_wheel(folder):
    """A new environment with the wheel and what it declares, linked from ours to stay offline."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    packages = Path(paths["purelib"])
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(packages)

    for needed in runtime_needs(PathDistribution(next(packages.glob("*.dist-info"))).requires):
        for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(needed.locate_file(name))
    return Path(paths["scripts"], "python")


@pytest.mark.sandbox
def test_the_demo_plays_from_a_wheel_and_leaves_the_users_things_alone(machine, tmp_path):
    python = install_wheel(tmp_path / "environment")
    machine.config.write_text("not a config")
    (temporary := tmp_path / "temporary").mkdir()
    environment = machine.environment | {"CADRE_MODEL": "no/such", "TMPDIR": str(temporary)}

    demo = subprocess.run(
        [python, "-m", "cadre", "demo"],
        cwd=machine.root,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert (demo.returncode, demo.stderr) == (0, "")
    assert_tells_the_story(demo.stdout)
    assert "sandbox" not in demo.stdout
    assert [*machine.root.iterdir(), *temporary.iterdir()] == []
    assert list(machine.home.iterdir()) == [machine.config]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's sandbox can be missing")
def test_the_demo_plays_without_a_sandbox_and_says_so(cadre, machine):
    machine.environment["PATH"] = str(machine.home)

    output = cadre("demo", "--folder", ".").stdout

    assert "bubblewrap is not installed" in output
    assert_tells_the_story(output)
    assert "ljust" in machine.read("shop/prices.py")
    assert "ben" in cadre("list").stdout

    again = cadre("demo", "--folder", ".", expect=1)
    assert "new folder" in again.stderr
    assert "other files" in cadre("demo", "--folder", "..", expect=2).stderr
    assert "only if you agree" in cadre("demo", "--model", "local/m", input="y\n", expect=1).stderr


@pytest.mark.sandbox
def test_with_a_real_model_the_demo_fails_unless_the_tests_really_pass(cadre, model):
    model.script(PROMPT, call("write", file_path="note.txt", content="x\n"), "All tests pass.")

    output = cadre("demo", "--model", "local/m", expect=1).stdout

    assert "The model is local/m" in output and "scripted" not in output
    assert "lead  note.txt +1 -0" in output
    assert output.endswith("FAILED (failures=4)\n\nThe tests do not pass.\n")


@pytest.mark.sandbox
def test_a_signal_ends_the_demo_and_removes_its_copy(cadre, machine, model, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    machine.environment["TMPDIR"] = str(temporary)
    model.script(PROMPT, gate := Gate())
    playing, serving = cadre.start("demo", "--model", "local/m"), cadre.start("demo", "--serve")
    gate.wait_reached()
    serving.stdout.readline()

    for demo in (playing, serving):
        demo.terminate()
        demo.wait()
        assert demo.stderr.read() == ""

    assert playing.returncode == 1
    assert list(temporary.iterdir()) == []


async def test_the_scene_can_be_set_for_an_editor_until_its_input_ends(cadre, machine):
    demo = cadre.start("demo", "--serve")
    scene = json.loads(demo.stdout.readline())
    folder = Path(scene["folder"])
    editor = Editor(folder, machine.environment)
    machine.editors.append(editor)
    await editor.start(options=scene["config"])

    lead = await editor.create(team=scene["team"])
    await editor.send(lead, scene["prompt"])
    await editor.until(lambda: editor.events(lead, "result"))
    await editor.call("session/stop", sessionId=lead)

    assert "FAILED (failures=4)" in (await editor.events(lead, "result"))[0]["text"]
    assert (await editor.call("model/list", endpoint="demo"))["models"] == ["demo/scripted"]
    assert demo.communicate() == ("", "")
    assert (demo.returncode, folder.exists()) == (0, False)
