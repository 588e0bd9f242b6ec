"""An editor for tests: pytest-lsp's client, driving a real `cadre serve`."""

import asyncio
import inspect
import json
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from lsprotocol import converters, types
from pygls.exceptions import JsonRpcException
from pytest_lsp import LanguageClient
from pytest_lsp.protocol import LanguageClientProtocol

CADRE = str(Path(sys.executable).with_name("cadre"))
PATIENCE = 60
ONLY_RECORDED = [
    "cadre/didChange",
    "cadre/output",
    types.PROGRESS,
    types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS,
    types.WINDOW_WORK_DONE_PROGRESS_CREATE,
    types.WORKSPACE_CODE_LENS_REFRESH,
]


class Refused(Exception):
    """`code` is Cadre's string code, and `number` is JSON-RPC's."""

    def __init__(self, error):
        super().__init__(error.message)
        self.number = error.code
        self.code = (error.data or {}).get("code")


class Protocol(LanguageClientProtocol):
    """Leaves the params and results of Cadre's own messages as plain JSON."""

    def __init__(self, server, converter):
        super().__init__(server, converter)
        self.on_message = lambda message: None

    def structure_message(self, data):
        return data

    def handle_message(self, message):
        self.on_message(message)
        super().handle_message(super().structure_message(message))


class Editor:
    def __init__(self, root, environment):
        self.root = root
        self.environment = environment
        self.received = []
        """Every request and notification from the server, as (method, params)."""
        self.questions = []
        """Each open `window/showMessageRequest`, as (params, future for the chosen title)."""
        self.on_edit = lambda params: types.ApplyWorkspaceEditResult(applied=False)
        self._news = asyncio.Event()
        self._ids = iter(range(1, 2**31))

        self.client = LanguageClient(
            protocol_cls=Protocol, converter_factory=converters.get_converter
        )
        self.client.protocol.on_message = self._record
        for method in ONLY_RECORDED:
            self.client.feature(method)(lambda params: None)
        self.client.feature(types.WORKSPACE_APPLY_EDIT)(lambda params: self.on_edit(params))

        @self.client.feature(types.WINDOW_SHOW_DOCUMENT)
        def show(params):
            return types.ShowDocumentResult(success=True)

        @self.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        async def ask(params):
            choice = asyncio.get_running_loop().create_future()
            self.questions.append((params, choice))
            self._stir()
            title = await choice
            return title and types.MessageActionItem(title)

    async def start(self, options=None, capabilities=None, process_id=None):
        await self.client.start_io(CADRE, "serve", env=self.environment, cwd=self.root)
        self.process = self.client._server
        self.client._stderr_forwarder.cancel()  # It would use up the log before we read it.
        self.log = asyncio.ensure_future(self.process.stderr.read())
        self.initialized = await self.client.initialize_session(
            types.InitializeParams(
                capabilities=capabilities or _capabilities(),
                process_id=process_id,
                root_uri=self.root.as_uri(),
                initialization_options=options,
            )
        )
        return self

    def request(self, method, **params):
        """Sends `cadre/METHOD` now. Await the task for its result, or give it to `cancel`."""
        id = next(self._ids)
        answer = self.client.protocol.send_request(f"cadre/{method}", params, msg_id=id)
        task = asyncio.ensure_future(_result(asyncio.wrap_future(answer)))
        task.set_name(str(id))
        return task

    async def call(self, method, **params):
        return await self.request(method, **params)

    async def command(self, name, *arguments):
        params = types.ExecuteCommandParams(name, list(arguments))
        return await _result(self.client.workspace_execute_command_async(params))

    def notify(self, method, **params):
        self.client.protocol.notify(f"cadre/{method}", params)

    def cancel(self, request):
        self.client.cancel_request(types.CancelParams(int(request.get_name())))

    @contextmanager
    def all_at_once(self):
        """The server reads what is sent inside this block in one go."""
        messages, stdin = [], self.process.stdin
        self.client.protocol.set_writer(SimpleNamespace(write=messages.append))
        yield
        self.client.protocol.set_writer(stdin)
        stdin.write(b"".join(messages))

    async def create(self, **options):
        return (await self.call("session/create", **options))["id"]

    async def send(self, id, text, **options):
        return await self.call("session/send", sessionId=id, text=text, **options)

    async def get(self, id):
        return await self.call("session/get", sessionId=id)

    async def wait(self, id):
        return await self.call("session/wait", sessionId=id)

    async def ask(self, text, id=None, **options):
        """Says something to a session, a new root by default, and gives it once it has settled."""
        id = id or await self.create(**options)
        await self.send(id, text)
        return await self.wait(id)

    async def children(self, id, **options):
        return (await self.call("session/list", parentId=id, limit=1000, **options))["sessions"]

    async def events(self, id, kind=None):
        events, page = [], {"nextCursor": None}
        while "nextCursor" in page:
            page = await self.call("session/events", sessionId=id, cursor=page["nextCursor"])
            events += [entry["event"] for entry in page["events"]]
        return [event for event in events if kind in (None, event["kind"])]

    def seen(self, method):
        return [params for name, params in self.received if name == method]

    @property
    def diagnostics(self):
        """The current ones, as JSON, by URI. Files that have none are left out."""
        latest = {p["uri"]: p["diagnostics"] for p in self.seen("textDocument/publishDiagnostics")}
        return {uri: found for uri, found in latest.items() if found}

    async def until(self, condition):
        """Looks again after each message from the server, and gives the first true value."""
        async with asyncio.timeout(PATIENCE):
            while True:
                news, value = self._news, condition()
                if value := await value if inspect.isawaitable(value) else value:
                    return value
                await news.wait()

    async def until_status(self, id, status):
        async def reached():
            session = await self.get(id)
            return session if session["status"] == status else None

        return await self.until(reached)

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def close(self):
        """Ends the server, and gives what it wrote to standard error."""
        for _, choice in self.questions:
            if not choice.done():
                choice.set_result(None)
        try:
            if self.process.returncode is None:
                await asyncio.wait_for(self.client.shutdown_session(), PATIENCE)
        finally:
            if self.process.returncode is None:
                await self.kill()
        errors = await self.log
        await self.client.stop()
        return errors.decode()

    def _record(self, message):
        if "method" in message:
            self.received.append(json.loads(json.dumps([message["method"], message.get("params")])))
            self._stir()

    def _stir(self):
        self._news.set()
        self._news = asyncio.Event()


async def _result(answer):
    try:
        return await asyncio.wait_for(answer, PATIENCE)
    except JsonRpcException as error:
        raise Refused(error) from None


def _capabilities():
    return types.ClientCapabilities(
        window=types.WindowClientCapabilities(work_done_progress=True),
        workspace=types.WorkspaceClientCapabilities(
            apply_edit=True,
            workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True),
        ),
    )


async def refusal(request):
    """The error that a request must end in."""
    try:
        result = await request
    except Refused as error:
        return error
    raise AssertionError(f"It was not refused, and gave {result}")
