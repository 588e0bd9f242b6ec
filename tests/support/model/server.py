"""Serves scripts over HTTP from a thread of its own."""

import asyncio
import inspect
import itertools
import json
import socket
import threading
import traceback
from dataclasses import replace
from functools import partial

from aiohttp import web

from tests.support.model import chat, messages, responses
from tests.support.model.requests import Request, Violation
from tests.support.model.steps import Call, Calls, Cut, Fail, Gate, Mishap, Raw, Say, Tokens
from tests.support.model.waiting import Changes


class ScriptedModel:
    """The last user text that holds a marker picks the script; the replies since pick the step.

    `violations` lists what a real server would have refused, and steps that raised.
    """

    def __init__(self, *, window=None, key=None):
        self.window = window
        self.key = key
        self.names = ["scripted"]
        self.requests = []
        self.violations = []
        self._scripts = {}
        self._default = "ok"
        self._call_numbers = itertools.count(1)
        self._changes = Changes()

    def script(self, marker, *steps):
        self._scripts = self._scripts | {marker: steps}

    def default(self, step):
        """The step for requests with no marker."""
        self._default = step

    def seen(self, marker):
        return [request for request in self.requests if request.marker == marker]

    async def until(self, predicate):
        """Waits until `predicate()` holds or, if it takes a request, for the first that fits."""
        parameters = inspect.signature(predicate).parameters.values()
        if any(parameter.default is parameter.empty for parameter in parameters):
            return await self._changes.until(lambda: next(filter(predicate, self.requests), None))
        return await self._changes.until(predicate)

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._closing = Gate()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(listener)], daemon=True)
        self._thread.start()
        self._closing.wait_reached()
        return self

    def __exit__(self, *_):
        self._closing.open()
        self._thread.join()

    async def _run(self, listener):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_get("/v1/models", self._list)
        for api in (chat, responses, messages):
            app.router.add_post(api.PATH, partial(self._answer, api))
        runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.001, access_log=None
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await self._closing.hold()
        await runner.cleanup()

    async def _list(self, http):
        api = messages if "anthropic-version" in http.headers else chat
        if fail := self._check_key(api, http.headers):
            return _refuse(api, fail)
        data = [{"id": name, "object": "model"} for name in self.names]
        return web.json_response({"object": "list", "data": data})

    def _check_key(self, api, headers):
        if self.key is not None and api.key(headers) != self.key:
            return api.wrong_key(api.key(headers))
        return None

    async def _answer(self, api, http):
        raw = await http.read()
        try:
            request = self._record(api, raw, {k.lower(): v for k, v in http.headers.items()})
            request.check()
        except (Violation, ValueError, LookupError, TypeError, AttributeError) as problem:
            self.violations.append(f"{api.NAME}: {problem!r}")
            return _refuse(api, Fail(400, str(problem)))

        if fail := self._check_key(api, request.headers):
            return _refuse(api, fail)
        if self.window is not None and len(raw) // 4 > self.window:
            return _refuse(api, api.overflow(len(raw) // 4, self.window))
        try:
            return await self._play(api, http, request)
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            self._changes.announce()
            raise asyncio.CancelledError from None
        except Exception:
            self.violations.append(traceback.format_exc())
            return _refuse(api, Fail(400, "The test's script failed."))

    def _record(self, api, raw, headers):
        body = json.loads(raw)
        if b"\\ud" in raw:
            json.dumps(body, ensure_ascii=False).encode()  # Raises on half a surrogate pair.
        request = Request(api.NAME, raw, body, headers, *api.read(body, headers))
        for message in reversed(request.messages):
            if message.role == "assistant":
                request.step += 1
            elif message.role == "user" and (found := self._markers(message.text)):
                request.marker = max(found, key=len)
                break
        self.requests.append(request)
        self._changes.announce()
        return request

    def _markers(self, text):
        return [marker for marker in self._scripts if marker in text]

    async def _resolve(self, request):
        """What to send, the gates to wait at, and whether to cut it short."""
        step, gates, cut = self._default, [], False
        if request.marker is not None:
            steps = self._scripts[request.marker]
            step = steps[request.step] if request.step < len(steps) else "done"
        while True:
            match step:
                case Mishap() if not step.happens():
                    step = "done" if step.then is None else step.then
                case Say() | Fail() | Raw():
                    return step, gates, cut
                case str():
                    step = Say(step)
                case Call():
                    step = Calls(step)
                case Cut():
                    step, cut = step.step, True
                case Gate():
                    gates.append(step)
                    step = step.then
                case _:
                    step = await step if inspect.isawaitable(step) else step(request)

    async def _play(self, api, http, request):
        step, gates, cut = await self._resolve(request)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        match step:
            case Raw():
                response = web.StreamResponse(status=step.status, headers=step.headers)
                first, *rest = step.body if isinstance(step.body, list) else [step.body]
            case Fail(in_stream=True):
                first, *rest = self._frames(api, request, Say("This reply fails."), cut=True)
                rest.append(_frame(api.stream_error(step)))
            case Fail():
                await _pass(gates)
                return _refuse(api, step)
            case Say():
                first, *rest = self._frames(api, request, step, cut)

        await response.prepare(http)
        await response.write(first)
        await _pass(gates)
        for frame in rest:
            await response.write(frame)
        if cut:
            http.transport.close()
        return response

    def _frames(self, api, request, reply, cut):
        """The first one holds everything up to the first piece of content."""
        calls = [
            replace(call, id=call.id or f"call_{next(self._call_numbers)}") for call in reply.calls
        ]
        reply = Say(**vars(reply) | {"calls": calls})
        usage = (len(request.raw) // 4, 10) if reply.usage is None else reply.usage
        events = list(api.stream(request, reply, usage and Tokens(*usage)))

        content = [place for place, (kind, _) in enumerate(events) if kind == "piece"] or [0]
        frames = [_frame(event) for _, event in events]
        opening = content[0] + 1
        return [b"".join(frames[:opening]), *frames[opening : content[-1] if cut else None]]


async def _pass(gates):
    for gate in gates:
        await gate.hold()


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _refuse(api, fail):
    headers = {} if fail.retry_after is None else {"retry-after": str(fail.retry_after)}
    return web.json_response(api.error(fail), status=fail.status, headers=headers)
