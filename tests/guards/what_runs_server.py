"""`worker FILE` or `mcp FILE`: serves the tools in FILE. Each returns the line that called it."""

import json
import sys
from pathlib import Path

role, tools = sys.argv[1], Path(sys.argv[2]).read_text()


def send(id, members):
    """`members` is text, so that no number in a schema is rounded."""
    print(f'{{"jsonrpc": "2.0", "id": {json.dumps(id)}, {members}}}', flush=True)


if role == "worker":
    send(0, f'"method": "tools/register", "params": {tools}')
for line in sys.stdin:
    message = json.loads(line)
    about = {"serverInfo": {"name": "echo", "version": "1"}, "capabilities": {"tools": {}}}
    results = {
        "initialize": json.dumps({"protocolVersion": "2024-11-05", **about}),
        "tools/list": tools,
        "tools/call": json.dumps({"content": [], "structuredContent": {"line": line}}),
        "tools/execute": json.dumps({"value": {"line": line}}),
    }
    if message.get("method") in results:
        send(message["id"], f'"result": {results[message["method"]]}')
    elif "method" in message and "id" in message:
        send(message["id"], '"error": {"code": -32601, "message": "no such method"}')
