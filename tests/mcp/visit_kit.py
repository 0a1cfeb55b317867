"""Drives an official client through a visit to a server, and notes all that the client sees."""

import json
import queue
import subprocess
import threading

from wire import PATIENCE

MODERN = "2026-07-28"
SAMPLE = {"role": "assistant", "model": "none", "content": {"type": "text", "text": "Hello."}}


class Client:
    """One run of driven_client.py or typescript/driven_client.mjs.

    Each takes its settings as an argument, and then one step a line. It prints a `result` or an
    `error` for its greeting and for each step, and an `event` for what the server sends unasked.
    `seen` holds it all, under the names that the manual's table uses.
    """

    def __init__(self, argv, settings, **popen):
        argv = [*argv, json.dumps({"sample": SAMPLE, **settings})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(argv, **pipes, **popen)
        self.seen, self.events, self.called = {}, [], set()
        self._lines, self._meta, self._settings = queue.Queue(), {}, {}
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.terminate()
        self.process.stdin.close()
        self.process.wait(PATIENCE)

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(json.loads(line))
        self._lines.put(None)

    def _next(self, awaited):
        try:
            line = self._lines.get(timeout=PATIENCE)
        except queue.Empty:
            line = None
        assert line, f"{awaited} never came; unread: {self.events}"
        return line

    def _outcome(self, method):
        while "event" in (line := self._next(f"the answer to {method}")):
            self.events.append(line)
        return line.get("result", line)

    def greet(self):
        self.seen["greeting"] = self._outcome("the greeting")
        self.is_modern = self.seen["greeting"]["protocolVersion"] == MODERN

    def send(self, method, params=None, **settings):
        """Returns the result, or `{"error": ...}`, and notes nothing."""
        step = {"method": method, "params": params or {}, "settings": self._settings | settings}
        print(json.dumps(step), file=self.process.stdin, flush=True)
        return self._outcome(method)

    def note(self, group, label, value):
        assert label not in self.seen.setdefault(group, {}), f"{group}.{label} is used twice"
        self.seen[group][label] = value
        return value

    def expect(self, method, containing=""):
        """Waits for an event that matches. Returns the unread ones of its method, up to it."""
        taken = []
        while not (taken and containing in json.dumps(taken[-1])):
            if event := next((each for each in self.events if each["event"] == method), None):
                self.events.remove(event)
                taken.append(event["params"])
            else:
                self.events.append(self._next(f"{method} {containing}"))
        return taken

    def list(self, group, method, field, key="name"):
        """Notes the entries by name, so that a missing one does not shift the rest."""
        result = self.send(method)
        if "error" not in result:
            self.seen[group] = {entry[key]: entry for entry in result.pop(field)}
        self.note("list", group, result)

    def list_all(self):
        self.list("tools", "tools/list", "tools")
        self.list("resources", "resources/list", "resources", "uri")
        self.list("templates", "resources/templates/list", "resourceTemplates")
        self.list("prompts", "prompts/list", "prompts")

    def call(self, name, arguments=None, label=None, meta=None, **settings):
        self.called.add(name)
        params = {"name": name, "arguments": arguments or {}}
        if meta := self._meta | (meta or {}):
            params["_meta"] = meta
        return self.note("call", label or name, self.send("tools/call", params, **settings))

    def read(self, label, uri):
        self.note("read", label, self.send("resources/read", {"uri": uri}))

    def prompt(self, name, arguments=None, label=None):
        params = {"name": name, "arguments": arguments or {}}
        self.note("prompt", label or name, self.send("prompts/get", params))

    def complete(self, label, ref, name, value, **more):
        params = {"ref": ref, "argument": {"name": name, "value": value}, **more}
        self.note("complete", label, self.send("completion/complete", params))

    def set_root(self, folder):
        self._settings["roots"] = [{"uri": folder.as_uri()}]
        # 2026-07-28 has no notification for this.
        if not self.is_modern:
            assert self.send("notifications/roots/list_changed") is None

    def set_level(self, level):
        if self.is_modern:
            self._meta["io.modelcontextprotocol/logLevel"] = level
        else:
            assert self.send("logging/setLevel", {"level": level}) == {}

    def subscribe(self, uri):
        """Asks for the resource's updates and, where that takes asking, for changes of lists."""
        if self.is_modern:
            lists = {"resourcesListChanged": True, "promptsListChanged": True}
            wanted = {"resourceSubscriptions": [uri], **lists}
            assert self.send("subscriptions/listen", wanted) == wanted
        else:
            assert (answer := self.send("resources/subscribe", {"uri": uri})) == {}, answer
