"""Which providers there are, and what each says that it can do."""

from tests.external.agents import fake, requests_to_fake, run
from tests.support.editor import refusal

PLUGIN = """
from cadre.agent.events import Outcome
from cadre.delegation.external.kinds import Kind

echo = Kind("Says it back.", "echoes:drive", outside=("It cannot think.",))

async def drive(run):
    async for prompt in run.prompts():
        run.recorder.text(prompt.upper())
    return Outcome("completed")
"""


async def described(editor):
    return {p["name"]: p for p in (await editor.call("workspace/describe"))["providers"]}


def offered(model):
    tools = {
        tool["function"]["name"]: tool["function"] for tool in model.requests[-1].body["tools"]
    }
    return tools["subagent"]["parameters"]["properties"].get("provider")


async def test_a_new_table_is_offered_without_a_restart_with_what_it_lacks(machine, model, editor):
    await editor.ask("Hello")
    assert list(await described(editor)) == ["spawn", "fork"] and offered(model) is None

    machine.configure(providers={"x": fake(machine, description="Good at Rust.")})
    await editor.ask("Hello")
    assert "x: Good at Rust." in offered(model)["description"]
    providers = await described(editor)
    assert providers["x"]["external"] and "outside the sandbox" in providers["x"]["outside"][0]
    assert providers["spawn"]["outside"] == []

    for lacking in ({"outputSchema": {}}, {"toolFilter": {"deny": ["bash"]}}, {"maxDepth": 1}):
        assert (await refusal(run(editor, "pass", **lacking))).code == "UNSUPPORTED_CAPABILITY"
    continuable = editor.call("subagent/startContinuable", prompt="pass", provider="x")
    assert (await refusal(continuable)).code == "UNSUPPORTED_CAPABILITY"
    assert "no way to choose `big`" in (await run(editor, "pass", model="big"))["error"]

    await run(editor, "pass", persona="Be terse.", maxDepth="provider-managed")
    assert requests_to_fake(machine)[-1]["params"]["prompt"][0]["text"] == "pass\n\nBe terse."


async def test_a_wrong_table_names_the_key_and_the_fix(machine, editor):
    for table, expected in [
        ({"type": "acp"}, "needs `command`"),
        ({"type": "apc"}, "The types are acp, claude-sdk"),
    ]:
        machine.configure(providers={"x": table})
        message = str(await refusal(run(editor, "Go.")))
        assert "providers.x" in message and expected in message


async def test_another_package_adds_a_type_through_an_entry_point(machine):
    (metadata := machine.home / "echoes-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: echoes\nVersion: 1\n")
    points = "[cadre.providers]\necho = echoes:echo\nbroken = echoes:missing\n"
    (metadata / "entry_points.txt").write_text(points)
    (machine.home / "echoes.py").write_text(PLUGIN)
    machine.environment["PYTHONPATH"] = str(machine.home)
    machine.configure(providers={"x": {"type": "echo"}, "y": {"type": "broken"}})
    editor = await machine.editor()

    assert (await described(editor))["x"]["outside"] == ["It cannot think."]
    assert (await run(editor, "hello"))["output"] == "HELLO"
    assert "`broken` cannot be loaded" in str(await refusal(run(editor, "hello", "y")))


def test_nothing_is_imported_for_it_until_it_is_used(machine):
    machine.environment["PYTHONPROFILEIMPORTTIME"] = "1"

    unused = machine.cadre("run", "Hello")
    assert unused.returncode == 0 and "cadre.delegation.providers" in unused.stderr
    assert "cadre.delegation.external" not in unused.stderr

    machine.configure(providers={"x": fake(machine), "y": {"type": "claude-sdk"}})
    configured = machine.cadre("run", "Hello").stderr
    assert "cadre.delegation.external.kinds" in configured
    assert "acp.schema" not in configured and "claude_agent_sdk" not in configured
