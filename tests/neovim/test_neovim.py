"""The set-up in docs/neovim.md, in real Neovim."""

from tests.support.model import Calls, Gate, call

GREETINGS = "# Grüße 🌍\nword = 'é'\nend = 1\n"


def edit(path, old, new):
    return call("edit", file_path=path, old_string=old, new_string=new)


async def test_a_stray_write_is_marked_on_its_characters_and_reverted(machine, model, neovim):
    machine.write("grüße.py", GREETINGS)
    model.script("LEAD", call("subagent", description="ana", prompt="STRAY", write_scopes=["docs"]))
    model.script("STRAY", edit("grüße.py", "word = 'é'", "new = 0\nword = '日本語 🎉 é'"))

    await neovim("""
        edit('grüße.py')
        vim.cmd('2,3Cadre LEAD')
        await_note('done')

        local found = await('a warning', function() return diagnostic('out-of-scope-write') end)
        same(
          vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {}),
          { 'new = 0', "word = '日本語 🎉 é'" }
        )
        same(found.source, 'cadre')

        code_action(3, '^Show the diff')
        await_text("+word = '日本語 🎉 é'")
        vim.cmd.buffer('grüße.py')

        code_action(3, '^Revert what ana did to this file')
        await_text("word = 'é'")
        await('no diagnostic', function() return #vim.diagnostic.get(0) == 0 end)
        same(vim.bo.modified, false)
    """)

    assert machine.read("grüße.py") == GREETINGS
    assert model.seen("LEAD")[0].texts == [f"{machine.root}/grüße.py:2-3: LEAD"]


async def test_an_agent_edits_unsaved_text_even_while_the_user_types(machine, model, neovim):
    machine.write("NOTES", "un\r\ndeux\r\n")  # Neovim gives it no file type.
    model.script("LEAD", call("read", file_path="NOTES"), edit("NOTES", "deux", "zwei ü"))

    await neovim(r"""
        local client = edit('NOTES')
        press('A 🎉 typed<Esc>')

        -- Neovim skips an edit that typing has overtaken, yet answers that it applied it.
        local apply, raced = vim.lsp.handlers['workspace/applyEdit'], false
        client.handlers['workspace/applyEdit'] = function(...)
          if not raced then press('ggOmeanwhile<Esc>') end
          raced = true
          return apply(...)
        end
        vim.cmd('Cadre LEAD')
        await_note('done')

        same(text(), 'meanwhile\nun 🎉 typed\nzwei ü')
        same(vim.fn.readblob('NOTES'), 'un\r\ndeux\r\n')
        vim.cmd.write()
    """)

    assert "un 🎉 typed" in model.seen("LEAD")[-1].results[0]
    assert machine.read("NOTES") == "meanwhile\r\nun 🎉 typed\r\nzwei ü\r\n"


async def test_a_delegated_todo_shows_as_a_lens_and_on_the_board(machine, model, neovim):
    machine.write("app.py", "x = 1\n# TODO: add y\n")
    model.script("add y", edit("app.py", "x = 1", "x = y = 1"), Gate())

    await neovim("""
        edit('app.py')
        code_action(2, '^Delegate this TODO')
        await_text('x = y = 1')
        local lens = await('a lens', function() return vim.lsp.codelens.get({ bufnr = 0 })[1] end)
        same(lens.lens.command.title, 'TODO: add y works here')
        await('the claim', function() return diagnostic('claimed-file') end)
        press('gggrx')
        await_text('+x = y = 1')

        vim.cmd('CadreBoard')
        await_text('running')
        vim.cmd('CadreStop ' .. text():match('`(%x+)`'))
        await('a quiet board', function() return not text():find('running') end)
    """)


async def test_work_started_without_a_file_is_resumed_after_quitting(machine, model, neovim):
    machine.git("init", "-q")
    machine.write("src/app.py", "")
    gate = Gate("All is well.")
    model.script("LEAD", Calls(call("write", file_path="new.txt", content="new\n")), gate)

    await neovim(
        """
        vim.cmd('CadreDiff')
        await_note('Give a session id')
        vim.cmd('CadreStop nobody')
        await_note('There is no session nobody')
        vim.cmd('Cadre LEAD')
        await('the file', function() return vim.uv.fs_stat('../new.txt') end)
        """,
        folder="src",
    )
    gate.open()
    await neovim("""
        vim.cmd('CadreBoard')
        await_text('interrupted')
        local id, done = text():match('`(%x+)`'), nil
        vim.cmd('CadreResume ' .. id)
        await('a resumed session', function() return not text():find('interrupted') end)
        Cadre('session.wait', { sessionId = id }, function(session) done = session end)
        same(await('its end', function() return done end).output, 'All is well.')

        Cadre('session.list', {}, function(page) vim.notify(#page.sessions .. ' session') end)
        await_note('1 session')
        vim.cmd('CadreRevert ' .. id)
        await('the revert', function() return not vim.uv.fs_stat('new.txt') end)
    """)


async def test_an_agent_writes_to_disk_when_an_empty_file_is_open(machine, model, neovim):
    machine.write("empty.py", "")
    write = call("write", file_path="empty.py", content="x = 1\n")
    model.script("LEAD", call("read", file_path="empty.py"), write)

    await neovim("""
        edit('empty.py')
        vim.cmd('Cadre LEAD')
        await_note('done')
        await_text('x = 1')
    """)

    assert machine.read("empty.py") == "x = 1\n"
