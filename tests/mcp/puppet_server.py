"""An MCP server that does as its file of answers says, and notes all that it is sent.

Usage: puppet_server.py FILE. A tool sends its argument `send`, awaits the replies to the requests
among those, and returns its argument `result`, or else the file's. By default that has the replies
and its environment.
"""

import json
import os
import signal
import sys
from pathlib import Path

FILE = Path(sys.argv[1])
GREETING = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "puppet", "version": "1"}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(message):
    with FILE.with_suffix(".log").open("a") as log:
        print(json.dumps(message), file=log)


def receive():
    for message in map(json.loads, sys.stdin):
        note(message)
        yield message


def call(arguments, told_result):
    if arguments.get("die"):
        sys.exit(1)
    replies = []
    for message in arguments.get("send", []):
        send(**message)
        if "id" in message and not arguments.get("impatient"):
            replies.append(next(each for each in messages if "method" not in each))
    if arguments.get("impatient") == "for ever":
        return None
    if "error" in arguments:
        return {"error": arguments["error"]}
    usual = {"content": [], "structuredContent": {"replies": replies, "env": dict(os.environ)}}
    return {"result": arguments.get("result", told_result or usual)}


def answer(method, params):
    answers = json.loads(FILE.read_text())
    if method == "tools/call":
        return call(params.get("arguments", {}), answers.get("result"))
    if method == "tools/list" and answers.get("lists after a reply"):
        next(each for each in messages if "method" not in each)
    if method == "initialize":
        return {"result": GREETING | answers["initialize"]}
    for key in (f"{method} {params.get('uri', params.get('cursor'))}", method):
        if key in answers:
            return answers[key] if "error" in answers[key] else {"result": answers[key]}
    return {"error": {"code": -32002 if "uri" in params else -32601, "message": FILE.stem}}


messages, told = receive(), json.loads(FILE.read_text())
if "stderr" in told:
    print(os.environ.get(told["stderr"]), file=sys.stderr, flush=True)
for message in messages:
    if message.get("method") == "notifications/initialized":
        for each in told.get("at start", []):
            send(**each)
    elif {"id", "method"} <= message.keys() and (
        outcome := answer(message["method"], message.get("params", {}))
    ):
        send(id=message["id"], **outcome)
note({"method": "the end of input"})
if told.get("stays"):
    signal.pause()
