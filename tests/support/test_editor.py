MALFORMED = b'{"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {}}'


async def test_closing_gives_all_that_the_server_logged(editor):
    """Every test's check for tracebacks reads this."""
    editor.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(MALFORMED), MALFORMED))
    await editor.create()

    assert "Dropped a malformed message" in await editor.close()
