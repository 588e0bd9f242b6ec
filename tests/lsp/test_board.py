import asyncio
from pathlib import Path
from urllib.parse import unquote, urlparse

from lsprotocol import types

from tests.support.model import Gate


async def containing(file, text):
    """Files are redrawn without a word to the editor, so they are polled."""
    async with asyncio.timeout(60):
        while not (file.exists() and text in file.read_text()):
            await asyncio.sleep(0.02)
    return file.read_text()


async def test_the_board_shows_the_work_as_text_and_leads_to_a_live_transcript(machine, model):
    window = types.WindowClientCapabilities(
        show_document=types.ShowDocumentClientCapabilities(True)
    )
    editor = await machine.editor(capabilities=types.ClientCapabilities(window=window))
    gate = Gate("The \x1b[31manswer.")
    model.script("HOLD", gate)
    label = "![x](http://127.0.0.1:1/x) <b>"
    await editor.call("subagent/startJob", prompt="HOLD", label=label, writeScopes=["src"])
    board = machine.root / ".cadre/board.md"
    page = await containing(board, "running")
    assert "src" in page and "![x]" not in page and "<b>" not in page

    document = types.TextDocumentItem(board.as_uri(), "markdown", 1, page)
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
    line = next(n for n, text in enumerate(page.split("\n")) if "running" in text)
    here = types.Range(types.Position(line, 0), types.Position(line, 0))
    actions = await editor.client.text_document_code_action_async(
        types.CodeActionParams(
            types.TextDocumentIdentifier(board.as_uri()), here, types.CodeActionContext([])
        )
    )
    action = next(action for action in actions if "transcript" in action.title)
    await editor.command(action.command, *action.arguments)

    (shown,) = editor.seen(types.WINDOW_SHOW_DOCUMENT)
    transcript = Path(unquote(urlparse(shown["uri"]).path))
    assert "HOLD" in transcript.read_text()
    gate.open()
    assert "\x1b" not in await containing(transcript, "answer.")
    await containing(board, "None at work")
    await editor.close()
    assert not transcript.exists()


async def test_the_next_server_mends_the_board_of_one_that_was_killed(machine, model, editor):
    model.script("HOLD", Gate())
    await editor.call("subagent/startJob", prompt="HOLD", writeScopes=["src"])
    board = machine.root / ".cadre/board.md"
    await containing(board, "running")
    await editor.kill()

    await machine.editor()

    assert "running" not in await containing(board, "interrupted")
