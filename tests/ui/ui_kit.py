"""A running `sidecall ui`, a receiver of notifications, and the refunds that the tests ask for."""

import html
import json
import os
import queue
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from store_kit import defer, environment, run
from wire import PATIENCE

REFUND = {
    "type": "object",
    "properties": {
        "order": {"type": "string", "description": "The order's number."},
        "amount": {"type": "number", "exclusiveMinimum": 0, "description": "In euros."},
        "cause": {"enum": ["late", "damaged"]},
        "items": {"type": "array", "items": {"type": "string"}},
        "note": {"type": "string"},
    },
    "required": ["order", "amount"],
}
CONTEXT = {"userId": "u1", "agent": "billing", "threadId": "t1"}


def with_refund(host, **options):
    host.register("refund", REFUND, description="Pay money back.", **{"confirm": True} | options)
    return host


def ask(host, amount=50, **more):
    """Returns the approval's id."""
    return defer(host, {"order": "A1", "amount": amount, **more}, context=CONTEXT)


def invite(name, *flags):
    return run("ui", "invite", name, *flags).stdout.strip()


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


class Ui:
    def __init__(self, *flags, **variables):
        listen = [] if "--listen" in flags else ["--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [os.environ["SIDECALL_BIN"], "ui", *listen, *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment(USER="owner", **variables),
        )
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.url = "http://" + self.until(r"on (\S+:\d+)\.")[1]
        self.port = int(self.url.rpartition(":")[2])

    def until(self, pattern):
        """Waits for a line on stderr."""
        return next(filter(None, (re.search(pattern, line) for line in self.process.stderr)))

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)

    def visitor(self, link=None, **headers):
        """An HTTP client, which has signed in with `link` if there is one."""
        headers = {"Origin": self.link.partition("/sign-in")[0]} | headers
        client = httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False)
        if link:
            assert client.post("/sign-in", data={"link": link}).status_code == 303
        return client


def answer(client, approval_id, action, **fields):
    path = f"/requests/{approval_id}"
    [shown] = re.findall(r'name="shown" value="(\w+)"', client.get(path).text)
    return client.post(path, data={"shown": shown, "action": action, **fields})


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn and then with 200, but only while `gate` is set."""

    def __init__(self, *statuses, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/hooks/T0KEN"
        self.statuses, self.posts, self.gate = list(statuses), queue.Queue(), threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def next(self):
        """The next message. Its headers and bytes are then `headers` and `body`."""
        self.headers, self.body = self.posts.get(timeout=PATIENCE)
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.gate.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
