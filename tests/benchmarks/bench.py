"""What the benchmarks share: a model that costs next to nothing, stored work, and the report."""

import asyncio
import json
import re
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from cadre.agent.events import EndEvent, MessageEvent, Outcome, ReplyEvent, ResultEvent
from cadre.agent.header import Header
from cadre.agent.sessions import new_id
from cadre.models.messages import Call, Usage
from tests.support.machine import Machine


def report(name, value, unit="ms", goal=None):
    print(f"{name:58}{value:9.2f} {unit:3}{f'  (goal: under {goal})' if goal else ''}", flush=True)


def since(start):
    return (time.perf_counter() - start) * 1000


def percentile(samples, percent):
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1]


async def elapsed(awaitable):
    start = time.perf_counter()
    await awaitable
    return since(start)


class InstantModel:
    """Says "ok" without parsing the request. If that ends with STREAM, it streams for ever.

    A last message made by `calling` gets that call.
    """

    def __init__(self):
        self.arrivals = asyncio.Queue()

    async def serve(self, reader, writer):
        try:
            while True:
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                if headers.startswith(b"get "):
                    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n" + b'{"data":[]}')
                    continue
                body = await reader.readexactly(
                    int(headers.split(b"content-length:")[1].split()[0])
                )
                self.arrivals.put_nowait(time.perf_counter())
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
                writer.write(b"transfer-encoding: chunked\r\n\r\n")
                while b"STREAM" in body[-100:]:
                    writer.write(chunk({"delta": {"content": "word "}}))
                    await writer.drain()
                    await asyncio.sleep(0.02)
                last = chunk({"delta": answer_to(body), "finish_reason": "stop"})
                writer.write(last + b"0\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def calling(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments).encode().hex()} ."


def answer_to(body):
    if not (asked := re.search(rb"CALL (\w+) (\w+)", body[body.rfind(b'"role"') :])):
        return {"content": "ok"}
    function = {"name": asked[1].decode(), "arguments": bytes.fromhex(asked[2].decode()).decode()}
    return {"tool_calls": [{"index": 0, "id": new_id(), "function": function}]}


def chunk(choice):
    event = f"data: {json.dumps({'choices': [choice]})}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@asynccontextmanager
async def instant_machine():
    model = InstantModel()
    server = await asyncio.start_server(model.serve, "127.0.0.1", 0, limit=2**22)
    model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), model)
        machine.configure(endpoint={"context_window": 10**7}, limits={"budget_tokens": 10**12})
        try:
            yield machine
        finally:
            for editor in machine.editors:
                print(await editor.close(), end="")
            server.close()


def store_session(services, parent=None):
    path = f"{parent.path if parent else ''}{new_id()}/"
    header = Header(
        path, "stored work", "workspace-write", lifecycle="one-shot" if parent else "root"
    )
    services.sessions.insert(header)
    services.sessions.set_outcome(header.id, Outcome("completed", "An answer. " * 50))
    return header


def store_turns(services, id, events, result_size=500):
    """Turns of 20 events: a message, nine replies of which eight call a tool, and the end."""
    usage = Usage(1000, 0, 50)
    for turn in range(events // 20):
        log = [MessageEvent(new_id(), f"Do task {turn}."), MessageEvent(new_id(), "With care.")]
        for step in range(8):
            call = Call(f"call_{turn}_{step}", "read", json.dumps({"file_path": f"src/{step}.py"}))
            log.append(ReplyEvent("Let me look.", "", (call,), (), "completed", usage))
            log.append(ResultEvent(call.id, "1\tsome code\n" * (result_size // 12)))
        log += [ReplyEvent("Done.", "", (), (), "completed", usage), EndEvent("completed")]
        for event in log:
            services.log.append(id, event)
