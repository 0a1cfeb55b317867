"""A raw JSON-RPC host for tests. It shares no code with the Python client."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

#: Seconds, and far longer than any wait should take. It only turns a hang into a failure.
PATIENCE = 60
ANY_OBJECT = {"type": "object"}


def frame(message, headers=False):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body) if headers else body + b"\n"


def read_message(stream):
    """The next message in either framing, or None at the end."""
    line = stream.readline()
    if line.startswith(b"Content-Length:"):
        stream.readline()
        line = stream.read(int(line.split(b":")[1]))
    return json.loads(line) if line else None


def request(id, method, params=None):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def schema(**properties):
    """`schema(order="string")`: an object whose properties are all required."""
    return {
        "type": "object",
        "properties": {name: {"type": kind} for name, kind in properties.items()},
        "required": list(properties),
    }


def kind(response):
    """A response's outcome: "ok", or its error's kind."""
    return response["error"]["data"]["kind"] if "error" in response else "ok"


def write(path, text):
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return str(path)


def is_running(pid):
    """A zombie does not count: it only waits for its parent."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def descendants(pid):
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
    found = [pid]
    for parent in found:
        found += [child for child, of in pairs if of == parent]
    return found[1:]


def wait_until(condition):
    """For what gives no event to wait on. Returns the condition's first true value."""
    deadline, pause = time.monotonic() + PATIENCE, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        # Many conditions start a process, so a long wait must not ask all the time.
        pause = min(1.5 * pause, 0.25)
    return value


def growing_timeouts(first=0.1):
    """Seconds for a test whose timeout must pass after something else, such as a tool's start.

    No short timeout is sure to, and a long one is slow. So the test tries each in turn, and leaves
    its loop once the other thing has come first. It fails if that never happens.
    """
    seconds = first
    while seconds < PATIENCE:
        yield seconds
        seconds *= 4
    raise AssertionError("every timeout passed too early")


def _is_response(message, id):
    return "method" not in message and "id" in message and message["id"] == id


def _is_execution(message, id):
    return message.get("method") == "tools/execute" and message["params"]["requestId"] == id


class Host:
    """`with Host(binary, "--tools", path) as host: host.call("add", {"a": 1, "b": 2})`."""

    command = "serve"

    def __init__(self, binary, *flags, headers=False, **popen):
        self.process = subprocess.Popen(
            [binary, self.command, "--python", sys.executable, *map(str, flags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **popen,
        )
        self.headers = headers
        self.unread = []
        self.handlers = {}
        self._ids = itertools.count(1)
        self._ended = False
        self._arrived = threading.Condition()
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.finish()
        self.process.stdout.close()

    def _read(self):
        try:
            while (message := read_message(self.process.stdout)) is not None:
                method = isinstance(message, dict) and message.get("method")
                if handler := self.handlers.get(method):
                    answer = (message, handler(message["params"]))
                    if "id" in message:
                        threading.Thread(target=self.answer, args=answer, daemon=True).start()
                    continue
                with self._arrived:
                    self.unread.append(message)
                    self._arrived.notify_all()
        finally:
            with self._arrived:
                self._ended = True
                self._arrived.notify_all()

    def write(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def send(self, method, params=None):
        """Sends a request, and returns its id."""
        id = next(self._ids)
        self.write(frame(request(id, method, params), self.headers))
        return id

    def notify(self, method, params=None):
        self.write(frame({"jsonrpc": "2.0", "method": method, "params": params}, self.headers))

    def answer(self, asked, result=None, *, error=None):
        outcome = {"error": error} if error else {"result": result}
        self.write(frame({"jsonrpc": "2.0", "id": asked["id"], **outcome}, self.headers))

    def take(self, matches=lambda _: True):
        """Waits for the first unread message that matches."""
        with self._arrived:
            while True:
                for index, message in enumerate(self.unread):
                    if matches(message):
                        return self.unread.pop(index)
                assert not self._ended, f"the output ended; unread: {self.unread}"
                assert self._arrived.wait(PATIENCE), f"nothing came; unread: {self.unread}"

    def response(self, id):
        return self.take(lambda message: _is_response(message, id))

    def expect(self, method):
        """Waits for a request or a notification from the sidecar."""
        return self.take(lambda m: "method" in m and m["method"] == method)

    def execution(self, id):
        """Waits for the `tools/execute` of the call with this request id."""
        return self.take(lambda message: _is_execution(message, id))

    def ask(self, method, params=None):
        """The whole response."""
        return self.response(self.send(method, params))

    def result(self, method, params=None):
        response = self.ask(method, params)
        assert "result" in response, response
        return response["result"]

    def start(self, name, arguments=None, **params):
        return self.send("tools/call", {"name": name, "arguments": arguments, **params})

    def call(self, name, arguments=None, **params):
        """The whole response."""
        return self.response(self.start(name, arguments, **params))

    def value(self, name, arguments=None, **params):
        return self.result("tools/call", {"name": name, "arguments": arguments, **params})["value"]

    def defer(self, name, arguments=None, **params):
        """Makes a call that needs approval and does not wait for it. Returns the approval's id."""
        return self.call(name, arguments, approval="defer", **params)["error"]["data"]["approvalId"]

    def start_to_time_out(self, name, arguments=None, **params):
        """Starts a call that will time out, but only after it has reached its host tool.
        Returns the request's id and the `tools/execute`."""
        for seconds in growing_timeouts():
            id = self.start(name, arguments, timeout=seconds, **params)
            first = self.take(lambda m, id=id: _is_execution(m, id) or _is_response(m, id))
            if _is_execution(first, id):
                return id, first

    def cancel(self, id):
        self.notify("$/cancelRequest", {"id": id})

    def tool_names(self, **filters):
        return [tool["name"] for tool in self.result("tools/list", filters)["tools"]]

    def register(self, name, input_schema=ANY_OBJECT, **options):
        """Registers one host tool, and returns its id."""
        tools = [{"name": name, "inputSchema": input_schema, **options}]
        result = self.result("tools/register", {"tools": tools, "replace": True})
        assert not result["skipped"], result
        return result["registered"][0]["toolId"]

    def echo(self):
        """Makes every host tool return its arguments. Returns the list of the calls that ran."""
        ran = []
        self.handlers["tools/execute"] = lambda call: (
            ran.append(call) or {"value": call["arguments"]}
        )
        return ran

    def respond(self, approval_id, decision="approve", **params):
        params = {"approvalId": approval_id, "decision": decision, **params}
        return self.ask("approval/respond", params)

    def ledger(self, **filters):
        return self.result("ledger/query", filters)["entries"]

    def finish(self):
        """Ends the input, and returns the exit status."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return status


def files_holding(folder, text):
    paths = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    return [path for path in paths if text.encode() in path.read_bytes()]
