"""What the tests of MCP ask of a running server."""


def mcp_tools(request):
    return [name for name in request.tools if name.startswith("mcp__")]


async def servers(editor, **params):
    listed = await editor.call("mcp/list", **params)
    return {server["name"]: server for server in listed["servers"]}


async def approval(editor):
    """The one approval that is open, once there is one."""

    async def pending():
        return (await editor.call("approval/list"))["approvals"]

    [only] = await editor.until(pending)
    return only


async def answer(editor, word):
    asked = await approval(editor)
    await editor.call("approval/answer", approvalId=asked["id"], answer=word)
    return asked


def warnings(editor):
    return [params["message"] for params in editor.seen("window/showMessage")]
