"""An MCP server that does what no SDK will: it pages by ones, prints noise and dies on cue."""

import json
import os
import signal
import sys

GOES_ROUND = "--circle" in sys.argv
names = ["give", "grow", "hang", "die", "pid", "retry"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def page(cursor):
    at = int(cursor or 0)
    tools = [{"name": names[at], "inputSchema": {"type": "object"}}]
    if at == 0:
        tools.append({"name": "broken", "inputSchema": {"type": "nonsense"}})
    more = GOES_ROUND or at + 1 < len(names)
    return {"tools": tools, **({"nextCursor": str((at + 1) % len(names))} if more else {})}


def call(name, arguments, _meta, requestState=None):
    """`give` returns its arguments as the result."""
    if name == "grow":
        names.append("grown")
        send(method="notifications/tools/list_changed")
    elif name == "hang" and "--deaf" in sys.argv:
        signal.pause()
    elif name == "die":
        sys.exit("last words")
    elif name == "hang":
        report = {"progressToken": _meta["progressToken"], "progress": 0.25, "total": 1.5}
        return send(method="notifications/progress", params=report)
    elif name == "retry" and not requestState:
        return {"resultType": "input_required", "requestState": "again"}
    return arguments or {"content": [], "structuredContent": {"pid": os.getpid(), "told": told}}


told, cancelled = [], []
print("Starting up...", flush=True)
for message in map(json.loads, sys.stdin):
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        about = {"serverInfo": {"name": "scripted", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=message["id"], result={"protocolVersion": "2024-11-05", **about})
    elif method == "tools/list":
        send(id=message["id"], result=page(params.get("cursor")))
    elif method == "tools/call" and (result := call(**params)):
        send(id=message["id"], result=result)
        if params["name"] == "give" and "--late" in sys.argv:
            for id in cancelled:
                send(id=id, result=result)
    elif method == "notifications/cancelled":
        told.append("cancelled")
        cancelled.append(params["requestId"])
