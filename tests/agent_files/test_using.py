"""Agent files and skills in sessions and in the editor."""

import subprocess
import sys

from lsprotocol import types

from tests.support.model import Calls, call

AUDITOR = "---\nname: auditor\ndescription: Use when: money moves\ntools: Read, Grep\n---\nAudit."


async def test_an_agent_file_takes_effect_without_a_restart(machine, model, editor):
    await editor.ask("Hello")
    assert b"auditor" not in model.requests[-1].raw

    machine.write(".claude/agents/auditor.md", AUDITOR)
    model.script("LEAD", call("subagent", description="a", prompt="CHILD", agent="auditor"), "ok")
    model.script("CHILD", call("write", file_path="a.txt", content=""), "done")
    root = await editor.ask("LEAD")
    [child], asked = await editor.children(root["id"]), model.seen("CHILD")[-1]
    assert b"auditor: Use when: money moves" in model.seen("LEAD")[0].raw
    assert (asked.tools, child["sandbox"]) == (["read", "grep"], "read-only")
    assert "Audit." in asked.texts[0] and "not available to you" in asked.results[0]

    machine.configure(model_aliases={"haiku": "local/small"})
    machine.write(".claude/agents/auditor.md", AUDITOR.replace("Grep", "Write\nmodel: haiku"))
    await editor.ask("CHILD", agent="auditor", sandbox="read-only")
    assert model.requests[-1].body["model"] == "small"
    assert "read-only" in model.requests[-1].results[0]
    assert not (machine.root / "a.txt").exists()


async def test_skills_are_listed_for_new_sessions_and_read_on_demand(machine, model, editor):
    old = await editor.ask("Hello")
    plain = model.requests[-1].system
    assert "Skills" not in plain

    path = ".agents/skills/release/SKILL.md"
    skill = machine.write(path, "\ufeff---\r\ndescription: To ship: tags\r\n---\r\nSTEP ONE")
    machine.write(".claude/skills/mine/SKILL.md", "---\ndisable-model-invocation: true\n---\nHi")
    machine.write(".claude/skills/broken/SKILL.md", "---\nname: broken")
    (machine.root / ".claude/skills/release").symlink_to(skill.parent)
    (machine.home / "SKILL.md").write_text("---\ndescription: From outside\n---\n")
    (machine.root / ".claude/skills/outside").symlink_to(machine.home)

    model.script("SHIP", Calls(call("read", file_path=path)), "done")
    await editor.ask("SHIP")
    request = model.requests[-1]
    added = request.system.removeprefix(plain).strip().splitlines()
    assert added[1:] == [f"- release ({path}): To ship: tags"]
    assert "STEP ONE" in request.results[0]

    await editor.ask("Again", old["id"])
    assert model.requests[-1].system == plain


async def test_an_empty_agents_md_does_not_hide_claude_md(machine, model, editor):
    machine.write("AGENTS.md", "\n")
    machine.write("CLAUDE.md", "Use tabs.")
    await editor.ask("Hello")
    assert model.requests[0].system.endswith("from CLAUDE.md:\n\nUse tabs.")


async def test_a_broken_file_is_marked_on_its_line_and_hides_no_other(machine):
    machine.write(".claude/agents/auditor.md", AUDITOR)
    agent = machine.write(".github/agents/b.agent.md", "---\nname: b\ntools: ['read'\n---\n")
    skill = machine.write(".claude/skills/c/SKILL.md", "# No front matter")
    editor = await machine.editor()

    def marks(file):
        found = editor.diagnostics.get(file.as_uri(), [])
        return [(d["range"]["start"]["line"], d["severity"]) for d in found]

    await editor.until(lambda: (marks(agent), marks(skill)) == ([(2, 1)], [(0, 1)]))
    names = [agent["name"] for agent in (await editor.call("workspace/describe"))["agents"]]
    assert names == ["auditor", "explorer", "reviewer"]

    typed = "---\nname: b\ntools: ['read']\nmodel: opus\n---\n"
    document = types.TextDocumentItem(agent.as_uri(), "markdown", 1, typed)
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
    await editor.until(lambda: marks(agent) == [(3, 2)])
    assert "[model_aliases]" in editor.diagnostics[agent.as_uri()][0]["message"]


def test_someone_without_such_files_loads_neither_yaml_nor_mcp(machine):
    environment = machine.environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [sys.executable, "-m", "cadre", "run", "Hello"]
    finished = subprocess.run(
        command, cwd=machine.root, env=environment, input="", capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert finished.stdout.strip() == "ok" and "cadre.agent.skills" in loaded
    assert not loaded & {"yaml", "mcp"}
