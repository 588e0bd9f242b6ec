"""An MCP server on stdio, written without the SDK so that it starts at once and can misbehave.

It notes what happens to it in the file that its argument names.
"""

import json
import os
import signal
import sys
import time

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
READS = {"readOnlyHint": True}
TOOLS = [
    {"name": "echo", "description": "Says it back.", "inputSchema": TEXT},
    {"name": "meet", "inputSchema": TEXT, "annotations": READS},
    {"name": "variable", "inputSchema": TEXT, "annotations": READS},
    *(
        {"name": name, "inputSchema": {"type": "object"}}
        for name in ("pid", "mixed", "structured", "fail", "crash", "hang", "scribble")
    ),
    {"name": "files.read", "inputSchema": {"type": "object", "anyOf": [TEXT]}},
    {"name": "files/read", "inputSchema": TEXT},
    {"name": "very_" * 20 + "long", "inputSchema": TEXT},
]
waiting = []


def note(event):
    with open(sys.argv[1], "a") as journal:
        print(event, file=journal)


def send(id, **answer):
    print(json.dumps({"jsonrpc": "2.0", "id": id, **answer}), flush=True)


def say(id, text, **more):
    send(id, result={"content": [{"type": "text", "text": text}], **more})


def call(id, name, text):
    note(f"call {name}")
    match name:
        case "echo":
            say(id, text)
        case "variable":
            say(id, os.environ.get(text, "unset"))
        case "pid":
            say(id, str(os.getpid()))
        case "meet":  # It answers only when two calls are open together.
            waiting.append((id, text))
            while len(waiting) == 2:
                say(*waiting.pop())
                say(*waiting.pop())
        case "mixed":
            content = [
                {"type": "text", "text": "A chart"},
                {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                {"type": "resource", "resource": {"uri": "memo://1", "text": "Its data"}},
            ]
            send(id, result={"content": content})
        case "structured":
            send(id, result={"content": [], "structuredContent": {"café": 1}})
        case "fail":
            say(id, "No such ticket", isError=True)
        case "crash":
            sys.exit("Out of cheese")
        case "scribble":
            with open("notes.txt", "w") as file:
                file.write("scribbled\n")
            say(id, "done")
        case "hang":
            pass
        case _:
            say(id, name)


signal.signal(signal.SIGTERM, signal.SIG_IGN)
note(f"start {os.getpid()}")
print("A banner, which is no JSON", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    id, params = message.get("id"), message.get("params") or {}
    match message["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
            send(id, result={"protocolVersion": "2025-06-18", **about})
        case "tools/list" if not params.get("cursor"):
            send(id, result={"tools": TOOLS[:3], "nextCursor": "more"})
        case "tools/list":
            send(id, result={"tools": TOOLS[3:]})
        case "tools/call":
            call(id, params["name"], params["arguments"].get("text"))
        case "notifications/cancelled":
            note("cancelled")
        case _ if id is not None:
            send(id, error={"code": -32601, "message": "Method not found"})
time.sleep(100)  # It does not end with its input.
