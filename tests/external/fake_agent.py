"""An ACP agent whose prompt is Python, run with the functions below. Arguments: a folder for its
notes, then `resumes`, or Python to run before it reads anything."""

import json
import os
import sys
import time  # noqa: F401

notes, mode = sys.argv[1:3]
answer = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": text})


def begin(id, kind="execute", **arguments):
    update(
        "tool_call", toolCallId=id, title=id, kind=kind, status="in_progress", rawInput=arguments
    )


def end(id, text, status="completed"):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    update("tool_call_update", toolCallId=id, status=status, content=content)


def ask(method, **params):
    send(id="asked", method=method, params={"sessionId": "s", **params})
    reply = json.loads(sys.stdin.readline())
    return reply["error"]["message"] if "error" in reply else reply["result"]


def read(path, **options):
    found = ask("fs/read_text_file", path=os.path.abspath(path), **options)
    return found if isinstance(found, str) else found["content"]


def write(path, content):
    return ask("fs/write_text_file", path=os.path.abspath(path), content=content) or "written"


def may(kind, *paths, **arguments):
    call = {"toolCallId": os.urandom(4).hex(), "kind": kind, "rawInput": arguments}
    call["locations"] = [{"path": os.path.abspath(path)} for path in paths]
    kinds = ("allow_always", "allow_once", "reject_once")
    options = [{"optionId": name, "name": name, "kind": name} for name in kinds]
    return ask("session/request_permission", toolCall=call, options=options)["outcome"]["optionId"]


def report(*values):
    say(json.dumps(values))


def wait_for_test():
    with open(f"{notes}/gate") as gate:
        gate.read()


def serve():
    while line := sys.stdin.readline():
        request = json.loads(line)
        with open(f"{notes}/requests", "a") as requests:
            requests.write(line)
        match request["method"]:
            case "initialize":
                able = {"loadSession": mode == "resumes"}
                result = {"protocolVersion": 1, "agentCapabilities": able}
            case "session/new":
                result = {"sessionId": "s"}
            case "session/load":
                result = say("A replay of the past.")
            case "session/prompt":
                text = request["params"]["prompt"][0]["text"]
                if "You were interrupted" in text:
                    text = "say('Went on.')"
                exec(text.partition("\n\n")[0], globals())
                result = {"stopReason": "end_turn"} | answer
            case _:
                continue
        send(id=request["id"], result=result)


if mode != "resumes":
    exec(mode)
serve()
