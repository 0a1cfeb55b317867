"""A scripted MCP server over Streamable HTTP, and a proxy for it. Both listen on loopback."""

import contextlib
import copy
import itertools
import json
import select
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wire import ANY_OBJECT, PATIENCE

LEGACY, MODERN = "2025-11-25", "2026-07-28"
CAPABILITIES = {"tools": {"listChanged": True}}
ROUTED = {
    "region": {"type": "string", "x-mcp-header": "Region"},
    "floor": {"type": "integer", "x-mcp-header": "Floor"},
    "note": {"type": "string"},
}


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


class Remote(ThreadingHTTPServer):
    """Speaks one revision, and answers as JSON or as SSE.

    `tools` maps a name to a function that is given the `Request`, and returns a result unless it
    has answered by itself. `intercept` sees each request first, and may answer it.
    """

    request_queue_size = 64

    def __init__(self, revision=LEGACY, sse=False, tls=None):
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/mcp"
        self.revision, self.sse = revision, sse
        self.tools = {"hello": lambda _: text("Hello.")}
        self.intercept = lambda _: None
        self.requests, self.ran, self.sessions, self.streams = [], [], set(), []
        self.numbers, self.connections = itertools.count(1), []
        self.come_up()

    def __exit__(self, *_):
        self.go_down()
        self.server_close()

    def come_up(self):
        self.server_activate()
        self.is_up = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def go_down(self):
        """Ends all connections and sessions, and refuses new ones. The port stays reserved."""
        if self.is_up:
            self.is_up = False
            self.shutdown()
            self.socket.close()
            self.socket = socket.socket()
            self.server_bind()
            self.sessions.clear()
            for connection in self.connections:
                cut(connection)

    def process_request(self, connection, address):
        self.connections.append(connection)
        super().process_request(connection, address)

    def received(self, method):
        """The requests with this JSON-RPC method or, for those without a body, this HTTP method."""
        return [each for each in self.requests if each.method == method]


def cut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # sidecall hangs up on an answer that it no longer wants.
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def reply(self, status, body="", **headers):
        body = body.encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        self.is_answered = True

    def open_stream(self, **headers):
        self.send_response(200)
        fixed = {"Content_Type": "text/event-stream", "Transfer_Encoding": "chunked"}
        for name, value in (fixed | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.chunk(": a comment\r\n\r\n")
        self.is_answered = True

    def chunk(self, data):
        data = data.encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def event(self, **message):
        # An event may have many lines, and a chunk may end anywhere.
        lines = json.dumps({"jsonrpc": "2.0", **message}, indent=0).splitlines()
        event = "event: message\r\n" + "".join(f"data: {line}\r\n" for line in lines) + "\r\n"
        for part in (event[:20], event[20:-1], event[-1:]):
            self.chunk(part)

    def answer(self, status=200, headers=None, **outcome):
        message = {"jsonrpc": "2.0", "id": self.message.get("id"), **outcome}
        if self.server.sse and status == 200:
            self.open_stream(**headers or {})
            self.event(**message)
            self.chunk("")
        else:
            kind = {"Content_Type": "application/json; charset=utf-8"}
            self.reply(status, json.dumps(message), **kind, **headers or {})

    def await_hang_up(self):
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            self.connection.recv(1)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body or "{}")
        self.method = self.message.get("method", self.command)
        self.params = self.message.get("params", {})
        self.session, self.is_answered = self.headers["Mcp-Session-Id"], False
        # One handler serves all the requests of a connection, so a copy is kept.
        self.server.requests.append(copy.copy(self))
        self.server.intercept(self)
        if not self.is_answered:
            (self.serve_modern if self.server.revision == MODERN else self.serve_legacy)()

    do_GET = do_DELETE = do_POST

    def serve_legacy(self):
        if self.method == "initialize":
            session = f"session-{next(self.server.numbers)}"
            self.server.sessions.add(session)
            about = {"serverInfo": {"name": "remote", "version": "1"}, "capabilities": CAPABILITIES}
            headers = {"Mcp_Session_Id": session}
            self.answer(headers=headers, result={"protocolVersion": LEGACY, **about})
        elif self.session not in self.server.sessions:
            self.reply(404 if self.session else 400)
        elif self.method == "DELETE":
            self.server.sessions.remove(self.session)
            self.reply(200)
        elif self.method == "GET":
            self.open_stream()
            self.server.streams.append(self)
            self.await_hang_up()
        else:
            self.serve_tools({})

    def serve_modern(self):
        cached = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        if self.command != "POST":
            self.reply(405)
        elif self.headers["MCP-Protocol-Version"] != MODERN:
            versions = {"supported": [MODERN], "requested": LEGACY}
            self.answer(400, error={"code": -32022, "message": "Unsupported", "data": versions})
        elif self.method == "server/discover":
            about = {"supportedVersions": [MODERN], "capabilities": CAPABILITIES}
            self.answer(result=about | cached)
        elif self.method == "subscriptions/listen":
            self.open_stream()
            params = {"notifications": self.params["notifications"], **self.subscription()}
            self.event(method="notifications/subscriptions/acknowledged", params=params)
            self.server.streams.append(self)
            self.await_hang_up()
        else:
            self.serve_tools(cached if self.method == "tools/list" else {"resultType": "complete"})

    def subscription(self):
        """What marks a notification as one of this stream."""
        if self.method == "GET":
            return {}
        return {"_meta": {"io.modelcontextprotocol/subscriptionId": self.message["id"]}}

    def serve_tools(self, common):
        if "id" not in self.message:
            self.reply(202)
        elif self.method == "tools/list":
            schemas = {"locate": {"type": "object", "properties": ROUTED}}
            tools = [
                {
                    "name": name,
                    "description": "A tool.",
                    "inputSchema": schemas.get(name, ANY_OBJECT),
                }
                for name in self.server.tools
            ]
            self.answer(result={"tools": tools, **common})
        elif self.method == "tools/call":
            self.server.ran.append(self.params["name"])
            if result := self.server.tools[self.params["name"]](self):
                self.answer(result=result | common)
        else:
            self.answer(error={"code": -32601, "message": "Method not found"})


class Proxy(socketserver.ThreadingTCPServer):
    """An HTTP proxy that reaches only `remote`. `asked` has the first line of each connection."""

    daemon_threads = True

    def __init__(self, remote):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.remote, self.asked = remote, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        line = self.rfile.readline()
        self.server.asked.append(line.decode())
        remote = socket.create_connection(self.server.remote.server_address)
        with remote, contextlib.suppress(OSError):
            if line.startswith(b"CONNECT"):
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                remote.sendall(line)
            other = {remote: self.connection, self.connection: remote}
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)
