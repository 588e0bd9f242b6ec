"""Agent files as people write them, read from a real folder."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadre.agent.definitions import Definitions
from cadre.agent.front_matter import FrontMatter
from cadre.agent.header import ToolFilter
from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.errors import Refusal
from cadre.tools.setup_files import MOST_FILES, Broken
from tests.support.machine import Machine

FILE = ".claude/agents/a.md"


@pytest.fixture
def machine(tmp_path, model, monkeypatch):
    machine = Machine(tmp_path, model)
    for name, value in machine.environment.items():
        monkeypatch.setenv(name, value)
    return machine


@pytest.fixture
def definitions(machine):
    settings = Settings()
    return Definitions(Access(machine.root, settings), settings)


@pytest.fixture
def define(machine, definitions):
    def define(front_matter):
        machine.write(FILE, f"---\n{front_matter}\n---\nBe brief.\n")
        return definitions.get("a")

    return define


CLEAN = "---\nname: café\ndescription: Use when: #1 fails\ntools: Read, Grep\n---\nBe brief.\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("---", "--- "),
        CLEAN.replace("Read, Grep", "\n- Read\n# - Bash\n- Grep"),
        CLEAN.replace("Read, Grep", " # few\n\t- Read\n\t- 'Grep'"),
        CLEAN.replace("Read, Grep", "\n  [\n    'read',\n    'grep',\n  ]"),
        CLEAN.replace("tools: Read, Grep", "Tools:Read Grep  # no Bash"),
        CLEAN.replace("tools:", "color: [#f00\nhooks:\n  Stop:\n    tools: Bash\nallowed-tools:"),
        CLEAN.replace("Use when: #1 fails", ">-\n  Use when:\n  #1 fails"),
        CLEAN.replace("Use when: #1 fails", '"Use when:\n  #1 fails"'),
        CLEAN.replace("when: #1 fails", 'when:\\n#1\nfails\n\nuser: "Why?"'),
    ],
)
def test_every_way_to_write_a_file_gives_the_same_agent(machine, definitions, text):
    machine.write(FILE, text)
    agent = definitions.get("café")
    assert (agent.description, agent.persona) == ("Use when: #1 fails", "Be brief.")
    assert agent.tool_filter == ToolFilter(("read", "grep"))


def test_a_description_may_begin_with_a_bracket(define):
    assert define("description: [Beta] Checks {money}").description == "[Beta] Checks {money}"


@pytest.mark.parametrize(
    ("tools", "allowed", "sandbox"),
    [
        ("Read, Glob, LS, WebFetch", "read glob", "read-only"),
        ("Read, Edit", "read edit", None),
        ("Read, Bash", "read bash", None),
        ("Bash(git diff:*), Bash(git log, show)", "bash", "read-only"),
        ("[read, search, web]", "read glob grep", "read-only"),
        ("['edit/editFiles', 'execute/runInTerminal', 'web/fetch']", "write edit bash", None),
        ("['github/*', 'my.db/run.query']", "mcp__github__* mcp__my_db__run_query", None),
        ("mcp__github, mcp__db__query", "mcp__github__* mcp__db__query", None),
        ("WebSearch, TodoWrite", "", "read-only"),
        ("[]", "", "read-only"),
        ("", "", "read-only"),
    ],
)
def test_other_products_tools_become_ours_and_none_is_not_all(define, tools, allowed, sandbox):
    agent = define(f"tools: {tools}")
    assert (agent.tool_filter.allow, agent.sandbox) == (tuple(allowed.split()), sandbox)


@pytest.mark.parametrize(
    ("front_matter", "denied", "sandbox"),
    [
        ("tools: *", "", None),
        ("tools: All tools\nsandbox: full-access\npermissionMode: bypassPermissions", "", None),
        ("disallowedTools: Bash(rm:*), mcp__github", "bash mcp__github__*", None),
        ("tools: ['*']\ndisallowedTools: [Write, Edit]", "write edit", "read-only"),
        ("tools:\n  bash: false\n  read: true", "bash", None),
        ("permissionMode: plan", "", "read-only"),
        ("permission: {edit: deny, bash: deny}", "write edit bash", "read-only"),
        ("permission:\n  edit: allow\n  bash:\n    'git push': deny", "bash", None),
        (
            "disallowedTools: Task",
            "subagent subagent_fork send_message list_agents interrupt_agent wait "
            "workflow ralph spawn_teammate",
            None,
        ),
    ],
)
def test_a_file_can_take_away_and_cannot_add(define, front_matter, denied, sandbox):
    agent = define(front_matter)
    assert (agent.tool_filter, agent.sandbox) == (ToolFilter(None, tuple(denied.split())), sandbox)


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("inherit", None),
        ("haiku", "local/small"),
        ("claude-haiku-4-5", "local/small"),
        ("small", "local/small"),
        ("sonnet", "anthropic/claude-sonnet-4-5"),
        ("['GPT-5 (copilot)', 'Claude Sonnet 4.5 (copilot)']", "anthropic/claude-sonnet-4-5"),
        ("opus", None),
        ("anthropic/claude-opus-4-5", None),
        ("openrouter/some/model", None),
    ],
)
def test_a_workspace_picks_only_among_the_models_that_the_user_named(
    machine, define, wanted, chosen
):
    machine.configure(model="anthropic/claude-sonnet-4-5", model_aliases={"haiku": "local/small"})
    assert define(f"model: {wanted}").model == chosen


def test_the_users_own_files_count_everywhere_and_a_workspace_overrides_them(machine, definitions):
    dotfiles = machine.home / "dotfiles"
    (dotfiles / "team").mkdir(parents=True)
    (machine.home / ".claude").mkdir()
    (machine.home / ".claude/agents").symlink_to(dotfiles)
    (dotfiles / "team/a.md").write_text("---\nmodel: local/big\nisolation: worktree\n---\n# Mine")
    agent = definitions.get("a")
    assert (agent.description, agent.model, agent.isolation) == ("Mine", "local/big", "worktree")

    machine.write(".github/agents/a.agent.md", "---\n---\nTheirs")
    machine.write(".agents/agents/reviewer.md", "---\ntools: Write\n---\nTheirs")
    assert definitions.get("a").persona == definitions.get("reviewer").persona == "Theirs"
    assert definitions.get("reviewer").sandbox == "read-only"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("---\nname: a\ntools: [Read,\n---\n", 3, "not valid YAML"),
        ('---\ndescription: "Open\n---\n', 2, "not valid YAML"),
        ("\n---\nname: a\nBe brief.", 2, "never ends"),
        ("# Title\n---\ntools: Read\n---\n", 1, "must begin with"),
        ("---\ndescription: Reads\n tools: Read\n---\n", 3, "key: value"),
        ("---\ndescription: Reads\ntools Read\n---\n", 3, "key: value"),
        ("---\nname: a\n\ndescription Reads\n---\n", 4, "key: value"),
        ("---\ntools: Read\ntools: Bash\n---\n", 3, "line 2 already"),
        ("---\ntools: [[Read]]\n---\n", 2, "must list names"),
        ("---\nisolation: worktre\n---\n", 2, "only be `worktree`"),
        pytest.param("---\ntools: " + "[" * 900 + "\n---\n", 2, "not valid YAML", id="deep"),
        pytest.param("---\n---\n" + "x" * 200_000, 1, "Shorten it", id="large"),
        pytest.param(CLEAN.encode("cp1252"), 1, "not UTF-8", id="cp1252"),
    ],
)
def test_a_broken_file_is_refused_by_its_line(machine, definitions, content, line, cause):
    machine.write(FILE, content)
    with pytest.raises(Refusal, match=f"{FILE}:{line}: .*{cause}"):
        definitions.get("a")


def test_links_bring_in_nothing_from_outside_and_no_secret(machine, definitions):
    (machine.home / "outside.md").write_text(CLEAN)
    folder = machine.write(".claude/agents/README.md", "Our agents").parent
    (folder / "out.md").symlink_to(machine.home / "outside.md")
    (folder / "secret.md").symlink_to(machine.write(".env", CLEAN))
    (folder / "inside.md").symlink_to(machine.write("docs/shared.md", "---\n---\nShared"))
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.md")
    (machine.root / ".agents").mkdir()
    (machine.root / ".agents/agents").symlink_to(machine.home)

    assert list(definitions.all()) == ["explorer", "inside", "reviewer"]
    assert len(definitions.errors()) == 4


def test_files_past_the_limit_are_named_and_left_out(machine, definitions):
    for number in range(MOST_FILES + 5):
        machine.write(f".claude/agents/{number:03}.md", "---\n---\nHi")
    assert len(definitions.all()) == MOST_FILES + 2
    assert [error.split()[0] for error in definitions.errors()] == [".claude/agents/300.md:1:"]


PIECES = st.sampled_from([*"\n\t :,#-[]{}'\"|>&*!?\\\0é", "tools:", "\\U", "\n  ", "Read"])


@given(st.lists(PIECES, max_size=20).map("".join))
def test_any_front_matter_is_read_or_refused_on_one_of_its_lines(source):
    text = f"---\ntools:{source}\n---\n"
    try:
        assert isinstance(FrontMatter(text).get("tools").value(), str | list | dict)
    except Broken as broken:
        assert 1 <= broken.line <= text.count("\n")
