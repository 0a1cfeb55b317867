"""Puppet servers, and a raw MCP client to put in front of them."""

import json
import sys
from pathlib import Path

from wire import Host, request, wait_until

HERE = Path(__file__).parent
OLD, MODERN = "2025-11-25", "2026-07-28"
EVERYTHING = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "logging": {}}


def tool(name, **members):
    return {"name": name, "description": "Does it.", "inputSchema": {"type": "object"}, **members}


def text_block(text):
    return {"type": "text", "text": text}


class Puppet:
    """`Puppet(folder, "git", [tool("log")], {"prompts/list": {...}})`, and its `table()`."""

    def __init__(self, folder, name="s", tools=None, answers=None):
        self.name, self.file = name, folder / f"{name}.json"
        self.argv = [sys.executable, "-S", str(HERE / "puppet_server.py"), str(self.file)]
        self.answers = {"initialize": {"capabilities": EVERYTHING}, **(answers or {})}
        self.answers.setdefault("tools/list", {"tools": [tool("do")] if tools is None else tools})
        self.file.write_text(json.dumps(self.answers))

    def list_tools(self, tools):
        self.answers["tools/list"] = {"tools": tools}
        self.file.write_text(json.dumps(self.answers))

    def table(self, more=""):
        return f"[[mcp]]\nname = '{self.name}'\nargv = {json.dumps(self.argv)}\n{more}\n"

    def received(self, method):
        """The params of each message with this method."""
        log = self.file.with_suffix(".log")
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        messages = map(json.loads, lines)
        return [each.get("params", each) for each in messages if each.get("method") == method]

    def await_message(self, method):
        return wait_until(lambda: self.received(method))[0]


class Client(Host):
    """Speaks one revision, and keeps every message for a check against its schema."""

    command = "mcp"

    def __init__(self, binary, version, capabilities, *flags, **popen):
        super().__init__(binary, *flags, **popen)
        self.sent, self.received, self.meta = [], [], {}
        hello = {"protocolVersion": version, "clientInfo": {"name": "raw", "version": "1"}}
        if version == MODERN:
            hello["clientCapabilities"] = capabilities
            self.meta = {f"io.modelcontextprotocol/{key}": value for key, value in hello.items()}
        else:
            self.greeting = self.result("initialize", {**hello, "capabilities": capabilities})
            assert self.greeting["protocolVersion"] == version
            self.notify("notifications/initialized", {})

    def send(self, method, params=None):
        params = dict(params or {})
        params["_meta"] = self.meta | params.get("_meta", {})
        id = super().send(method, params)
        self.sent.append(request(id, method))
        return id

    def take(self, matches=lambda _: True):
        self.received.append(super().take(matches))
        return self.received[-1]

    def reply(self, asked, reply, name="refund", **arguments):
        """Calls again with the reply to an `input_required` result."""
        (key,) = asked["result"]["inputRequests"]
        state = asked["result"]["requestState"]
        return self.call(name, arguments, requestState=state, inputResponses={key: reply})
